"""`firenet review`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import report_options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE
from firenet_tf.cli.output import print_warning
from firenet_tf.errors import InputError
from firenet_tf.flight.review.labels import export_labels
from firenet_tf.flight.writers.report.formatting import format_count


def review(
    directory: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The --out of firenet predict.")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="On 127.0.0.1; 0 takes any that is free.")] = 0,
    labels: Annotated[
        Path | None,
        typer.Option("--export-labels", file_okay=False, help="Write the reviewed images here as COCO, and stop."),
    ] = None,
    flight_path: Annotated[
        Path | None,
        typer.Option("--export-flight", dir_okay=False, help="Write the flight here for the ground app, and stop."),
    ] = None,
    marks_paths: Annotated[
        list[Path] | None,
        typer.Option("--import-marks", exists=True, dir_okay=False, help="A marks.json from the ground app."),
    ] = None,
    basemap: report_options.Basemap = None,
    exclude: report_options.Exclude = None,
) -> None:
    """Confirm, dismiss and annotate a run's events in a browser."""
    from firenet_tf.flight.results import load_results
    from firenet_tf.flight.review.crew import encode_flight_file, import_marks
    from firenet_tf.flight.review.server import ReviewServer
    from firenet_tf.flight.review.session import ReviewSession

    if flight_path:
        if labels or marks_paths or basemap or exclude:
            raise InputError("--export-flight takes none of --export-labels, --import-marks, --basemap and --exclude")
        flight_path.write_bytes(encode_flight_file(directory, load_results(directory)))
        print(f"Open {flight_path} in the ground app's Flight tab")
        return
    if labels:
        if basemap or exclude or marks_paths:
            raise InputError("--export-labels takes none of --basemap, --exclude and --import-marks")
        _write_labels(directory, labels)
        return
    zones = report_options.read_exclusion_zones(exclude)
    for marks_path in marks_paths or ():
        imported_count = import_marks(directory, load_results(directory), marks_path, print_warning)
        print_warning(f"Imported {format_count(imported_count, 'new mark')} from {marks_path}")
    session = ReviewSession(directory, report_options.build_report_options(basemap) if basemap else None, print_warning)
    with ReviewServer(session, port) as server, session.keep_exports_current(), suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Pending exports are written on either signal.
        session.add_zones(zones)
        print(server.url, flush=True)
        print_warning("Open it in a browser. Each decision is saved at once; press Ctrl+C when you are done")
        server.serve_forever()


def _write_labels(directory: Path, output_directory: Path) -> None:
    counts = export_labels(directory, output_directory, print_warning)
    print(
        f"{output_directory} has {format_count(counts.positive_count, 'image')} with model-labelled masks, "
        f"and {counts.negative_count:,} with no fire"
    )
    if counts.undecided_count:
        print(f"Left out: {format_count(counts.undecided_count, 'image')} in which another region has no decision")
    if not counts.positive_count:
        print_warning("Training needs fire or smoke too: add these negatives to a dataset that has some")
    if counts.unreadable_count:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
