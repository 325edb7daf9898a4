"""Converts a mask of hot sensor pixels to a bounded, ranked list of regions in the displayed image."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.detections import Region
from firenet_tf.thermal.frame import ThermalFrame
from firenet_tf.utils.typing import BoolArray, FloatArray

_MAX_SEPARATE_REGIONS = 64
_GRID_SIZE = 8
MAX_REGIONS = _MAX_SEPARATE_REGIONS + _GRID_SIZE**2


def build_regions(
    frame: ThermalFrame, mask: BoolArray, scores: FloatArray, saturation_value: float
) -> tuple[Region, ...]:
    """Return the connected components of `mask` (H, W), hottest first. `scores` has a value for each true pixel.

    Past `MAX_REGIONS`, all but the hottest components are merged by grid cell, so that no pixel of `mask` is lost.
    """
    row_count, column_count = mask.shape
    indices = np.flatnonzero(mask)
    rows, columns = np.divmod(indices, column_count)
    values = frame.values[rows, columns]
    component_count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=8)
    region_ids = np.asarray(labels, np.int32).ravel()[indices] - 1
    if component_count - 1 > MAX_REGIONS:
        peaks = np.full(component_count - 1, values.min())
        np.maximum.at(peaks, region_ids, values)
        ranks = np.argsort(np.argsort(peaks, stable=True)[::-1])[region_ids]
        cells = rows * _GRID_SIZE // row_count * _GRID_SIZE + columns * _GRID_SIZE // column_count
        region_ids = np.where(ranks < _MAX_SEPARATE_REGIONS, ranks, _MAX_SEPARATE_REGIONS + cells)
    order = np.argsort(region_ids.astype(np.uint8), stable=True)
    groups = np.split(order, np.flatnonzero(np.diff(region_ids[order])) + 1)
    ranked = sorted(((float(values[group].max()), group) for group in groups), key=lambda entry: -entry[0])
    return tuple(
        Region(
            "hotspot",
            float(scores[group].max()),
            *_build_display_mask(frame, rows[group], columns[group]),
            max_temperature_c=peak if frame.unit == "celsius" else None,
            is_saturated=peak >= saturation_value,
        )
        for peak, group in ranked
    )


def _build_display_mask(
    frame: ThermalFrame, rows: NDArray[Any], columns: NDArray[Any]
) -> tuple[tuple[int, int, int, int], BoolArray]:
    """Return the box and the mask, in displayed pixels, of the sensor pixels at `rows` (ascending) and `columns`."""
    top = int(rows[0])
    left = int(columns.min())
    pixels = np.zeros((rows[-1] + 1 - top, columns.max() + 1 - left), bool)
    pixels[rows - top, columns - left] = True
    if frame.values.shape != (frame.height, frame.width):
        top, pixels = _scale_axis(pixels, 0, top, frame.values.shape[0], frame.height)
        left, pixels = _scale_axis(pixels, 1, left, frame.values.shape[1], frame.width)
    return (left, top, pixels.shape[1], pixels.shape[0]), pixels


def _scale_axis(pixels: BoolArray, axis: int, start: int, sensor_size: int, display_size: int) -> tuple[int, BoolArray]:
    """Return the displayed origin and pixels along `axis`. Every sensor pixel maps to at least one displayed pixel."""
    edges = np.arange(start, start + pixels.shape[axis] + 1) * display_size // sensor_size
    if display_size >= sensor_size:
        return int(edges[0]), pixels.repeat(np.diff(edges), axis)
    return int(edges[0]), np.logical_or.reduceat(pixels, np.unique(edges[:-1], return_index=True)[1], axis)
