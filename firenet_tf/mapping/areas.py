"""Reads the polygons of a user's GeoJSON, KML or KMZ file."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely import LineString, Polygon
from shapely.errors import ShapelyError
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from firenet_tf.errors import InputError
from firenet_tf.mapping.geometry import list_polygons, repair_polygons, stack_coordinates

MAX_FILE_BYTES = 20 << 20
MAX_VERTEX_COUNT = 200_000
MAX_EXTENT_DEG = 10
MAX_OPENING_FRACTION = 0.1
"""A line is a boundary if its ends are within this fraction of its length."""
_PARSE_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError, EOFError),
    *(ParseError, ShapelyError, zipfile.BadZipFile, zlib.error),
)


class NamedPolygon(NamedTuple):
    name: str | None
    polygon: Polygon
    """Valid, in longitude and latitude."""


def read_polygons(path: Path) -> list[NamedPolygon]:
    """Return the polygons in `path`, at least one. Points and open lines are ignored. Raises `InputError`."""
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} must be a GeoJSON, KML or KMZ file of at most {MAX_FILE_BYTES >> 20} MB")
    try:
        geometries = list(_parse_geometries(path.read_bytes()))
    except _PARSE_ERRORS as error:
        raise InputError(f"cannot read {path} as GeoJSON, KML or KMZ: {error}") from error
    coordinates = shapely.get_coordinates([geometry for _, geometry in geometries])
    if len(coordinates) > MAX_VERTEX_COUNT:
        raise InputError(f"{path} has {len(coordinates):,} vertices; simplify it to at most {MAX_VERTEX_COUNT:,}")
    if not (np.abs(coordinates) <= (360, 90)).all():
        raise InputError(f"{path} must have WGS 84 coordinates in degrees, with the longitude first")
    polygons = [
        NamedPolygon(name, polygon)
        for name, geometry in geometries
        for polygon in list_polygons(repair_polygons(shapely.transform(geometry, _unwrap_longitudes)))
    ]
    if not polygons:
        raise InputError(f"{path} has no polygon")
    return polygons


def read_search_area(path: Path) -> BaseGeometry:
    """Return the union of the polygons in `path`, in degrees. Raises `InputError`."""
    polygons = shapely.GeometryCollection([polygon for _, polygon in read_polygons(path)])
    area = shapely.union_all(shapely.get_parts(shapely.transform(polygons, _unwrap_longitudes)))
    west, south, east, north = area.bounds
    if max(east - west, north - south) > MAX_EXTENT_DEG:
        raise InputError(f"the polygons in {path} span more than {MAX_EXTENT_DEG}°; give only the area to search")
    return area


def _unwrap_longitudes(coordinates: Any) -> Any:
    return stack_coordinates(*coordinates.T)


def _parse_geometries(content: bytes) -> Iterator[tuple[str | None, BaseGeometry]]:
    if content.startswith(b"PK"):
        content = _extract_kml(content)
    text_start = content[:1024].translate(None, b"\x00\xef\xbb\xbf\xfe\xff").lstrip()
    if text_start.startswith(b"<"):
        return _parse_kml(ElementTree.fromstring(content.lstrip()))
    return _parse_geojson(json.loads(content))


def _extract_kml(content: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entry = next((entry for entry in archive.infolist() if entry.filename.lower().endswith(".kml")), None)
        if entry is None or entry.file_size > MAX_FILE_BYTES:
            raise ValueError(f"the archive has no KML file of at most {MAX_FILE_BYTES >> 20} MB")
        return archive.read(entry)


def _parse_geojson(node: dict[str, Any], name: str | None = None) -> Iterator[tuple[str | None, BaseGeometry]]:
    match node["type"]:
        case "FeatureCollection" | "GeometryCollection":
            for child in node["features"] if "features" in node else node["geometries"]:
                yield from _parse_geojson(child, name)
        case "Feature" if node["geometry"]:
            properties = node.get("properties") or {}
            feature_name = properties.get("name") or properties.get("Name") or properties.get("title")
            yield from _parse_geojson(node["geometry"], str(feature_name) if feature_name else None)
        case "Polygon" | "MultiPolygon":
            yield name, shape(node | {"coordinates": _drop_extra_ordinates(node["coordinates"])})
        case "LineString":
            yield from _convert_closed_line(name, node["coordinates"])
        case "MultiLineString":
            for line in node["coordinates"]:
                yield from _convert_closed_line(name, line)
        case unknown if unknown not in ("Feature", "Point", "MultiPoint"):
            raise ValueError(f"{unknown!r} is not a GeoJSON type")


def _drop_extra_ordinates(coordinates: list[Any]) -> list[Any]:
    """Return nested `coordinates` with only longitude and latitude. CalTopo adds an elevation and a time."""
    is_position = bool(coordinates) and not isinstance(coordinates[0], list)
    return coordinates[:2] if is_position else [_drop_extra_ordinates(child) for child in coordinates]


def _parse_kml(root: Element) -> Iterator[tuple[str | None, BaseGeometry]]:
    for placemark in root.iterfind(".//{*}Placemark"):
        name = placemark.findtext("{*}name", "").strip() or None
        for polygon in placemark.iterfind(".//{*}Polygon"):
            (shell,) = _parse_kml_rings(polygon, "outerBoundaryIs")
            yield name, Polygon(shell, _parse_kml_rings(polygon, "innerBoundaryIs"))
        for line in _parse_kml_rings(placemark, "LineString"):
            yield from _convert_closed_line(name, line)


def _parse_kml_rings(parent: Element, tag: str) -> list[list[list[float]]]:
    return [
        [[float(value) for value in position.split(",")[:2]] for position in _split_positions(element.text or "")]
        for element in parent.iterfind(f".//{{*}}{tag}//{{*}}coordinates")
    ]


def _split_positions(text: str) -> list[str]:
    """Some programs write spaces around the commas, which the standard forbids."""
    return ",".join(part.strip() for part in text.split(",")).split()


def _convert_closed_line(name: str | None, positions: list[list[float]]) -> Iterator[tuple[str | None, Polygon]]:
    """A boundary that is drawn by hand rarely ends exactly at its start."""
    if len(positions) > 3:
        line = LineString([position[:2] for position in positions])
        if math.dist(line.coords[0], line.coords[-1]) <= MAX_OPENING_FRACTION * line.length:
            yield name, Polygon(line.coords)
