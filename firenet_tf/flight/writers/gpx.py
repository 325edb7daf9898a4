"""Events as GPX 1.1 waypoints and perimeters as tracks, for handheld GPS receivers."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from firenet_tf.flight.writers.gis import (
    format_event_name,
    format_perimeter_name,
    format_property,
    list_caveats,
    list_properties,
)
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.flight.writers.xml_tree import add_text_element, serialize_xml
from firenet_tf.geo.rotation import wrap_angle
from firenet_tf.mapping.geometry import list_polygon_rings

MAX_TRACK_COUNT = 100
"""Receivers store few tracks, so only the largest perimeters are written."""
DESCRIBED_FIELDS = (
    "error_m",
    "mgrs",
    "area_m2",
    "trend",
    "max_temperature_c",
    "doubtful",
    "review",
    "note",
    "excluded_by",
)


def format_gpx(results: RunResults) -> str:
    root = Element("gpx", version="1.1", creator="FireNet", xmlns="http://www.topografix.com/GPX/1/1")
    metadata = SubElement(root, "metadata")
    add_text_element(metadata, "name", "FireNet")
    caveats = list_caveats(results)
    unlocated_ids = [str(event["id"]) for event in results.events if event["lat"] is event["drone_lat"] is None]
    if unlocated_ids:
        caveats.append(f"EVENTS WITH NO POSITION: {', '.join(unlocated_ids)}")
    if caveats:
        add_text_element(metadata, "desc", "\n".join(caveats))
    for event in results.events:
        _add_waypoint(root, event)
    by_area = sorted(results.layers.perimeters, key=lambda perimeter: -perimeter["properties"]["area_m2"])
    for perimeter in by_area[:MAX_TRACK_COUNT]:
        track = SubElement(root, "trk")
        add_text_element(track, "name", format_perimeter_name(perimeter["properties"]))
        add_text_element(track, "desc", "; ".join(list_properties(perimeter["properties"])))
        for exterior, *_ in list_polygon_rings(perimeter):
            segment = SubElement(track, "trkseg")
            for lon, lat in exterior:
                _add_point(segment, "trkpt", lat, lon)
    return serialize_xml(root)


def _add_waypoint(root: Element, event: Mapping[str, Any]) -> None:
    lat, lon = (event["drone_lat"], event["drone_lon"]) if event["lat"] is None else (event["lat"], event["lon"])
    if lat is None:
        return
    waypoint = _add_point(root, "wpt", lat, lon)
    time = datetime.fromisoformat(event["last_seen"]) if event["last_seen"] else None
    if time and time.tzinfo:  # A GPX time is in UTC, so one of unknown zone is only in the description.
        add_text_element(waypoint, "time", time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    # A receiver may truncate the name, so the warning comes first.
    add_text_element(waypoint, "name", ("DRONE " if event["lat"] is None else "") + format_event_name(event))
    properties = {name: event.get(name) for name in (*DESCRIBED_FIELDS, "last_seen")}
    add_text_element(waypoint, "desc", "; ".join(list_properties(properties)))
    add_text_element(waypoint, "type", format_property(event["label"]))


def _add_point(parent: Element, tag: str, lat: float, lon: float) -> Element:
    return SubElement(parent, tag, lat=f"{lat:.7f}", lon=f"{wrap_angle(lon):.7f}")
