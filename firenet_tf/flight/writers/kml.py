"""Events as KML, and as a KMZ that also has their images and the map layers."""

import html
import io
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from firenet_tf.flight.review.decisions import is_active
from firenet_tf.flight.writers.gis import (
    find_media_file,
    format_event_name,
    format_perimeter_name,
    format_property,
    list_caveats,
    list_properties,
)
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.flight.writers.xml_tree import add_text_element, serialize_xml
from firenet_tf.geo.geodesy import offset_position
from firenet_tf.mapping.geometry import list_polygon_rings
from firenet_tf.mapping.layers import Feature

MAX_IMAGE_BYTES = 20 << 20
"""The total size of the images in a KMZ. Those of the most severe events come first."""
IMAGE_WIDTH_PX = 480
STYLE_COLORS = {
    "fire": "0000ff",
    "hotspot": "0090ff",
    "smoke": "ffdc00",
    "inactive": "999999",
    "path": "ffffff",
    "coverage": "60c060",
    "gap": "00d0ff",
    "change": "ff00ff",
}
"""Blue, green and red, as KML orders them."""
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 37)

type Position = Sequence[float]
"""Longitude and latitude."""


def format_kml(results: RunResults) -> str:
    root, document = _create_document(results)
    for event in results.events:
        _add_event(document, event, None)
    _add_flight_paths(document, results)
    return serialize_xml(root)


def encode_kmz(results: RunResults, directory: Path) -> bytes:
    """`directory` holds the events' images."""
    image_paths = _select_images(results.events, directory)
    image_names = {event_id: f"images/{event_id}.jpg" for event_id in image_paths}
    root, document = _create_document(results)
    events_folder = _add_folder(document, "Events")
    for event in results.events:
        _add_event(events_folder, event, image_names.get(event["id"]))
    layers = results.layers
    _add_layer(document, "Perimeters", layers.perimeters, "fire", format_perimeter_name)
    _add_layer(document, "Changes", layers.changes, "change", lambda change: f"{change['event']}: {change['status']}")
    _add_layer(document, "Coverage", layers.coverage, "coverage", lambda _: "Examined")
    _add_layer(document, "Gaps", layers.gaps, "gap", lambda _: "NOT EXAMINED")
    _add_flight_paths(_add_folder(document, "Flight paths"), results)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A default `ZipInfo` has a fixed date, so equal results give equal files.
        archive.writestr(zipfile.ZipInfo("doc.kml"), serialize_xml(root), zipfile.ZIP_DEFLATED, compresslevel=1)
        for event_id, path in image_paths.items():
            archive.writestr(zipfile.ZipInfo(image_names[event_id]), path.read_bytes())
    return buffer.getvalue()


def _select_images(events: Sequence[Mapping[str, Any]], directory: Path) -> dict[int, Path]:
    paths = {}
    total_bytes = 0
    for event in sorted(events, key=lambda event: (not is_active(event), -event["level"])):
        if path := find_media_file(directory, event["picture"]):
            total_bytes += path.stat().st_size
            if total_bytes > MAX_IMAGE_BYTES:
                break
            paths[event["id"]] = path
    return paths


def _create_document(results: RunResults) -> tuple[Element, Element]:
    """Return the root and its `Document`."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    add_text_element(document, "name", "FireNet")
    if caveats := list_caveats(results):
        _add_description(document, caveats)
    for name, color in STYLE_COLORS.items():
        style = SubElement(document, "Style", id=name)
        for tag, opacity in ("IconStyle", "ff"), ("LineStyle", "ff"), ("PolyStyle", "40"):
            add_text_element(SubElement(style, tag), "color", opacity + color)
    return root, document


def _add_folder(document: Element, name: str) -> Element:
    folder = SubElement(document, "Folder")
    add_text_element(folder, "name", name)
    return folder


def _add_placemark(parent: Element, name: str, lines: Sequence[str], style: str, image: str | None = None) -> Element:
    placemark = SubElement(parent, "Placemark")
    add_text_element(placemark, "name", name)
    _add_description(placemark, lines, image)
    add_text_element(placemark, "styleUrl", f"#{style}")
    return placemark


def _add_description(parent: Element, lines: Sequence[str], image: str | None = None) -> None:
    """Viewers parse a description as HTML, after the XML."""
    image_tags = [f'<img src="{image}" width="{IMAGE_WIDTH_PX}">'] if image else []
    add_text_element(parent, "description", "<br>".join([*image_tags, *map(html.escape, lines)]))


def _add_event(parent: Element, event: Mapping[str, Any], image: str | None) -> None:
    style = event["label"] if is_active(event) else "inactive"
    placemark = _add_placemark(parent, format_event_name(event), list_properties(event), style, image)
    if event["lat"] is not None:
        geometry = SubElement(placemark, "MultiGeometry")
        _add_geometry(geometry, "Point", [(event["lon"], event["lat"])])
        offsets_m = event["error_m"] * np.array([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])
        lats, lons = offset_position((event["lat"], event["lon"]), *offsets_m)
        _add_geometry(geometry, "LineString", zip(lons.tolist(), lats.tolist(), strict=True))
    elif event["drone_lat"] is not None:
        _add_geometry(placemark, "Point", [(event["drone_lon"], event["drone_lat"])])


def _add_flight_paths(parent: Element, results: RunResults) -> None:
    for source in results.sources:
        if len(source.path) > 1:
            placemark = _add_placemark(parent, "Flight path", [format_property(source.name)], "path")
            _add_geometry(placemark, "LineString", [(lon, lat) for lat, lon in source.path])


def _add_layer(
    document: Element,
    folder_name: str,
    features: Sequence[Feature],
    style: str,
    format_name: Callable[[Mapping[str, Any]], str],
) -> None:
    if not features:
        return
    folder = _add_folder(document, folder_name)
    for feature in features:
        properties = feature["properties"]
        feature_style = style if is_active(properties) else "inactive"
        placemark = _add_placemark(folder, format_name(properties), list_properties(properties), feature_style)
        if feature["geometry"] and feature["geometry"]["type"] == "Point":
            _add_geometry(placemark, "Point", [feature["geometry"]["coordinates"]])
        elif feature["geometry"]:
            _add_polygons(placemark, list_polygon_rings(feature))


def _add_polygons(placemark: Element, polygons: Sequence[Sequence[Sequence[Position]]]) -> None:
    parent = placemark if len(polygons) == 1 else SubElement(placemark, "MultiGeometry")
    for exterior, *holes in polygons:
        polygon = SubElement(parent, "Polygon")
        _add_geometry(SubElement(polygon, "outerBoundaryIs"), "LinearRing", exterior)
        for hole in holes:
            _add_geometry(SubElement(polygon, "innerBoundaryIs"), "LinearRing", hole)


def _add_geometry(parent: Element, tag: str, positions: Iterable[Position]) -> None:
    coordinates = " ".join([f"{lon:.7f},{lat:.7f}" for lon, lat in positions])
    add_text_element(SubElement(parent, tag), "coordinates", coordinates)
