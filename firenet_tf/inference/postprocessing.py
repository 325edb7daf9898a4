"""Extracts candidates from a low-resolution probability map. Only their boxes are upsampled to image resolution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.inference.runtime import QUANTIZATION_SCALE, quantize_threshold
from firenet_tf.utils.typing import ImageArray


class Box(NamedTuple):
    """An axis-aligned rectangle, in image pixels."""

    x: int
    y: int
    width: int
    height: int


class Component(NamedTuple):
    """A connected component of a uint8 probability map, with the margin of one map pixel that interpolation needs."""

    rows: slice
    columns: slice
    probability_map: ImageArray
    """The map at `rows` and `columns`, with every other component set to 0."""
    quantized_peak: int
    """The maximum of `probability_map`."""


def find_components(probability_map: ImageArray, mask_threshold: float, min_peak: float) -> Iterator[Component]:
    """Yield the 8-connected components of a uint8 `probability_map` (H, W).

    Args:
        probability_map: The probabilities of one class.
        mask_threshold: A pixel belongs to a component if its probability exceeds this.
        min_peak: A component is skipped unless its highest probability reaches this.
    """
    quantized_min_peak = min(min_peak * QUANTIZATION_SCALE, QUANTIZATION_SCALE - 1)
    quantized_threshold = quantize_threshold(mask_threshold)
    maximum = probability_map.max()
    if maximum < quantized_min_peak or maximum <= quantized_threshold:
        return
    mask = probability_map > quantized_threshold
    _, component_ids = cv2.connectedComponents(mask.view(np.uint8), connectivity=8)
    # Contours give the bounding boxes ten times as fast as `connectedComponentsWithStats` does.
    contours, hierarchy = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for contour, (*_, parent_index) in zip(contours, hierarchy[0], strict=True):
        if parent_index >= 0:  # A hole.
            continue
        x, y, width, height = cv2.boundingRect(contour)
        rows = slice(max(y - 1, 0), min(y + height + 1, mask.shape[0]))
        columns = slice(max(x - 1, 0), min(x + width + 1, mask.shape[1]))
        component_id = component_ids[contour[0, 0, 1], contour[0, 0, 0]]
        is_member = component_ids[rows, columns] == component_id
        component_map = probability_map[rows, columns] * (is_member | ~mask[rows, columns])
        quantized_peak = int(component_map.max())
        if quantized_peak >= quantized_min_peak:
            yield Component(rows, columns, component_map, quantized_peak)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A component of the first stage's probability map, which spans the full image."""

    label: Label
    component: Component
    map_size: tuple[int, int]
    """Width and height of the probability map."""
    image_size: tuple[int, int]
    """Width and height of the image."""
    tile_exposure: float = 0
    """ln(tile count) × (1 − the component's peak in the full-image pass). `Thresholds.tile_penalty` scales it."""

    @property
    def channel(self) -> int:
        """The index of `label` in a model's output."""
        return LABELS.index(self.label)

    @property
    def peak(self) -> float:
        """The component's highest probability."""
        return self.component.quantized_peak / QUANTIZATION_SCALE

    @cached_property
    def scale(self) -> tuple[float, float]:
        """Image pixels per map pixel, along x and y."""
        return self.image_size[0] / self.map_size[0], self.image_size[1] / self.map_size[1]

    @cached_property
    def box(self) -> Box:
        """The image pixels under the component and its margin."""
        rows, columns, _, _ = self.component
        scale_x, scale_y = self.scale
        left = math.floor(columns.start * scale_x)
        top = math.floor(rows.start * scale_y)
        right = min(math.ceil(columns.stop * scale_x), self.image_size[0])
        bottom = min(math.ceil(rows.stop * scale_y), self.image_size[1])
        return Box(left, top, right - left, bottom - top)

    def upsample_map(self) -> ImageArray:
        """Return the first stage's uint8 probability map at image resolution, (box.height, box.width)."""
        rows, columns, probability_map, _ = self.component
        scale_x, scale_y = self.scale
        map_height, map_width = probability_map.shape
        extent = columns.start * scale_x, rows.start * scale_y, map_width * scale_x, map_height * scale_y
        return warp_to_box(probability_map, extent, self.box)


def warp_to_box(probability_map: ImageArray, extent: tuple[float, float, float, float], box: Box) -> ImageArray:
    """Sample `probability_map` (H, W) bilinearly at each pixel of `box`, and return (box.height, box.width).

    `extent` is the x, y, width and height of the area that the map covers, in image pixels.
    """
    x, y, width, height = extent
    step_x = probability_map.shape[1] / width
    step_y = probability_map.shape[0] / height
    matrix = np.array([[step_x, 0, (box.x + 0.5 - x) * step_x - 0.5], [0, step_y, (box.y + 0.5 - y) * step_y - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    output_size = box.width, box.height
    return cv2.warpAffine(probability_map, matrix, output_size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
