"""Geolocates a pixel or a region, with an error bound that covers the errors of all inputs at once."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from firenet_tf.classes import Label
from firenet_tf.detections import Region
from firenet_tf.geo.camera import UNKNOWN_INTRINSICS
from firenet_tf.geo.geodesy import offset_position
from firenet_tf.geo.ground_plane import BAROMETER_ERROR_M, GeolocationError, Ground, intersect_plane
from firenet_tf.geo.location import Location, to_matrix_tuple
from firenet_tf.geo.pose import CameraPose
from firenet_tf.geo.rotation import ROLL_AXIS, YAW_AXIS, build_axis_rotation, build_rotation
from firenet_tf.geo.slant import estimate_base_fraction, shrink_to_base
from firenet_tf.utils.typing import FloatArray

OVERHEAD_DEG = 65
"""At a steeper depression angle, a flame or a plume shows no base."""
BASE_FRACTION = {"fire": 0.35, "smoke": 0.05, "hotspot": 1.0}
"""The lowest fraction of a region, which is assumed to touch the ground."""
SMOKE_DRIFT_RATIO = 0.1
"""A plume becomes visible above its source. This fraction of its distance is added to the error."""
MIN_SLOPE = 0.05
"""The sine of the smallest depression angle at which a pixel's ground area is usable."""
SAMPLE_COUNT = 1000
MIN_SLOPE_BASELINE_M = 5
_DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.arange(8) * math.pi / 4])


