"""Events and map layers as GeoJSON, events as CSV, and what all the exports share."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from firenet_tf.flight.writers.formatting import describe_unconfirmed, sanitize_text
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.mapping.layers import Feature
from firenet_tf.tracking.event import FIELDS

FORMAT_VERSION = 1
REVIEW_FIELDS = ("review", "note", "excluded_by")
EVENT_COLUMNS = tuple(dict.fromkeys([*FIELDS, "mgrs", *REVIEW_FIELDS, "overlapping_photos"]))
COMBINED_FIELDS = ("change", "flights", "merged_from")
"""Only in the results of `firenet compare` and `firenet merge`."""
MAX_LISTED_ERRORS = 20
FORMULA_PREFIXES = ("=", "+", "-", "@")


def build_feature(event: Mapping[str, Any]) -> Feature:
    point = None if event["lat"] is None else {"type": "Point", "coordinates": [event["lon"], event["lat"]]}
    return {"type": "Feature", "id": event["id"], "geometry": point, "properties": event}


def format_events_geojson(results: RunResults) -> str:
    return format_layer_geojson(
        results,
        [build_feature(event) for event in results.events],
        unconfirmed=results.unconfirmed,
        unconfirmed_omitted=results.unconfirmed_omitted_count,
        undelivered_alerts=results.undelivered_alerts,
    )


def format_layer_geojson(results: RunResults, features: Sequence[Feature], **foreign_members: Any) -> str:
    """The foreign members keep an empty `features` from being read as "no fire"."""
    collection = {
        "type": "FeatureCollection",
        "format_version": FORMAT_VERSION,
        "finished": results.is_finished,
        "not_examined": results.not_examined,
        **foreign_members,
        "features": features,
    }
    return json.dumps(collection)


def list_event_columns(events: Sequence[Mapping[str, Any]]) -> list[str]:
    return [*EVENT_COLUMNS, *(name for name in COMBINED_FIELDS if any(name in event for event in events))]


def format_csv(results: RunResults) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = list_event_columns(results.events)
    writer.writerow(columns)
    writer.writerows([_escape_cell(event.get(name)) for name in columns] for event in results.events)
    return text.getvalue()


def format_property(value: Any) -> str:
    """Return a property as one line of text that XML and SQLite accept."""
    return sanitize_text(" ".join(value.splitlines())) if isinstance(value, str) else json.dumps(value)


def list_properties(properties: Mapping[str, Any]) -> list[str]:
    return [f"{name}: {format_property(value)}" for name, value in properties.items() if value is not None]


def list_caveats(results: RunResults) -> list[str]:
    """Return the lines that say why a map of the events may not show every fire."""
    lines = []
    if results.unconfirmed:
        lines += ["SEEN, NOT CONFIRMED", *map(describe_unconfirmed, results.unconfirmed)]
    if coverage_caveats := results.list_coverage_caveats():
        lines += ["NOT ALL WAS EXAMINED", *coverage_caveats, *results.not_examined[:MAX_LISTED_ERRORS]]
    return [format_property(line) for line in lines]


def format_review_prefix(properties: Mapping[str, Any]) -> str:
    """Return the start of the name of an event or a perimeter, which a small screen still shows."""
    if properties.get("review") == "dismissed":
        return "DISMISSED "
    if properties.get("change") == "gone":
        return "GONE "
    return "EXCLUDED " if properties.get("excluded_by") else ""


def format_event_name(event: Mapping[str, Any]) -> str:
    name = f"{format_review_prefix(event)}{event['id']}: {format_property(event['label'])}, level {event['level']}"
    if event["lat"] is not None:
        return name
    return f"{name} (no position)" if event["drone_lat"] is None else f"{name} (the DRONE's position)"


def format_perimeter_name(properties: Mapping[str, Any]) -> str:
    qualifier = "" if properties["complete"] else "at least "
    size = f"{properties['area_m2']:.0f} m²" if properties["area_ha"] < 0.1 else f"{properties['area_ha']:.2f} ha"
    return f"{format_review_prefix(properties)}Perimeter {properties['event']}: {qualifier}{size}"


def find_media_file(directory: Path, relative_path: str | None) -> Path | None:
    """Return the JPEG at `relative_path`, unless it is missing or outside `directory`."""
    if not relative_path or not relative_path.endswith(".jpg"):
        return None
    path = (directory / relative_path).resolve()
    return path if path.is_relative_to(directory.resolve()) and path.is_file() else None


def _escape_cell(value: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    if value is None or isinstance(value, int | float):
        return value
    is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES)
    return ("'" if is_formula else "") + format_property(value)
