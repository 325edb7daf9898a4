"""The ground that one image shows well enough for a small flame to be detected."""

import math
from typing import Any

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import MAX_RANGE_M, intersect_plane
from firenet_tf.mapping.geometry import EMPTY, repair_polygons, trace_mask
from firenet_tf.utils.typing import BoolArray, FloatArray

MIN_GRAZING_ANGLE_DEG = 6
"""The smallest angle of the line of sight to the ground. Below it, vegetation and small ridges hide a flame."""
POINTS_PER_SIDE = 6
AZIMUTH_COUNT = 48
DISTANCE_COUNT = 96
SIMPLIFY_RATIO = 0.004
"""The tolerance of the outline, as a fraction of the square root of its area."""


def sample_image_border(width: int, height: int) -> FloatArray:
    """Return the x and y (4 * `POINTS_PER_SIDE`, 2) of points on the image's border, clockwise from the top left."""
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5
    fractions = np.arange(POINTS_PER_SIDE)[:, None] / POINTS_PER_SIDE
    return (corners[:, None] + (np.roll(corners, -1, axis=0) - corners)[:, None] * fractions).reshape(-1, 2)


def compute_footprint(
    geolocator: Geolocator, border_rays: FloatArray, border_points: FloatArray, max_depth_m: float
) -> BaseGeometry:
    """Return the examined ground, with x north and y east in meters from the camera.

    `border_rays` (N, 3) pass through the image's border, and meet the ground at `border_points` (N, 3), or NaN.
    Beyond `max_depth_m` along the optical axis, the resolution is too coarse.
    """
    max_distance_m = min(max_depth_m / (border_rays @ geolocator.optical_axis).min(), MAX_RANGE_M)
    directions = _compute_directions(border_rays, geolocator.optical_axis)
    drops_m = np.append(border_points[:, 2], geolocator.sample_drops_m(np.zeros((1, 2))))
    if np.isnan(drops_m).all():
        return EMPTY
    # A ray that leaves the terrain's data meets a level plane instead. One above the horizon still bounds the azimuths.
    points = np.where(
        np.isnan(border_points), intersect_plane(border_rays, float(np.nanmedian(drops_m))), border_points
    )
    distances_m = np.fmin(np.linalg.norm(points[:, :2], axis=1), max_distance_m)
    outline = repair_polygons(Polygon(directions * distances_m[:, None]))
    if not outline.area or distances_m.min() >= max_distance_m:
        return EMPTY
    footprint = outline.difference(_compute_unseen_ground(geolocator, outline, distances_m.max(), max_depth_m))
    return footprint.simplify(SIMPLIFY_RATIO * math.sqrt(footprint.area))


def _compute_directions(border_rays: FloatArray, optical_axis: FloatArray) -> FloatArray:
    """Return the horizontal unit vectors (N, 2) of `border_rays` (N, 3).

    A camera that points up spans more azimuths in the sky than on the ground, so those are clipped to the ground's.
    """
    directions = border_rays[:, :2] @ np.array([1, 1j])
    azimuths = np.angle(directions)
    is_descending = border_rays[:, 2] > 0
    if optical_axis[2] < 0 and is_descending.any():
        heading = complex(*optical_axis[:2])
        offsets = np.angle(directions / heading)
        azimuths = np.angle(heading) + offsets.clip(offsets[is_descending].min(), offsets[is_descending].max())
    return np.column_stack([np.cos(azimuths), np.sin(azimuths)])


def _compute_unseen_ground(
    geolocator: Geolocator, outline: BaseGeometry, max_distance_m: float, max_depth_m: float
) -> BaseGeometry:
    """Return the ground around `outline` that is hidden, too far or at a grazing angle: a viewshed on a polar grid."""
    first_azimuth, azimuth_span = _get_azimuth_range(outline)
    azimuth_step = azimuth_span / (AZIMUTH_COUNT - 1)
    distance_step_m = max_distance_m / (DISTANCE_COUNT - 1)

    def convert_to_offsets_m(cells: FloatArray) -> Any:
        azimuths = first_azimuth + cells[..., 1:] * azimuth_step
        return (cells[..., :1] + 0.5) * distance_step_m * np.concatenate([np.cos(azimuths), np.sin(azimuths)], -1)

    offsets_m = convert_to_offsets_m(np.dstack(np.meshgrid(np.arange(DISTANCE_COUNT), np.arange(AZIMUTH_COUNT))))
    drops_m = geolocator.sample_drops_m(offsets_m)
    depths_m = np.dstack([offsets_m, drops_m]) @ geolocator.optical_axis
    is_seen = _find_visible_cells(drops_m, distance_step_m) & (depths_m <= max_depth_m)
    if is_seen.all():
        return EMPTY
    is_seen[:, :-1] &= is_seen[:, 1:]  # The true edge lies between two samples; assume the nearer one.
    unseen_cells = shapely.segmentize(trace_mask(~is_seen).simplify(0.5), 2)
    return repair_polygons(shapely.transform(unseen_cells, convert_to_offsets_m))


def _get_azimuth_range(outline: BaseGeometry) -> tuple[float, float]:
    """Return the first azimuth of `outline` and its span, in radians."""
    if shapely.intersects_xy(outline.convex_hull, 0, 0):
        return 0, 2 * math.pi
    vertices = shapely.get_coordinates(outline) @ np.array([1, 1j])
    center = vertices.mean()
    azimuths = np.angle(vertices / center)
    return float(np.angle(center) + azimuths.min()), float(np.ptp(azimuths))


def _find_visible_cells(drops_m: FloatArray, step_m: float) -> BoolArray:
    """`drops_m` (A, D) is the camera's height above the ground, every `step_m` along each azimuth, or NaN."""
    depressions = np.arctan2(drops_m, (np.arange(drops_m.shape[1]) + 0.5) * step_m)
    is_unobstructed = depressions <= np.fmin.accumulate(depressions, axis=1)
    grazing_angles = depressions - np.arctan(np.gradient(drops_m, step_m, axis=1))
    return is_unobstructed & (grazing_angles >= math.radians(MIN_GRAZING_ANGLE_DEG))
