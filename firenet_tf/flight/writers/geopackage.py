"""Events and map layers as an OGC GeoPackage 1.4."""

import sqlite3
import struct
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import shapely
from pyproj import CRS
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from firenet_tf.flight.writers.gis import build_feature, format_property, list_caveats, list_event_columns
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.mapping.layers import Feature

WGS84_ID = 4326
GEOMETRY_HEADER = struct.pack("<2sBBi", b"GP", 0, 1, WGS84_ID)
"""Version 1, little-endian, with no envelope."""
NUMERIC_SUFFIXES = ("_m", "_m2", "_s", "_c", "_deg", "_per_h", "lat", "lon", "growth")
"""Columns with these names are numeric even if every value is null."""
SCHEMA = """
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10400;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT
);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER REFERENCES gpkg_spatial_ref_sys(srs_id)
);
CREATE TABLE gpkg_geometry_columns (
    table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents(table_name), column_name TEXT NOT NULL,
    geometry_type_name TEXT NOT NULL, srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys(srs_id),
    z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name)
);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL);
"""


def encode_geopackage(results: RunResults) -> bytes:
    """The tables `events`, `perimeters` and `coverage` always exist; the others only if they have rows."""
    layers = results.layers
    description = "\n".join(list_caveats(results))
    with closing(sqlite3.connect(":memory:", autocommit=True)) as database:
        database.executescript(SCHEMA)
        database.execute(
            "INSERT INTO gpkg_spatial_ref_sys VALUES ('WGS 84', ?1, 'EPSG', ?1, ?2, NULL)",
            (WGS84_ID, CRS.from_epsg(WGS84_ID).to_wkt("WKT1_GDAL")),
        )
        events = [build_feature(event) for event in results.events]
        _add_table(database, "events", "POINT", events, description, list_event_columns(results.events))
        _add_table(database, "perimeters", "MULTIPOLYGON", layers.perimeters, description)
        _add_table(database, "coverage", "MULTIPOLYGON", layers.coverage, description)
        if layers.search_area:
            _add_table(database, "search_area", "MULTIPOLYGON", layers.search_area, description)
            _add_table(database, "gaps", "MULTIPOLYGON", layers.gaps, description)
        if layers.changes:
            _add_table(database, "changes", "GEOMETRY", layers.changes, description)
        return database.serialize()


def _add_table(
    database: sqlite3.Connection,
    table: str,
    geometry_type: str,
    features: Sequence[Feature],
    description: str,
    columns: Sequence[str] = (),
) -> None:
    records = [feature["properties"] for feature in features]
    columns = columns or list(dict.fromkeys(name for record in records for name in record if name.isidentifier()))
    definitions = [f'"{name}" {_infer_type(name, [record.get(name) for record in records])}' for name in columns]
    definitions = ["fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL", f"geom {geometry_type}", *definitions]
    database.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
    geometries = [_convert_geometry(feature, geometry_type) for feature in features]
    rows = [
        (geometry and GEOMETRY_HEADER + geometry.wkb, *(_convert_value(record.get(name)) for name in columns))
        for geometry, record in zip(geometries, records, strict=True)
    ]
    database.executemany(f"INSERT INTO {table} VALUES (NULL, ?{', ?' * len(columns)})", rows)
    bounds = shapely.total_bounds(geometries).tolist() if any(geometries) else [None] * 4
    database.execute(
        "INSERT INTO gpkg_contents (table_name, data_type, identifier, description, min_x, min_y, max_x, max_y, srs_id)"
        " VALUES (?, 'features', ?, ?, ?, ?, ?, ?, ?)",
        (table, table, description, *bounds, WGS84_ID),
    )
    database.execute(
        "INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', ?, ?, 0, 0)", (table, geometry_type, WGS84_ID)
    )


def _convert_geometry(feature: Feature, geometry_type: str) -> BaseGeometry | None:
    if not feature["geometry"]:
        return None
    geometry = shape(feature["geometry"])
    return shapely.MultiPolygon(list(shapely.get_parts(geometry))) if geometry_type == "MULTIPOLYGON" else geometry


def _convert_value(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float) else format_property(value)


def _infer_type(name: str, values: Sequence[Any]) -> str:
    types = {type(value) for value in values if value is not None}
    if not types <= {bool, int, float}:
        return "TEXT"
    if float in types or name.endswith(NUMERIC_SUFFIXES):
        return "REAL"
    if types == {bool}:
        return "BOOLEAN"
    return "INTEGER" if types else "TEXT"
