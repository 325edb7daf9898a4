"""Finds black bars, and the text and crosshair of an on-screen display (OSD), in a video frame."""

import cv2
import numpy as np

from firenet_tf.utils.typing import BoolArray, ImageArray

_MAX_BAR_LEVEL = 18  # Black in limited-range video is 16.
_MIN_BAR_FRACTION = 0.85  # Text may lie over a bar.
_MIN_STROKE_LEVEL = 120
_MIN_STROKE_CONTRAST = 40
_MIN_GLYPH_HEIGHT_PX = 6
_MIN_GLYPH_COUNT = 3
_MAX_GLYPH_FILL = 0.7
_MIN_ARM_LENGTH_PX = 5


def find_content_window(rgb: ImageArray) -> tuple[slice, slice]:
    """Return the rows and columns of `rgb` (H, W, 3) between symmetric black bars."""
    height, width = rgb.shape[:2]
    return (
        _find_content_interval(rgb[:, :: max(width // 48, 1)]),
        _find_content_interval(rgb[:: max(height // 48, 1)].swapaxes(0, 1)),
    )


def _find_content_interval(lines: ImageArray) -> slice:
    levels = np.maximum(np.maximum(lines[..., 0], lines[..., 1]), lines[..., 2])
    bar_level = min(int(np.median(levels[0])), _MAX_BAR_LEVEL - 2) + 2
    is_black = levels <= bar_level
    # A line with text on it is still part of a bar if the opposite line is black.
    is_bar = (is_black | is_black[::-1]).mean(axis=1) >= _MIN_BAR_FRACTION
    is_bar &= np.minimum(is_black.mean(axis=1), is_black[::-1].mean(axis=1)) >= 0.3
    size = int(is_bar.argmin())
    length = len(lines)
    if not 0 < size < 0.4 * length:
        return slice(0, length)
    # Compression bleeds color up to a macroblock into the bar. A dark scene has no step at all.
    edge_levels = np.median([levels[size : size + 20], levels[::-1][size : size + 20]], axis=2).min(axis=0)
    if edge_levels.max() <= bar_level + 3:
        return slice(0, length)
    size += int(np.argmax(edge_levels > (edge_levels.max() + bar_level) / 2)) + 2
    return slice(size, length - size) if 2 * size < length else slice(0, length)


def find_osd_mask(channel: ImageArray) -> BoolArray:
    """Return the pixels of `channel` (H, W) under light text or a central crosshair, with their outlines."""
    kernel_size = 2 * max(len(channel) // 200, 3) + 1
    ridges = cv2.morphologyEx(channel, cv2.MORPH_TOPHAT, np.ones((kernel_size, kernel_size), np.uint8))
    # Half of the local peak separates glyphs that blur joins.
    is_core = ridges > cv2.dilate(ridges, np.ones((5, 5), np.uint8)) // 2
    strokes = is_core & (ridges >= _MIN_STROKE_CONTRAST) & (channel >= _MIN_STROKE_LEVEL)
    mask = np.zeros(channel.shape, np.uint8)
    if strokes.any():
        _mark_text(strokes, mask)
        _mark_crosshair(strokes, mask)
    return cv2.dilate(mask, np.ones((kernel_size, kernel_size), np.uint8)).view(bool)


def _mark_text(strokes: BoolArray, mask: ImageArray) -> None:
    """Text is a row of hollow glyphs on one baseline. Hot spots are solid, and a fire line is ragged."""
    contours, _ = cv2.findContours(strokes.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = np.array([cv2.boundingRect(contour) for contour in contours])
    boxes = boxes[(boxes[:, 3] >= _MIN_GLYPH_HEIGHT_PX) & (boxes[:, 3] <= len(strokes) / 10)]
    is_hollow = [strokes[y : y + h, x : x + w].mean() <= _MAX_GLYPH_FILL and w <= 4 * h for x, y, w, h in boxes]
    left, top, width, height = boxes[np.array(is_hollow, bool)].T
    right = left + width
    bottom = top + height
    for index, size in enumerate(height):
        is_aligned = (np.abs(bottom - bottom[index]) <= 1) & (np.abs(height - size) <= 0.35 * size)
        is_neighbor = is_aligned & (left <= right[index] + 2 * size) & (right >= left[index] - 2 * size)
        if is_neighbor.sum() >= _MIN_GLYPH_COUNT and (is_neighbor & (np.abs(height - size) <= 1)).sum() > 1:
            # The margins take in punctuation, descenders and solid glyphs.
            window = (
                slice(max(top[is_neighbor].min() - size // 3, 0), bottom[index] + size // 2),
                slice(max(left[is_neighbor].min() - 2 * size, 0), right[is_neighbor].max() + 2 * size),
            )
            mask[window] |= strokes[window]


def _mark_crosshair(strokes: BoolArray, mask: ImageArray) -> None:
    """A crosshair has four symmetric arms on the center lines."""
    height, width = strokes.shape
    radius = min(height, width) // 8
    window = slice(height // 2 - radius, height // 2 + radius + 1), slice(width // 2 - radius, width // 2 + radius + 1)
    offsets = np.abs(np.arange(-radius, radius + 1))
    is_on_axis = offsets <= max(height // 240, 2)
    center = strokes[window]
    for arms in (center[is_on_axis], center.T[is_on_axis]):
        profile = arms.any(axis=0) & ~is_on_axis
        if np.count_nonzero(profile & profile[::-1]) < 2 * _MIN_ARM_LENGTH_PX:
            return
    mask[window] |= center & (is_on_axis | is_on_axis[:, None])
