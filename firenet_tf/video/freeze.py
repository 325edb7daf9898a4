"""Detects video that repeats one image, even through lossy re-encoding and under an on-screen clock."""

import math
from collections import deque
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.utils.typing import ImageArray

FREEZE_DURATION_S = 3.0
SAMPLE_INTERVAL_S = 0.095
SAMPLE_SIZE = (480, 272)
CELL_PX = 8
MIN_REPEAT_COUNT = 2
MIN_REPEAT_FRACTION = 0.25
"""The fraction of recent samples that must repeat. Rate control keeps refining a frozen image in the others."""
MAX_REPEAT_PIXEL_FRACTION = 0.002
MIN_REFRESH_BAND_FRACTION = 0.2
MAX_REFRESH_RESIDUE_FRACTION = 0.02
"""Intra refresh changes many pixels in one band of columns, and almost none in most of the others."""
MOTION_PIXEL_DELTA = 40
MOTION_CELL_DELTA = 14
MOTION_SHIFT_PX = 0.1
OVERLAY_DELTA = 64
OVERLAY_MARGIN_CELLS = 7
"""On-screen text is expected within this many rows of cells from the top or bottom edge."""
MIN_FLAME_CR = 155
_GRID_SIZE = (SAMPLE_SIZE[0] // CELL_PX, SAMPLE_SIZE[1] // CELL_PX)
_PLANAR_FORMATS = {
    f"yuv{variant}{subsampling}p{suffix}"
    for subsampling in (420, 422, 444)
    for variant, suffix in (("", ""), ("j", ""), ("", "10le"))
}


class _Sample(NamedTuple):
    time_s: float
    luma: ImageArray
    red_chroma: ImageArray


class FreezeDetector:
    """Video is frozen when nothing has moved for `FREEZE_DURATION_S` and its frames repeat without sensor noise.

    Motion is measured against the start of the still period, so that slow drift accumulates.
    """

    def __init__(self) -> None:
        self._reference: _Sample | None = None
        self._previous: _Sample | None = None
        self._repeats: deque[tuple[float, bool]] = deque()
        self._overlay_cells = np.zeros(_GRID_SIZE[::-1], np.uint8)
        self._has_new_key_frame = False
        self._is_frozen = False

    def check_frame(self, decoded: Any, time_s: float) -> bool:
        """Return whether the video is frozen at this PyAV frame. Call it for every intact frame, in order."""
        self._has_new_key_frame |= bool(decoded.key_frame)
        if self._previous and time_s - self._previous.time_s < SAMPLE_INTERVAL_S:
            return self._is_frozen
        sample = _sample_frame(decoded, time_s)
        if self._reference and self._previous and self._check_stillness(sample, self._previous, self._reference):
            repeat_count = sum(is_repeat for _, is_repeat in self._repeats)
            is_repeating = repeat_count >= max(MIN_REPEAT_COUNT, MIN_REPEAT_FRACTION * len(self._repeats))
            self._is_frozen = is_repeating and time_s - self._reference.time_s >= FREEZE_DURATION_S
        else:
            self._reference = sample
            self._repeats.clear()
            self._overlay_cells[:] = 0
            self._is_frozen = False
        self._previous = sample
        self._has_new_key_frame = False
        return self._is_frozen

    def _check_stillness(self, sample: _Sample, previous: _Sample, reference: _Sample) -> bool:
        """Return whether `sample` shows no motion. If so, record whether it repeats `previous`."""
        luma_delta = cv2.absdiff(sample.luma, previous.luma)
        delta = cv2.max(luma_delta, cv2.absdiff(sample.red_chroma, previous.red_chroma))
        scene_cells = self._update_overlay(luma_delta)
        scene_mask = cv2.resize(scene_cells, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        if _compute_cell_delta(sample, reference)[scene_cells > 0].max() > MOTION_CELL_DELTA:
            return False
        # A key frame requantizes every pixel, so only a larger change is motion there.
        is_changed = delta > MOTION_PIXEL_DELTA * (2 if self._has_new_key_frame else 1)
        is_scene = (scene_mask > 0) | (np.minimum(sample.red_chroma, previous.red_chroma) > MIN_FLAME_CR)
        if np.count_nonzero(is_changed & is_scene) > 1:
            return False
        if _estimate_shift_px(sample.luma, reference.luma, scene_mask) > MOTION_SHIFT_PX:
            return False
        is_repeat = _is_repeat((luma_delta > 0) & (scene_mask > 0))
        if is_repeat or not self._has_new_key_frame:
            self._repeats.append((sample.time_s, is_repeat))
        while len(self._repeats) > MIN_REPEAT_COUNT and self._repeats[0][0] < sample.time_s - FREEZE_DURATION_S:
            self._repeats.popleft()
        return True

    def _update_overlay(self, luma_delta: NDArray[Any]) -> NDArray[Any]:
        """Mark abrupt changes near the top and bottom edges as text. Return 1 for every other cell."""
        is_text = (luma_delta > OVERLAY_DELTA).view(np.uint8) * np.uint8(255)
        text_cells = _average_cells(is_text)
        text_cells[OVERLAY_MARGIN_CELLS:-OVERLAY_MARGIN_CELLS] = 0
        self._overlay_cells |= cv2.dilate(text_cells, np.ones((5, 7), np.uint8)) > 0
        return 1 - self._overlay_cells


def _sample_frame(decoded: Any, time_s: float) -> _Sample:
    """Subsample without averaging, which would remove the sensor noise."""
    if decoded.format.name not in _PLANAR_FORMATS:
        decoded = decoded.reformat(*SAMPLE_SIZE, "yuv444p", interpolation="POINT")
    is_10_bit = decoded.format.name.endswith("10le")
    planes = []
    for plane in decoded.planes[0], decoded.planes[2]:
        rows: NDArray[Any] = np.frombuffer(plane, np.uint16 if is_10_bit else np.uint8).reshape(plane.height, -1)
        pixels: NDArray[Any] = cv2.resize(rows[:, : plane.width], SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        planes.append(np.asarray(pixels >> 2 if is_10_bit else pixels, np.uint8))
    return _Sample(time_s, *planes)


def _average_cells(plane: NDArray[Any]) -> NDArray[Any]:
    return cv2.resize(plane, _GRID_SIZE, interpolation=cv2.INTER_AREA)


def _compute_cell_delta(sample: _Sample, reference: _Sample) -> NDArray[Any]:
    """Compare the means of cells, in which quantization noise cancels."""
    luma_delta = cv2.absdiff(_average_cells(sample.luma), _average_cells(reference.luma))
    return cv2.max(luma_delta, cv2.absdiff(_average_cells(sample.red_chroma), _average_cells(reference.red_chroma)))


def _estimate_shift_px(luma: ImageArray, reference: ImageArray, mask: NDArray[Any]) -> float:
    """Estimate a subpixel translation by one Lucas-Kanade step, at half resolution."""
    current, initial = (cv2.pyrDown(plane).astype(np.float32) for plane in (luma, reference))
    mean = (current + initial) / 2
    weights = mask[::2, ::2]
    shifts = []
    for x_order, y_order in (1, 0), (0, 1):
        gradient = cv2.Sobel(mean, cv2.CV_32F, x_order, y_order, scale=1 / 8) * weights
        # The regularization keeps a featureless image from giving an arbitrary shift.
        energy = np.square(gradient).sum() + gradient.size
        shifts.append(2 * float((gradient * (current - initial)).sum() / energy))
    return math.hypot(*shifts)


def _is_repeat(is_changed: NDArray[np.bool_]) -> bool:
    if np.count_nonzero(is_changed) <= MAX_REPEAT_PIXEL_FRACTION * is_changed.size:
        return True
    column_fractions = is_changed.mean(axis=0)
    has_refresh_band = column_fractions.max() > MIN_REFRESH_BAND_FRACTION
    return bool(has_refresh_band and np.quantile(column_fractions, 0.6) < MAX_REFRESH_RESIDUE_FRACTION)
