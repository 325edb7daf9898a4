"""Splits a large image into overlapping tiles, which keep the small objects that downscaling the full image loses."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.postprocessing import Box
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import ImageArray

TILE_DOWNSCALE = 2
"""The approximate number of image pixels per model input pixel in a tile, along each axis."""
TILE_OVERLAP = 1 / 8
"""The fraction of a tile's size that it shares with its neighbor."""
MAX_OVERHANG = 0.35
"""The fraction of the tile stride by which an image may exceed the grid before another tile is added."""


def count_tiles(length_px: int, input_px: int) -> int:
    """Return the number of tiles along an image axis of `length_px`, for a model input of size `input_px`."""
    length_in_tiles = length_px / (TILE_DOWNSCALE * input_px)
    return max(1, math.ceil((length_in_tiles - TILE_OVERLAP) / (1 - TILE_OVERLAP) - MAX_OVERHANG))


class Tile(NamedTuple):
    """One model input of a `TileGrid`."""

    image: ImageArray
    """uint8 (input_px, input_px, 3)."""
    top: int
    left: int
    """Like `top`: the tile's offset in the grid's probability map, in map pixels."""
    interior_edges: tuple[bool, bool, bool, bool]
    """Whether the top, bottom, left and right edges border another tile."""


class TileGrid:
    """The tiles of `image` (H, W, 3) for a model input of size `input_px`.

    The tiles' probability maps are aligned to one map of `map_height` × `map_width` that covers the image.
    """

    def __init__(self, image: ImageArray, input_px: int) -> None:
        self._image = image
        self._input_px = input_px
        self._row_count = count_tiles(image.shape[0], input_px)
        self._column_count = count_tiles(image.shape[1], input_px)
        # In map pixels:
        self._tile_size = math.ceil(input_px / OUTPUT_STRIDE)
        self._stride = round(self._tile_size * (1 - TILE_OVERLAP))
        self.map_height = self._tile_size + (self._row_count - 1) * self._stride
        self.map_width = self._tile_size + (self._column_count - 1) * self._stride

    def generate_tiles(self) -> Iterator[Tile]:
        """Yield the tiles in row-major order. An image that fits in one tile has none."""
        if self._row_count == self._column_count == 1:
            return
        resized = resize_image(self._image, self._to_input_px(self.map_width), self._to_input_px(self.map_height))
        for row, column in product(range(self._row_count), range(self._column_count)):
            top = row * self._stride
            left = column * self._stride
            y = self._to_input_px(top)
            x = self._to_input_px(left)
            interior_edges = row > 0, row < self._row_count - 1, column > 0, column < self._column_count - 1
            yield Tile(resized[y : y + self._input_px, x : x + self._input_px], top, left, interior_edges)

    def get_image_box(self, tile: Tile) -> Box:
        """Return the box of `tile` in the original image."""
        height, width = self._image.shape[:2]
        return Box(
            x=tile.left * width // self.map_width,
            y=tile.top * height // self.map_height,
            width=self._tile_size * width // self.map_width,
            height=self._tile_size * height // self.map_height,
        )

    def _to_input_px(self, length_map_px: int) -> int:
        return length_map_px * self._input_px // self._tile_size
