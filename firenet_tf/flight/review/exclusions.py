"""Exclusion zones: areas with a known source of heat or smoke, whose events are kept but raise no alert."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import shapely
from pydantic import BaseModel, Field, model_validator
from pyproj import Geod

from firenet_tf.flight.review.storage import VersionedFile, read_versioned_file, update_versioned_file

EXCLUSIONS_FILE = "exclusions.geojson"
MAX_NAME_LENGTH = 200
CIRCLE_VERTEX_COUNT = 48
MIN_ERROR_LIMIT_M = 50
"""An event with `error_m` up to this can be excluded by a zone of any size."""

_WGS84 = Geod(ellps="WGS84")
# A longitude beyond 180° keeps a ring that crosses the antimeridian continuous.
_Position = tuple[Annotated[float, Field(ge=-360, le=360)], Annotated[float, Field(ge=-90, le=90)]]
_Ring = Annotated[list[_Position], Field(min_length=4)]


class _Polygon(BaseModel):
    type: Literal["Polygon"] = "Polygon"
    coordinates: Annotated[list[_Ring], Field(min_length=1)]


class _Properties(BaseModel):
    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class ExclusionZone(BaseModel):
    """A GeoJSON feature. `id` is a digest of the name and the geometry."""

    type: Literal["Feature"] = "Feature"
    id: str = ""
    properties: _Properties
    geometry: _Polygon

    @model_validator(mode="after")
    def _assign_id(self) -> Self:
        self.id = hashlib.sha256(repr((self.properties.name, self.geometry.coordinates)).encode()).hexdigest()[:16]
        return self

    @classmethod
    def from_polygon(cls, name: str, polygon: shapely.Polygon) -> Self:
        """`polygon` has longitudes and latitudes."""
        geometry = shapely.geometry.mapping(shapely.orient_polygons(shapely.force_2d(polygon)))
        return cls.model_validate({"properties": {"name": name[:MAX_NAME_LENGTH]}, "geometry": geometry})

    @classmethod
    def from_circle(cls, name: str, lat: float, lon: float, radius_m: float) -> Self:
        bearings = np.linspace(0, 360, CIRCLE_VERTEX_COUNT, endpoint=False)
        ones = np.ones(CIRCLE_VERTEX_COUNT)
        lons, lats, _ = _WGS84.fwd(lon * ones, lat * ones, bearings, radius_m * ones)
        lons = lon + (lons - lon + 180) % 360 - 180
        return cls.from_polygon(name, shapely.Polygon(np.column_stack([lons, lats]).round(7)))

    def excludes(self, event: Mapping[str, Any]) -> bool:
        """Whether `event` lies in the zone, is no larger than the zone, and has an error that the zone can resolve."""
        if event["lat"] is None:
            return False
        west, south, east, north = self._bounds
        lon = west + (event["lon"] - west) % 360
        if not (lon <= east and south <= event["lat"] <= north):
            return False
        area_m2 = abs(_WGS84.geometry_area_perimeter(self._polygon)[0])
        diagonal_m = _WGS84.inv(west, south, east, north)[2]
        return (
            bool(shapely.intersects_xy(self._polygon, lon, event["lat"]))
            and (event["area_m2"] or 0) <= area_m2
            and (event["error_m"] or 0) <= max(MIN_ERROR_LIMIT_M, diagonal_m)
        )

    @cached_property
    def _polygon(self) -> shapely.Polygon:
        shell, *holes = self.geometry.coordinates
        return shapely.Polygon(shell, holes)

    @cached_property
    def _bounds(self) -> tuple[float, float, float, float]:
        return self._polygon.bounds


class _ZoneCollection(VersionedFile):
    type: Literal["FeatureCollection"] = "FeatureCollection"
    features: list[ExclusionZone] = []


def find_exclusion_zone(zones: Sequence[ExclusionZone], event: Mapping[str, Any]) -> str | None:
    """Return the name of the first of `zones` that excludes `event`, or None."""
    return next((zone.properties.name for zone in zones if zone.excludes(event)), None)


def load_exclusion_zones(directory: Path) -> list[ExclusionZone]:
    """Return the zones stored in the output directory `directory`."""
    return read_versioned_file(directory / EXCLUSIONS_FILE, _ZoneCollection).features


def add_exclusion_zones(directory: Path, zones: Sequence[ExclusionZone]) -> None:
    """Store those of `zones` that the output directory `directory` lacks."""
    if zones:
        with update_versioned_file(directory / EXCLUSIONS_FILE, _ZoneCollection) as collection:
            collection.features = list({zone.id: zone for zone in [*collection.features, *zones]}.values())


def remove_exclusion_zone(directory: Path, zone_id: str) -> None:
    with update_versioned_file(directory / EXCLUSIONS_FILE, _ZoneCollection) as collection:
        collection.features = [zone for zone in collection.features if zone.id != zone_id]
