"""Web Mercator tiles. World coordinates run from 0 to 1, east and south; x may exceed that at the antimeridian."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from firenet_tf.utils.typing import FloatArray

TILE_PX = 256
MAX_TILE_COUNT = 200
"""About 13 megapixels, or 3 MB of JPEG."""
MAX_ZOOM = 22
MAX_LATITUDE = 85.05
BACKGROUND_COLOR = (233, 236, 228)
JPEG_QUALITY = 75


class Tile(NamedTuple):
    zoom: int
    x: int
    y: int

    def compute_bounds(self) -> list[float]:
        """Return the west, south, east and north edges in degrees."""
        size = 2**self.zoom
        west, east = (360 * x / size - 180 for x in (self.x, self.x + 1))
        north, south = (math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * y / size)))) for y in (self.y, self.y + 1))
        return [west, south, east, north]


def project_to_world(lon_lat: FloatArray) -> FloatArray:
    """Convert longitudes and latitudes (..., 2) to world coordinates, unwrapped around the first longitude."""
    reference = lon_lat.flat[0]
    lons = reference + (lon_lat[..., 0] - reference + 180) % 360 - 180
    lats = np.radians(lon_lat[..., 1].clip(-MAX_LATITUDE, MAX_LATITUDE))
    return np.stack([(lons + 180) / 360, (1 - np.arcsinh(np.tan(lats)) / np.pi) / 2], axis=-1)


def select_tiles(boxes: FloatArray, max_zoom: int) -> list[Tile]:
    """Return the tiles under `boxes` at the highest zoom, up to `max_zoom`, that needs at most `MAX_TILE_COUNT`.

    `boxes` (N, 4) holds the minimum x and y and the maximum x and y, in world coordinates. Only the tiles that a box
    touches count, so a corridor or two distant sites keep their resolution.
    """
    selected: set[Tile] = set()
    for zoom in range(max_zoom + 1):
        tiles: set[Tile] = set()
        for left, top, right, bottom in np.unique(np.floor(boxes * 2**zoom).astype(int), axis=0).tolist():
            tiles.update(Tile(zoom, x, y) for x, y in product(range(left, right + 1), range(top, bottom + 1)))
        if len(tiles) > MAX_TILE_COUNT:
            break
        selected = tiles
    return sorted(selected)