class Geolocator:
    """The camera of one image. Raises `GeolocationError` where the error cannot be bounded."""

    def __init__(self, pose: CameraPose, width: int, height: int, ground: Ground) -> None:
        if pose.lat is None or pose.lon is None:
            raise GeolocationError("there is no GPS fix")
        if pose.yaw is None or pose.pitch is None:
            missing = [name for name in ("pitch", "yaw") if getattr(pose, name) is None]
            reason = pose.missing_angle_reason or f"there is no gimbal {' or '.join(missing)}"
            raise GeolocationError(f"{reason}; give --{' and --'.join(missing)}")
        self._pose = pose
        self._position = pose.lat, pose.lon
        self._size = width, height
        self._ground = ground
        self._intrinsics = pose.intrinsics or UNKNOWN_INTRINSICS
        self._rotation = build_rotation(pose.yaw, pose.pitch, pose.roll)
        self.optical_axis = self._rotation[:, 0]
        yaws = [build_axis_rotation(YAW_AXIS, pose.yaw + sign * min(pose.yaw_error, 180)) for sign in (-1, 1)]
        tilts = [build_axis_rotation(ROLL_AXIS, sign * pose.pitch_error) for sign in (-1, 1)]
        pitches = [build_rotation(0, pose.pitch + sign * pose.pitch_error, pose.roll) for sign in (-1, 1)]
        self._perturbed_rotations = np.array([yaw @ tilt @ pitch for yaw, tilt, pitch in product(yaws, tilts, pitches)])
        corner_rays = self.unproject(np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5)
        self._frustum_normals = np.cross(corner_rays, np.roll(corner_rays, -1, axis=0))

    def locate(self, x: float, y: float) -> Location:
        pixel = np.array([[x, y]], float)
        return self._build_location(pixel, self._intersect_pixel(pixel))

    def locate_region(self, region: Region) -> Location:
        """Locate the base of `region`, or its centroid when seen from overhead. Smoke is airborne and has no area."""
        pixels = _sample_pixels(region)
        rays = self.unproject(pixels)
        slopes = rays[:, 2]
        is_overhead = np.median(slopes) > math.sin(math.radians(OVERHEAD_DEG))
        if region.label == "smoke" and not is_overhead and region.window[0].stop >= self._size[1] - 1:
            raise GeolocationError("the base of the plume is outside the image")
        is_base = slopes >= (-1 if is_overhead else np.quantile(slopes, 1 - BASE_FRACTION[region.label]))
        anchor = pixels[is_base].mean(0, keepdims=True)
        point = self._intersect_pixel(anchor)

        # Any part of a flame may be on the ground, but only the base of a plume.
        is_grounded = is_base if region.label == "smoke" else is_base | (slopes > MIN_SLOPE)
        offsets_m = np.nan_to_num(intersect_plane(rays[is_grounded], abs(point[2])) - point)[:, :2]
        distances_m = np.linalg.norm(offsets_m, axis=1)
        extreme_indices = np.append(np.argmax(offsets_m @ _DIRECTIONS.T, axis=0), distances_m.argmax())
        location = self._build_location(np.vstack([anchor, pixels[is_grounded][extreme_indices]]), point)

        drift_m = SMOKE_DRIFT_RATIO * float(np.linalg.norm(point)) if region.label == "smoke" else 0
        extent_m2 = 2 * offsets_m.T @ offsets_m / len(offsets_m) + drift_m**2 * np.eye(2)
        has_area = region.label != "smoke" and self._intrinsics.is_focal_known
        return replace(
            location,
            error_m=location.error_m + drift_m,
            area_m2=self._compute_area_m2(region, rays, point) if has_area else None,
            radius_m=min(float(distances_m.max()), location.error_m - self._pose.position_error_m),
            covariance_m2=to_matrix_tuple(location.covariance_m2 + extent_m2),
        )

    def project_outline(self, pixels: FloatArray, label: Label) -> FloatArray:
        """Return the north and east offsets (N, 2) of the `pixels` (N, 2) of a region's outline, or NaN.

        The height of flames is taken out.
        """
        points = self.intersect_rays(self.unproject(pixels))
        shows_ground = np.isfinite(points[:, 0])
        if label == "fire" and shows_ground.any():
            points[shows_ground, :2] = shrink_to_base(points[shows_ground])
        return points[:, :2]

    def unproject(self, pixels: FloatArray) -> FloatArray:
        """Return the unit rays (N, 3) through `pixels` (N, 2), as north, east and down."""
        return _normalize(self._intrinsics.unproject(pixels, *self._size)) @ self._rotation.T

    def intersect_rays(self, rays: FloatArray) -> FloatArray:
        """Return the points (N, 3) at which `rays` (N, 3) meet the ground, or NaN."""
        return self._ground.intersect_rays(self._pose, rays)

    def sample_drops_m(self, offsets_m: FloatArray) -> FloatArray:
        """Return the camera's height (...) above the ground at north and east `offsets_m` (..., 2), or NaN."""
        return self._ground.sample_drops_m(self._pose, offsets_m)

    def convert_offsets(self, offsets_m: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the latitudes and longitudes (N,) of north and east `offsets_m` (N, 2) from the camera."""
        return offset_position(self._position, *offsets_m.T)

    def _intersect_pixel(self, pixel: FloatArray) -> FloatArray:
        point = self.intersect_rays(self.unproject(pixel))[0]
        if np.isnan(point).any():
            raise GeolocationError(
                "that pixel is above the horizon, or shows ground that is too far or not on the terrain map"
            )
        return point

    def _build_location(self, pixels: FloatArray, point: FloatArray) -> Location:
        """Bound the distance from `point`, which is where `pixels[0]` lands, to the true position of all `pixels`."""
        pose = self._pose
        height_offsets_m = self._ground.get_height_offsets_m(pose, point)
        rays = self._unproject_perturbed(pixels)
        offsets_m = np.append(height_offsets_m, 0)
        points = self._ground.intersect_perturbed_rays(pose, rays.reshape(-1, 3), offsets_m, point)
        displacements_m = (points - point)[..., :2].reshape(len(offsets_m), len(rays), len(pixels), 2)
        if np.isnan(displacements_m[:, :, 0]).any():
            raise GeolocationError("that pixel is too near the horizon for its distance to be bounded")

        # The lowered camera may be under the ground, so only the raised one gives a gradient.
        _, raised_m, nominal_m = displacements_m[:, :, 0]
        height_gradient = (raised_m - nominal_m).mean(0) / height_offsets_m[1]
        covariance_m2 = (
            nominal_m.T @ nominal_m / len(rays)
            + BAROMETER_ERROR_M**2 * np.outer(height_gradient, height_gradient)
            + pose.position_error_m**2 * np.eye(2)
        )
        lat, lon = offset_position(self._position, *point[:2])
        return Location(
            lat=float(lat),
            lon=float(lon),
            error_m=pose.position_error_m + float(np.nanmax(np.linalg.norm(displacements_m, axis=-1))),
            meters_per_px=float(point @ self.optical_axis) / (self._intrinsics.focal * max(self._size)),
            clear_radius_m=self._compute_clear_radius_m(point, height_offsets_m[0]),
            covariance_m2=to_matrix_tuple(covariance_m2),
            height_error_m=float(np.abs(height_offsets_m).max()),
            height_gradient=tuple(height_gradient.tolist()),
        )

    def _compute_clear_radius_m(self, point: FloatArray, min_height_offset_m: float) -> float:
        """Return the level distance from `point` to the nearest image border, with the camera at its lowest."""
        lowest_height_m = point[2] + min_height_offset_m
        if not self._intrinsics.is_focal_known or lowest_height_m <= 0:
            return 0
        horizontal_norms = np.linalg.norm(self._frustum_normals[:, :2], axis=1)
        border_distances_m = self._frustum_normals @ point / np.maximum(horizontal_norms, 1e-9)
        return max(float(border_distances_m.min() * lowest_height_m / point[2]), 0)

    def _compute_area_m2(self, region: Region, rays: FloatArray, point: FloatArray) -> float | None:
        """Return the map area of `region`, of which `rays` are a sample, on the ground's slope at `point`."""
        focal_px = self._intrinsics.focal * max(self._size)
        baseline_m = max(math.sqrt(region.area_px) * math.hypot(*point) / focal_px / 2, MIN_SLOPE_BASELINE_M)
        drops_m = self.sample_drops_m(point[:2] + baseline_m * _DIRECTIONS[::2])
        normal = np.append(np.nan_to_num(drops_m[2:] - drops_m[:2]) / (2 * baseline_m), 1)
        approach_rates = rays @ normal
        if approach_rates.min() <= MIN_SLOPE:
            return None
        plane_distance_m = point @ normal
        stretches = (rays @ self.optical_axis / approach_rates) ** 3
        area_m2 = float(region.area_px * (plane_distance_m / focal_px) ** 2 * stretches.mean())
        if region.label == "hotspot":
            return area_m2
        return area_m2 * estimate_base_fraction(rays * plane_distance_m / approach_rates[:, None])

    def _unproject_perturbed(self, pixels: FloatArray) -> FloatArray:
        """Return the unit rays (16, N, 3) through `pixels` (N, 2) for all extremes of focal length and angles."""
        camera_rays = np.array(
            [self._intrinsics.unproject(pixels, *self._size, focal) for focal in self._intrinsics.focal_range]
        )
        return (_normalize(camera_rays)[:, None] @ self._perturbed_rotations.mT).reshape(-1, len(pixels), 3)


def _sample_pixels(region: Region) -> FloatArray:
    """Return the x and y (N, 2) of a regular sample of the region's pixels."""
    step = max(1, math.isqrt(region.area_px // SAMPLE_COUNT))
    indices = np.argwhere(region.pixels[::step, ::step]) * step
    if not len(indices):
        indices = np.argwhere(region.pixels)
    return (indices[:, ::-1] + region.box[:2]).astype(float)


def _normalize(vectors: FloatArray) -> FloatArray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
