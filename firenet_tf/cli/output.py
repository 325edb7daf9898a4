"""What `firenet predict` prints."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from firenet_tf.flight.results import DETECTIONS_FILE, REPORT_FILE
from firenet_tf.flight.writers.formatting import describe_heat, describe_position, describe_unconfirmed, sanitize_text
from firenet_tf.flight.writers.summary import RunResults, SourceSummary
from firenet_tf.utils.console import console
from firenet_tf.video.frame import Gap

MAX_SUMMARY_ENTRIES = 10


class ConsoleReporter:
    def __init__(self, update_progress: Callable[[float], None]) -> None:
        self._update_progress = update_progress

    def report_progress(self, completed_count: float) -> None:
        self._update_progress(completed_count)

    def report_line(self, line: dict[str, Any]) -> None:
        if "error" in line:
            print_warning(f"error: {line['error']}")
        elif line["frame"] is None and (counts := Counter(region["label"] for region in line["regions"])):
            print_line(f"{line['source']}: {', '.join(f'{count} {label}' for label, count in sorted(counts.items()))}")

    def report_event(self, event: dict[str, Any], is_photo: bool) -> None:
        if is_photo and event["lat"] is None and event["drone_lat"] is None and not describe_heat(event):
            return  # `report_line` has printed all that is known.
        time = "" if is_photo else f" at {event['last_time_s']:.1f} s"
        title = f"EVENT {event['id']}: {event['label']}, level {event['level']}"
        print_line(
            f"{', '.join([title, *describe_heat(event), describe_position(event)])}; {event['last_source']}{time}"
        )

    def report_stream_status(self, source_name: str, gap: Gap) -> None:
        if gap.to_s is None:
            print_line(f"ALERT: stream lost; {source_name} is not examined from {gap.from_s:.1f} s on, as {gap.cause}")
        else:
            print_line(f"ALERT: stream recovered; {source_name} is examined again from {gap.to_s:.1f} s on")

    def report_source(self, source: SourceSummary) -> None:
        if source.examined_count:
            text = f"{source.name}: {source.examined_count:,} frames analysed in {source.end_s:.1f} s of video"
            if source.frame_rate:
                text += f", {source.frame_rate:.1f} frames a second and at most {source.longest_step_s:.2f} s apart"
            print_line(f"{text}; fire or smoke in {source.positive_count:,}")

    def report_warning(self, text: str) -> None:
        print_warning(text)


def print_summary(results: RunResults, output_directory: Path) -> None:
    for detection in results.unconfirmed[:MAX_SUMMARY_ENTRIES]:
        print_line(f"UNCONFIRMED: {describe_unconfirmed(detection)}")
    for alert in results.undelivered_alerts[:MAX_SUMMARY_ENTRIES]:
        print_line(f"NOT DELIVERED: {alert['alert']}: {alert['reason']}")
    for message in results.write_errors:
        print_line(f"NOT SAVED: {message}")
    if results.layers.covered_fraction is not None:
        print_line(f"Search area: {math.floor(100 * results.layers.covered_fraction + 1e-6)}% examined.")
    totals = [f"Events: {len(results.events)}."]
    if excluded_count := sum(bool(event.get("excluded_by")) for event in results.events):
        totals.append(f"In exclusion zones: {excluded_count}.")
    if results.unconfirmed:
        totals.append(f"Seen but NOT CONFIRMED: {len(results.unconfirmed) + results.unconfirmed_omitted_count}.")
    if results.undelivered_alerts:
        totals.append(f"Alerts NOT DELIVERED: {len(results.undelivered_alerts)}.")
    print_line(f"{' '.join(totals)} Report: {output_directory / REPORT_FILE}")
    counts = [f"{results.positive_count} with fire or smoke"]
    counts.append(f"{results.examined_count - results.positive_count} with nothing found")
    if not results.examined_count:
        counts = ["Nothing was examined"]
    if results.not_examined:
        counts.append(f"{len(results.not_examined)} NOT EXAMINED")
    print_line(f"{', '.join(counts)}. Details: {output_directory / DETECTIONS_FILE}")


def print_line(text: str) -> None:
    """A closed pipe or a full disk behind standard output must not end the run."""
    with suppress(OSError):
        print(sanitize_text(text), flush=True)


def print_warning(text: str) -> None:
    with suppress(OSError, SystemExit):  # Rich raises SystemExit on a broken pipe.
        console.print(sanitize_text(text))
