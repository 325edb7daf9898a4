"""Intersects camera rays with the ground. Rays and points are (north, east, down) from the camera, in meters."""

from typing import Protocol

import numpy as np

from firenet_tf.geo.pose import CameraPose
from firenet_tf.utils.typing import FloatArray

MAX_RANGE_M = 10_000
MIN_HEIGHT_M = 2.0
BAROMETER_ERROR_M = 3.0
RELIEF_ERROR_RATIO = 0.15
"""How far ground that is assumed flat may lie above or below the take-off point, as a fraction of its distance."""


class GeolocationError(Exception):
    """A pixel cannot be geolocated. The message gives the reason."""


class Ground(Protocol):
    def intersect_rays(self, pose: CameraPose, rays: FloatArray) -> FloatArray:
        """Return the points (N, 3) at which unit `rays` (N, 3) first meet the ground, or NaN."""

    def sample_drops_m(self, pose: CameraPose, offsets_m: FloatArray) -> FloatArray:
        """Return the camera's height (...) above the ground at north and east `offsets_m` (..., 2), or NaN."""

    def get_height_offsets_m(self, pose: CameraPose, point: FloatArray) -> FloatArray:
        """Return the minimum and maximum (2,) of the error in the camera's height above `point`."""

    def intersect_perturbed_rays(
        self, pose: CameraPose, rays: FloatArray, offsets_m: FloatArray, point: FloatArray
    ) -> FloatArray:
        """Return the points (K, N, 3) for N unit `rays` near the one to `point`, with the camera raised by K offsets.

        A ray that does not meet the ground within `MAX_RANGE_M` gives NaN.
        """


class FlatGround:
    """A level plane at the elevation of the take-off point."""

    def intersect_rays(self, pose: CameraPose, rays: FloatArray) -> FloatArray:
        return intersect_plane(rays, _get_height_m(pose))

    def sample_drops_m(self, pose: CameraPose, offsets_m: FloatArray) -> FloatArray:
        return np.full(offsets_m.shape[:-1], _get_height_m(pose))

    def get_height_offsets_m(self, pose: CameraPose, point: FloatArray) -> FloatArray:
        return np.array([-1, 1]) * (BAROMETER_ERROR_M + RELIEF_ERROR_RATIO * np.linalg.norm(point))

    def intersect_perturbed_rays(
        self, pose: CameraPose, rays: FloatArray, offsets_m: FloatArray, point: FloatArray
    ) -> FloatArray:
        return np.array([intersect_plane(rays, max(point[2] + offset_m, 0)) for offset_m in offsets_m])


def _get_height_m(pose: CameraPose) -> float:
    if pose.height_m is None:
        raise GeolocationError("there is no height above the ground; give --height, or --terrain")
    if pose.height_m < MIN_HEIGHT_M:
        raise GeolocationError("the drone is not above its take-off point; give --terrain")
    return pose.height_m


def intersect_plane(rays: FloatArray, height_m: float) -> FloatArray:
    """Return the points (..., 3) at which unit `rays` (..., 3) meet a level plane `height_m` below, or NaN."""
    slopes = rays[..., 2:]
    return rays * height_m / np.where(slopes * MAX_RANGE_M > height_m, slopes, np.nan)
