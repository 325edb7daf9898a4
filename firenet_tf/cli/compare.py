"""`firenet compare`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from firenet_tf.cli.output import print_warning
from firenet_tf.flight.combine.comparison import compare_flights
from firenet_tf.flight.results import REPORT_FILE
from firenet_tf.flight.writers.gis import format_review_prefix

MAX_PRINTED_CHANGES = 20


def compare(
    earlier: Annotated[Path, typer.Argument(help="The results of the earlier flight.")],
    later: Annotated[Path, typer.Argument(help="The results of the later flight.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The directory for changes.geojson and the report.")],
) -> None:
    """Report which fires are new, grown, unchanged, shrunk, gone or not revisited."""
    changes = [change["properties"] for change in compare_flights(earlier, later, out, print_warning).layers.changes]
    for change in changes[:MAX_PRINTED_CHANGES]:
        print(_describe_change(change))
    counts = Counter(change["status"].replace("_", " ") for change in changes)
    print(", ".join(f"{count} {status}" for status, count in counts.items()) or "Neither flight has an event")
    print(f"Report: {out / REPORT_FILE}")


def _describe_change(change: Mapping[str, Any]) -> str:
    parts = [f"{format_review_prefix(change)}event {change['event']}: {change['status'].replace('_', ' ')}"]
    if change["area_change_m2"] is not None:
        parts.append(f"{change['area_change_m2']:+z,.0f} m²")
    if change["spread_m"] is not None:
        direction = change["spread_direction_deg"]
        parts.append(
            f"spread {change['spread_m']:.0f} m " + ("all around" if direction is None else f"toward {direction}°")
        )
    if change["spread_rate_m_per_h"] is not None:
        parts.append(f"{change['spread_rate_m_per_h']:,.0f} m/h")
    return ", ".join(parts)
