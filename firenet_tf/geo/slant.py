"""Estimates how much of a flame's projection on the ground is due to its height.

Seen at a depression angle θ, a flame of height h projects h / tan θ beyond its base. One image cannot measure h, so the
estimate uses a prior: burning ground is not systematically longer along the line of sight than across it.
"""

import math

import numpy as np

from firenet_tf.utils.typing import FloatArray

TYPICAL_FLAME_HEIGHT_M = 2
MAX_FLAME_HEIGHT_M = 15
MAX_ASPECT_RATIO = 2
"""The largest ratio of a flame's height to its width, and of its base's length to its width."""


def estimate_base_fraction(points: FloatArray) -> float:
    """Return the fraction of a projected flame's length that is its base.

    `points` (N, 3) are the flame's outline or a sample of it, on the ground, as north, east and down from the camera.
    """
    distances_m, width_m = _measure_extents_m(points)
    length_m = float(np.ptp(distances_m))
    if length_m <= width_m:
        return 1
    stretch = float(distances_m.mean()) / max(abs(float(points[:, 2].mean())), 1)
    typical_base_m = length_m - TYPICAL_FLAME_HEIGHT_M * stretch
    min_base_m = length_m - min(MAX_ASPECT_RATIO * width_m, MAX_FLAME_HEIGHT_M) * stretch
    base_m = min(typical_base_m, max(MAX_ASPECT_RATIO * width_m, min_base_m))
    return max(base_m, width_m) / length_m


def shrink_to_base(points: FloatArray) -> FloatArray:
    """Return the north and east (N, 2) of `points` (N, 3), compressed along the line of sight toward the camera."""
    distances_m, _ = _measure_extents_m(points)
    shifts_m = (1 - estimate_base_fraction(points)) * (distances_m - distances_m.min())
    return points[:, :2] - shifts_m[:, None] * _get_sight_direction(points)


def _measure_extents_m(points: FloatArray) -> tuple[FloatArray, float]:
    """Return each point's distance (N,) along the line of sight, and the extent across it."""
    north, east = _get_sight_direction(points)
    return points[:, :2] @ (north, east), float(np.ptp(points[:, :2] @ (-east, north)))


def _get_sight_direction(points: FloatArray) -> FloatArray:
    azimuth = math.atan2(points[:, 1].mean(), points[:, 0].mean())
    return np.array([math.cos(azimuth), math.sin(azimuth)])
