"""Ground from a digital elevation model."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firenet_tf.geo.elevation_raster import ElevationRaster
from firenet_tf.geo.ground_plane import BAROMETER_ERROR_M, MAX_RANGE_M, GeolocationError
from firenet_tf.geo.pose import CameraPose
from firenet_tf.utils.typing import FloatArray

MIN_ALTITUDE_ERROR_M = 30.0
MAX_ALTITUDE_ERROR_M = 150.0
"""The geoid is up to 106 m from the ellipsoid, and a barometric altitude can be further off than that."""
SURFACE_ERROR_M = 3.0
TAKEOFF_RADIUS_M = 2000.0
"""How far from the drone an unknown take-off point is assumed to be."""
SAMPLE_DISTANCES_M = np.concatenate([np.arange(0, 200, 0.5), np.geomspace(200, MAX_RANGE_M, 1200)])
OUTLINE_DISTANCES_M = SAMPLE_DISTANCES_M[::8]
"""Coarser distances for the many rays of an outline: steps of 4 m, and of 2.6% of the distance beyond 200 m."""
OUTLINE_CHUNK_SIZE = 64


class CameraElevation(NamedTuple):
    estimate_m: float
    min_m: float
    max_m: float


class DigitalElevationModel:
    """Implements `Ground`. `takeoff_m` is the elevation of the take-off point, if known. Thread-safe."""

    def __init__(self, path: Path, takeoff_m: float | None = None) -> None:
        self._raster = ElevationRaster(path)
        self._takeoff_m = takeoff_m
        self._get_camera_elevation = lru_cache(maxsize=16)(self._estimate_camera_elevation)
        self._get_elevation_range_m = lru_cache(maxsize=16)(self._compute_elevation_range_m)
        self.unit_warning = self._raster.unit_warning

    def intersect_rays(self, pose: CameraPose, rays: FloatArray) -> FloatArray:
        """March along the rays in chunks, so that a ray that has met the ground is sampled no further."""
        ranges_m = np.full(len(rays), np.nan)
        all_distances_m = SAMPLE_DISTANCES_M if len(rays) == 1 else OUTLINE_DISTANCES_M
        chunk_size = len(all_distances_m) if len(rays) == 1 else OUTLINE_CHUNK_SIZE
        for start in range(0, len(all_distances_m) - 1, chunk_size):
            is_pending = np.isnan(ranges_m)
            if not is_pending.any():
                break
            distances_m = all_distances_m[start : start + chunk_size + 1]
            points = rays[is_pending, None] * distances_m[:, None]
            clearances_m = self.sample_drops_m(pose, points[..., :2]) - points[..., 2]
            if start == 0 and clearances_m[0, 0] <= 0:
                raise GeolocationError(
                    f"the drone's altitude is below the terrain in {self._raster.path}; give --takeoff-elevation"
                )
            ranges_m[is_pending] = _find_first_crossing(clearances_m, distances_m)
        # A range of 0 is from a ray that entered the raster below its surface.
        return rays * np.where(ranges_m > 0, ranges_m, np.nan)[:, None]

    def sample_drops_m(self, pose: CameraPose, offsets_m: FloatArray) -> FloatArray:
        return self._get_camera_elevation(pose).estimate_m - self._raster.sample(_get_position(pose), offsets_m)

    def get_height_offsets_m(self, pose: CameraPose, point: FloatArray) -> FloatArray:
        camera = self._get_camera_elevation(pose)
        return np.array([camera.min_m - SURFACE_ERROR_M, camera.max_m + SURFACE_ERROR_M]) - camera.estimate_m

    def intersect_perturbed_rays(
        self, pose: CameraPose, rays: FloatArray, offsets_m: FloatArray, point: FloatArray
    ) -> FloatArray:
        near_range_m = min(2 * float(np.linalg.norm(point)), MAX_RANGE_M)
        distances_m = np.append(
            np.linspace(0, near_range_m, 64, endpoint=False), np.geomspace(near_range_m, MAX_RANGE_M, 64)
        )
        points = rays[:, None] * distances_m[:, None]
        camera_m = self._get_camera_elevation(pose).estimate_m
        profiles_m = self._raster.sample(_get_position(pose), points[..., :2])
        for profile_m in profiles_m:  # Beyond the raster, the ground continues level.
            has_data = np.isfinite(profile_m)
            if has_data.any():
                profile_m[:] = np.interp(distances_m, distances_m[has_data], profile_m[has_data])
            else:
                profile_m[:] = camera_m - point[2]
        clearances_m = camera_m - points[..., 2] - profiles_m
        ranges_m = np.array([_find_first_crossing(clearances_m + offset_m, distances_m) for offset_m in offsets_m])
        return rays * ranges_m[..., None]

    def _estimate_camera_elevation(self, pose: CameraPose) -> CameraElevation:
        """Prefer the height above a known take-off point to the drone's altitude, whose datum is unknown."""
        takeoff_m = self._takeoff_m
        if takeoff_m is None and pose.takeoff_position:
            takeoff_m = float(self._raster.sample(pose.takeoff_position, np.zeros(2)))
        if pose.height_m is not None and takeoff_m is not None and np.isfinite(takeoff_m):
            elevation_m = takeoff_m + pose.height_m
            return CameraElevation(elevation_m, elevation_m - BAROMETER_ERROR_M, elevation_m + BAROMETER_ERROR_M)
        if pose.altitude_m is None:
            raise GeolocationError(
                "the drone's elevation is not known; give --takeoff-elevation, and --height if there is none"
            )
        camera = CameraElevation(
            pose.altitude_m, pose.altitude_m - MAX_ALTITUDE_ERROR_M, pose.altitude_m + MAX_ALTITUDE_ERROR_M
        )
        return camera if pose.height_m is None else self._constrain_by_height(camera, pose, pose.height_m)

    def _constrain_by_height(self, camera: CameraElevation, pose: CameraPose, height_m: float) -> CameraElevation:
        """The drone is `height_m` above some point of the surrounding terrain, which bounds its altitude's error."""
        lat, lon = _get_position(pose)
        ground_range_m = self._get_elevation_range_m(round(lat, 3), round(lon, 3))
        if ground_range_m is None:
            return camera
        min_m = max(camera.min_m, ground_range_m[0] + height_m - BAROMETER_ERROR_M)
        max_m = min(camera.max_m, ground_range_m[1] + height_m + BAROMETER_ERROR_M)
        if min_m > max_m:
            raise GeolocationError(
                f"the drone's altitude puts its take-off point at {camera.estimate_m - height_m:.0f} m, but "
                f"{self._raster.path} spans {ground_range_m[0]:.0f} to {ground_range_m[1]:.0f} m there; "
                "check its elevation unit, or give --takeoff-elevation"
            )
        ground_below_m = float(self._raster.sample((lat, lon), np.zeros(2)))
        estimate_m = ground_below_m + height_m if camera.estimate_m <= ground_below_m else camera.estimate_m
        return CameraElevation(
            estimate_m, min(min_m, estimate_m - MIN_ALTITUDE_ERROR_M), max(max_m, estimate_m + MIN_ALTITUDE_ERROR_M)
        )

    def _compute_elevation_range_m(self, lat: float, lon: float) -> tuple[float, float] | None:
        # Cubic spacing is dense near the drone, so that a small raster is sampled too.
        axis_m = TAKEOFF_RADIUS_M * np.linspace(-1, 1, 101) ** 3
        elevations_m = self._raster.sample((lat, lon), np.dstack(np.meshgrid(axis_m, axis_m)))
        elevations_m = elevations_m[np.isfinite(elevations_m)]
        return (float(elevations_m.min()), float(elevations_m.max())) if elevations_m.size else None


def _get_position(pose: CameraPose) -> tuple[float, float]:
    return pose.lat or 0, pose.lon or 0


def _find_first_crossing(clearances_m: FloatArray, distances_m: FloatArray) -> FloatArray:
    """Return the distance (N,) at which each row of `clearances_m` (N, S) first reaches 0, or NaN."""
    rows = np.arange(len(clearances_m))
    indices = np.argmax(clearances_m <= 0, axis=1)
    before = clearances_m[rows, indices - 1]
    after = clearances_m[rows, indices]
    with np.errstate(invalid="ignore", divide="ignore"):
        crossings_m = distances_m[indices - 1] + np.diff(distances_m)[indices - 1] * before / (before - after)
    return np.where(indices > 0, crossings_m, np.where(after <= 0, 0, np.nan))
