"""Draws a thermal frame in one palette, whatever the camera's setting was."""

import cv2
import numpy as np

from firenet_tf.imaging.resize import resize_image
from firenet_tf.thermal.colormaps import COLOR_STOPS, build_colormap
from firenet_tf.thermal.frame import ThermalFrame
from firenet_tf.utils.typing import ImageArray

_PALETTE = "inferno"
_MAX_SCALE_SPAN_K = 120.0
_MIN_SCALE_SPAN_K = 10.0

SCALE_COLORS = tuple(f"#{stop}" for stop in COLOR_STOPS[_PALETTE].split())
"""Evenly spaced colors, from the cold end of `get_scale_range` to the hot end."""


def get_scale_range(frame: ThermalFrame) -> tuple[float, float] | None:
    """Return the temperatures in °C at the ends of the linear color scale, or None if `frame` has no temperatures.

    Values outside the range have the color of its nearest end.
    """
    if frame.unit != "celsius":
        return None
    lower_c, upper_c = _compute_value_range(frame)
    # An unlimited span would leave the terrain around a fire black.
    span_k = np.clip(upper_c - lower_c, _MIN_SCALE_SPAN_K, _MAX_SCALE_SPAN_K)
    return float(np.floor(lower_c)), float(np.ceil(lower_c + span_k))


def render_thermal(frame: ThermalFrame, size: tuple[int, int] | None = None) -> ImageArray:
    """Return `frame` as uint8 RGB at `size` (width, height), by default its displayed size."""
    lower, upper = (0, 255) if frame.unit == "intensity" else get_scale_range(frame) or _compute_value_range(frame)
    scaled = (frame.values.astype(np.float32) - lower) * (255 / max(upper - lower, 1))
    intensity = resize_image(scaled.clip(0, 255).round().astype(np.uint8), *(size or (frame.width, frame.height)))
    return cv2.applyColorMap(intensity, build_colormap(_PALETTE)[:, None])


def _compute_value_range(frame: ThermalFrame) -> tuple[float, float]:
    return float(np.percentile(frame.values[::4, ::4], 1)), float(frame.values.max())
