"""Decodes the output of an instance model (Mask R-CNN) into regions.

The output is (instance count, `ROW_LENGTH`). A row holds the class index, the score, the box (x0, y0, x1, y1) as
fractions of the image's width and height, and the flattened mask probabilities within that box.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.detections import Region
from firenet_tf.inference.runtime import ModelRunner
from firenet_tf.inference.tiling import Tile, TileGrid
from firenet_tf.metadata import Thresholds
from firenet_tf.utils.typing import FloatArray, ImageArray

MASK_SIZE = 28
ROW_LENGTH = 6 + MASK_SIZE**2
EDGE_MARGIN = 0.02
"""A box within this fraction of the tile size from an interior edge counts as crossing it."""
_CLASS_COLUMN = 0
_SCORE_COLUMN = 1
_BOX_COLUMNS = slice(2, 6)
_MASK_COLUMNS = slice(6, None)


def decode_instances(
    instances: FloatArray, label: Label, thresholds: Thresholds, width: int, height: int
) -> Iterator[Region]:
    """Yield the `instances` of class `label` that reach `thresholds.report`, for an image of `width` × `height`."""
    has_label = instances[:, _CLASS_COLUMN].round() == LABELS.index(label)
    for instance in instances[has_label & (instances[:, _SCORE_COLUMN] >= thresholds.report)]:
        box_px = instance[_BOX_COLUMNS] * (width, height, width, height)
        left, top, right, bottom = box_px.round().astype(int).tolist()
        left = min(left, width - 1)
        top = min(top, height - 1)
        box_size = max(right - left, 1), max(bottom - top, 1)
        probabilities = cv2.resize(instance[_MASK_COLUMNS].reshape(MASK_SIZE, -1), box_size)
        score = thresholds.calibrate_score(float(instance[_SCORE_COLUMN]))
        yield Region.from_probability_map(probabilities, thresholds.outline, label, score, left, top)


def merge_tile_instances(regions: list[Region], image: ImageArray, runner: ModelRunner) -> None:
    """Run `runner` on the tiles of `image`, and append each instance that overlaps none of its class in `regions`."""
    grid = TileGrid(image, runner.metadata.input_px)
    for tile in grid.generate_tiles():
        instances = _drop_truncated_smoke(runner(tile.image), tile)
        tile_box = grid.get_image_box(tile)
        for label in LABELS:
            thresholds = runner.metadata.thresholds[label]
            for tile_region in decode_instances(instances, label, thresholds, tile_box.width, tile_box.height):
                x, y, width, height = tile_region.box
                region = replace(tile_region, box=(tile_box.x + x, tile_box.y + y, width, height))
                if not any(other.label == label and other.count_shared_pixels(region) for other in regions):
                    regions.append(region)


def _drop_truncated_smoke(instances: FloatArray, tile: Tile) -> FloatArray:
    """Drop the smoke `instances` that cross an interior edge of `tile`; the full-image pass decides on those."""
    left, top, right, bottom = instances[:, _BOX_COLUMNS].T
    edge_distances = np.column_stack([top, 1 - bottom, left, 1 - right])
    is_truncated = ((edge_distances < EDGE_MARGIN) & tile.interior_edges).any(axis=1)
    is_smoke = instances[:, _CLASS_COLUMN].round() == LABELS.index("smoke")
    return instances[~(is_smoke & is_truncated)]
