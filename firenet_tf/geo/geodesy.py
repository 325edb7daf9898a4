"""Distances and directions on WGS 84. A position is a latitude and a longitude."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from firenet_tf.utils.typing import FloatArray


@cache
def _get_geod() -> Any:
    from pyproj import Geod  # Slow to import, and many photos have no position.

    return Geod(ellps="WGS84")


def compute_bearing_and_distance(start: Sequence[float], end: Sequence[float]) -> tuple[float, float]:
    """Return the bearing of `end` from `start` in degrees, and its distance in meters."""
    bearing_deg, _, distance_m = _get_geod().inv(start[1], start[0], end[1], end[0])
    return bearing_deg, distance_m


def compute_distance_m(start: Sequence[float], end: Sequence[float]) -> float:
    return compute_bearing_and_distance(start, end)[1]


def offset_position(origin: Sequence[float], north_m: Any, east_m: Any) -> tuple[Any, Any]:
    """Return the latitude and longitude at `north_m` and `east_m`, which are scalars or arrays, from `origin`."""
    lats, lons = (np.full(np.shape(north_m), value) for value in origin)
    lon, lat, _ = _get_geod().fwd(lons, lats, np.degrees(np.arctan2(east_m, north_m)), np.hypot(north_m, east_m))
    return lat, lon


def compute_offsets_m(origin: Sequence[float], positions: Any) -> FloatArray:
    """Return the north and east offsets (..., 2) of `positions` (..., 2) from `origin`. Inverts `offset_position`."""
    lats, lons = np.asarray(positions, float).reshape(-1, 2).T
    origin_lats, origin_lons = (np.full(len(lats), value, float) for value in origin)
    bearings_deg, _, distances_m = _get_geod().inv(origin_lons, origin_lats, lons, lats)
    bearings = np.radians(bearings_deg)
    offsets_m = distances_m[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])
    return offsets_m.reshape(np.shape(positions))
