"""`firenet merge`."""

from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli.map_options import SearchArea
from firenet_tf.cli.output import print_warning
from firenet_tf.flight.combine.merging import merge_flights
from firenet_tf.flight.results import REPORT_FILE
from firenet_tf.mapping.areas import read_search_area


def merge(
    directories: Annotated[list[Path], typer.Argument(help="The results of each drone or flight.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The directory for the merged results.")],
    search_area: SearchArea = None,
) -> None:
    """Put the results of several flights on one map."""
    results = merge_flights(directories, out, read_search_area(search_area) if search_area else None, print_warning)
    shared_count = sum(len(event["flights"]) > 1 for event in results.events)
    print(f"Events: {len(results.events)}, of which {shared_count} in more than one flight")
    if results.layers.covered_fraction is not None:
        # Rounded down, so that 100% means no gap.
        print(f"Examined: {int(100 * results.layers.covered_fraction)}% of the search area")
    if results.not_examined or not results.is_finished:
        print_warning("Not all the inputs of these flights were examined; the report lists what is missing")
    print(f"Report: {out / REPORT_FILE}")
