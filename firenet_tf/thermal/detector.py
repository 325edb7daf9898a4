"""Finds hot spots by temperature and by local contrast."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.detections import Detections
from firenet_tf.errors import InputError
from firenet_tf.thermal.background import estimate_background
from firenet_tf.thermal.frame import ZERO_CELSIUS_K, ThermalFrame
from firenet_tf.thermal.regions import build_regions
from firenet_tf.utils.typing import BoolArray, FloatArray

DEFAULT_THRESHOLD_C = 80.0
"""Above the sun-heated roofs and machinery in the public samples, which reach 77 °C."""

# An ember smaller than a pixel reads far below its temperature. Unlike a roof, it is small and has cool surroundings.
_MIN_EMBER_C = 65.0
_MIN_EMBER_CONTRAST_K = 40.0
_MAX_EMBER_AREA_PX = 64

_NOMINAL_BACKGROUND_C = 20.0
_MIN_MOP_UP_CONTRAST_K = 5.0
_MIN_UNKNOWN_GAIN = 40.0  # Counts per kelvin of a 14-bit sensor in high-gain mode.
_NOMINAL_SPREAD_K = 20.0

_MIN_SATURATION_C = 120.0
_MIN_PLATEAU_AREA_PX = 3

_BACKGROUND_STRIDE = 6

_MIN_INTENSITY_CONTRAST = 48
_TEXTURE_FACTOR = 8
_MIN_PEAK_INTENSITY = 220  # White is 235 in limited-range video.
_MIN_CLIPPED_CONTRAST = 80
_MIN_INTENSITY_AREA_PX = 3


@dataclass(frozen=True)
class HotspotDetector:
    """Finds hot spots in a `ThermalFrame`. It has no mutable state, so threads can share one.

    `threshold_c` replaces the default rule: each pixel above it is a hot spot. In a frame without temperatures, a value
    under `DEFAULT_THRESHOLD_C` lowers the required contrast instead.
    """

    threshold_c: float | None = None

    def __post_init__(self) -> None:
        if self.threshold_c is not None and not -ZERO_CELSIUS_K < self.threshold_c < math.inf:
            raise InputError(f"the hot-spot threshold must be a temperature in °C, not {self.threshold_c}")

    def detect(self, frame: ThermalFrame) -> Detections:
        """Return the hot spots of `frame`, hottest first. For an intensity frame they are only candidates."""
        if frame.unit == "intensity":
            mask, contrast = self._segment_intensity(frame.values)
            saturation_value = math.inf  # Automatic gain maps the hottest pixel to white at any temperature.
        else:
            is_calibrated = frame.unit == "celsius"
            temperatures_c = frame.values.astype(np.float32, copy=False) if is_calibrated else _scale_counts(frame)
            saturation_value = _find_saturation_value(frame, float(temperatures_c.max()))
            mask, contrast = self._segment_temperatures(frame, temperatures_c, saturation_value)
        scores = 0.99 - 0.49 * np.exp(-np.maximum(contrast, 0) / 80)
        return Detections(
            frame.width,
            frame.height,
            build_regions(frame, mask, scores, saturation_value) if scores.size else (),
            modality="thermal",
            max_temperature_c=float(frame.values.max()) if frame.unit == "celsius" else None,
        )

    def _segment_temperatures(
        self, frame: ThermalFrame, temperatures_c: FloatArray, saturation_value: float
    ) -> tuple[BoolArray, FloatArray]:
        """Return the mask of hot pixels, and the local contrast in kelvin of each of them."""
        if self.threshold_c is None and temperatures_c.max() <= _MIN_EMBER_C:
            return np.zeros(temperatures_c.shape, bool), np.zeros(0)
        contrast_k = temperatures_c - estimate_background(temperatures_c, _BACKGROUND_STRIDE)
        if self.threshold_c is not None and frame.unit == "celsius":
            # A saturated pixel may be above any threshold.
            mask = (temperatures_c > self.threshold_c) | (temperatures_c >= saturation_value)
        else:
            mask = (temperatures_c > DEFAULT_THRESHOLD_C) | _find_embers(temperatures_c, contrast_k)
            if self.threshold_c is not None and self.threshold_c < DEFAULT_THRESHOLD_C:
                mask |= contrast_k > max(self.threshold_c - _NOMINAL_BACKGROUND_C, _MIN_MOP_UP_CONTRAST_K)
        return mask, contrast_k[mask]

    def _segment_intensity(self, intensity: NDArray[Any]) -> tuple[BoolArray, FloatArray]:
        """Return the mask of candidate pixels, and the local contrast in 8-bit levels of each of them.

        Automatic gain makes the hottest pixel white in any scene, so brightness alone is no evidence. A fire either
        compresses the rest of the scene, or is clipped to a solid patch at the top of the scale.
        """
        intensity = intensity.astype(np.uint8, copy=False)
        background = estimate_background(intensity)
        contrast = cv2.subtract(intensity, background)
        scale = 1.0
        if self.threshold_c is not None:
            scale = float(np.interp(self.threshold_c, [_NOMINAL_BACKGROUND_C, DEFAULT_THRESHOLD_C], [0.3, 1]))
        texture = np.percentile(cv2.absdiff(intensity[::4, ::4], background[::4, ::4]), 95)
        is_outlier = contrast > int(max(_MIN_INTENSITY_CONTRAST, _TEXTURE_FACTOR * texture) * scale)
        is_bright = intensity >= _MIN_PEAK_INTENSITY
        seeds = is_outlier | _find_clipped_cores(intensity, contrast)
        mask = _select_components(is_outlier | is_bright, seeds, _MIN_INTENSITY_AREA_PX, seeds.size)
        return mask, contrast[mask].astype(np.float32)


def _find_clipped_cores(intensity: NDArray[Any], contrast: NDArray[Any]) -> BoolArray:
    """Return seed pixels in the solid patches at the top of the scale that stand out from the scene."""
    eroded = cv2.erode(intensity, np.ones((2, 2), np.uint8))
    peak = int(eroded.max())
    median, upper = np.percentile(intensity[::4, ::4], [50, 99]).tolist()
    if upper < peak - _MIN_CLIPPED_CONTRAST:  # Hardly anything else is bright, so 2×2 pixels are enough.
        is_core = eroded >= max(peak - 30, _MIN_PEAK_INTENSITY)
    else:
        is_core = cv2.erode(intensity, np.ones((3, 3), np.uint8)) >= max(peak - 5, _MIN_PEAK_INTENSITY)
    # A fire has a steep edge, and the warmest part of the terrain does not.
    kernel_size = 2 * max(len(intensity) // 64, 3) + 1
    lowest_neighbor = cv2.erode(intensity, np.ones((kernel_size, kernel_size), np.uint8))
    is_core &= cv2.subtract(intensity, lowest_neighbor) >= _MIN_CLIPPED_CONTRAST
    # The scene's median stands in for the background inside a fire that fills the background's window.
    return is_core if median < peak - _MIN_CLIPPED_CONTRAST else is_core & (contrast >= _MIN_CLIPPED_CONTRAST)


def _scale_counts(frame: ThermalFrame) -> FloatArray:
    """Return the temperatures in °C that the counts would have if the scene's median were at 20 °C.

    Counts are proportional to radiance. Only differences are meaningful, so these values are never reported.
    """
    lower, median, upper = np.percentile(frame.values[::8, ::8], [10, 50, 75]).tolist()
    gain = frame.counts_per_kelvin or max(_MIN_UNKNOWN_GAIN, (upper - lower) / _NOMINAL_SPREAD_K)
    background_k = _NOMINAL_BACKGROUND_C + ZERO_CELSIUS_K
    radiance = (frame.values.astype(np.float32) - median) * (4 / (gain * background_k)) + 1
    return np.sqrt(np.sqrt(np.maximum(radiance, 0))) * background_k - ZERO_CELSIUS_K


def _find_embers(temperatures_c: FloatArray, contrast_k: FloatArray) -> BoolArray:
    is_warm = temperatures_c > _MIN_EMBER_C
    return _select_components(is_warm, is_warm & (contrast_k >= _MIN_EMBER_CONTRAST_K), 1, _MAX_EMBER_AREA_PX)


def _select_components(mask: BoolArray, seeds: BoolArray, min_area_px: int, max_area_px: int) -> BoolArray:
    """Return the connected components of `mask` that contain a pixel of `seeds` and have an area within the limits."""
    if not seeds.any():
        return seeds
    component_count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=8)
    component_ids = np.asarray(labels[mask], np.intp)
    areas_px = np.bincount(component_ids, minlength=component_count)
    has_seed = np.bincount(component_ids[seeds[mask]], minlength=component_count) > 0
    selected = np.zeros_like(mask)
    selected[mask] = (has_seed & (areas_px >= min_area_px) & (areas_px <= max_area_px))[component_ids]
    return selected


def _find_saturation_value(frame: ThermalFrame, max_temperature_c: float) -> float:
    """Return the value from which a pixel is saturated: the stated limit, or a plateau at the frame's maximum."""
    limit = math.inf if frame.saturation_value is None else frame.saturation_value
    if max_temperature_c >= _MIN_SATURATION_C:
        peak = frame.values.max()
        if np.count_nonzero(frame.values == peak) >= _MIN_PLATEAU_AREA_PX:
            limit = min(limit, float(peak))
    return 0.99 * limit  # Flat-field correction spreads the clipped values slightly.
