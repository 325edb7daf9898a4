"""Builds the input of `web/map.js`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from firenet_tf.flight.review.exclusions import ExclusionZone
from firenet_tf.flight.writers.report.formatting import LABEL_NAMES, format_offset, format_title
from firenet_tf.flight.writers.report.overview import counts_as_fire
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.mapping.layers import Feature

MAX_FOOTPRINT_COUNT = 5000


def build_map_data(
    results: RunResults, events: Sequence[Mapping[str, Any]], zones: Sequence[ExclusionZone]
) -> dict[str, Any] | None:
    """Return None if nothing has a position. `events` are in order of severity."""
    layers = results.layers
    markers = [
        _build_marker(event, id=event["id"], title=format_title(event), is_inactive=not counts_as_fire(event))
        for event in events
    ]
    for number, detection in enumerate(results.unconfirmed, 1):
        title = f"Possible {LABEL_NAMES[detection['label']].lower()} at {format_offset(detection['first_time_s'])}"
        markers.append(_build_marker(detection, id=f"u{number}", title=title, is_unconfirmed=True))
    ranks = {event["id"]: rank for rank, event in enumerate(events)}
    footprint_step = math.ceil(len(layers.footprints) / MAX_FOOTPRINT_COUNT) or 1
    features = {  # In drawing order.
        "coverage": [_replace_properties(feature) for feature in layers.coverage],
        "footprints": [_replace_properties(feature) for feature in layers.footprints[::footprint_step]],
        "gaps": [_replace_properties(feature, title="Not examined") for feature in layers.gaps],
        "search_area": [_replace_properties(feature) for feature in layers.search_area],
        "exclusions": [_replace_properties(zone.model_dump(), title=zone.properties.name) for zone in zones],
        "changes": [_describe_change(feature) for feature in layers.changes if feature["geometry"]],
        "perimeters": [_describe_perimeter(feature, ranks) for feature in layers.perimeters],
    }
    paths = [{"points": source.path, "is_photos": source.is_photos} for source in results.sources if source.path]
    features = {name: members for name, members in features.items() if members}
    if not (any(markers) or paths or features.keys() - {"exclusions"}):
        return None
    return {"events": list(filter(None, markers)), "features": features, "paths": paths}


def _build_marker(entry: Mapping[str, Any], **fields: Any) -> dict[str, Any] | None:
    if entry["lat"] is not None:
        return fields | {name: entry[name] for name in ("label", "lat", "lon", "error_m")}
    if entry["drone_lat"] is not None:
        return fields | {
            "label": entry["label"],
            "lat": entry["drone_lat"],
            "lon": entry["drone_lon"],
            "is_drone": True,
        }
    return None


def _replace_properties(feature: Feature, **properties: Any) -> Feature:
    return {"type": "Feature", "geometry": feature["geometry"], "properties": properties}


def _describe_perimeter(feature: Feature, ranks: Mapping[int, int]) -> Feature:
    """A perimeter takes the color of, and leads to, the worst of its events."""
    event_id = min(feature["properties"]["events"], key=lambda member_id: ranks.get(member_id, len(ranks)))
    return _replace_properties(feature, event=event_id, title=f"Perimeter of event {event_id}")


def _describe_change(feature: Feature) -> Feature:
    status = feature["properties"]["status"]
    return _replace_properties(feature, status=status, title=status.replace("_", " ").capitalize())
