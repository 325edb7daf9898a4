"""Lays a flight's own images on the ground, by the corners of their footprints. Nothing is matched or blended."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.errors import InputError
from firenet_tf.flight.writers.report.tiles import (
    BACKGROUND_COLOR,
    JPEG_QUALITY,
    MAX_ZOOM,
    TILE_PX,
    Tile,
    project_to_world,
    select_tiles,
)
from firenet_tf.imaging.io import encode_jpeg, read_image
from firenet_tf.imaging.resize import resize_to_fit
from firenet_tf.utils.parallel import get_default_thread_count, map_parallel
from firenet_tf.utils.typing import FloatArray, ImageArray
from firenet_tf.video.frame import Frame
from firenet_tf.video.reader import open_container

MAX_PHOTO_COUNT = 400
VIDEO_FRAME_COST = 10
"""The cost of decoding a video frame, relative to a photo: seeking decodes from the previous key frame."""
MAX_IMAGE_PX = 1200
"""The size of a typical footprint in the mosaic is at most this."""
MAX_SPAN_RATIO = 6
"""An image whose footprint is this many times the median is too oblique to use."""
SELECTION_GRID_SIZE = 24
"""Images are selected on a grid with this many cells across a typical footprint."""
MIN_NEW_FRACTION = 0.3

type Footprint = Mapping[str, Any]


def render_mosaic(directory: Path, footprints: Sequence[Footprint]) -> dict[Tile, bytes]:
    """Return JPEG tiles from the properties `footprints`. Thermal images are used only if there is no other."""
    usable = [footprint for footprint in footprints if footprint["corners"] and footprint["path"]]
    usable = [footprint for footprint in usable if footprint["modality"] != "thermal"] or usable
    if not usable:
        return {}
    corners = project_to_world(np.array([footprint["corners"] for footprint in usable], float))
    spans = np.ptp(corners, axis=1).max(axis=1)
    median_span = float(np.median(spans))
    indices = np.flatnonzero(spans <= MAX_SPAN_RATIO * median_span)
    corners = corners[indices]
    max_zoom = min(MAX_ZOOM, math.floor(math.log2(MAX_IMAGE_PX / TILE_PX / max(median_span, 1e-12))))
    tiles = select_tiles(np.hstack([corners.min(axis=1), corners.max(axis=1)]), max(max_zoom, 0))
    canvas = _Canvas(tiles)
    corners_px = corners * TILE_PX * 2 ** tiles[0].zoom
    costs = [1 if usable[index]["frame"] is None else VIDEO_FRAME_COST for index in indices]

    def read_resized_image(index: int) -> ImageArray | None:
        size_px = math.ceil(np.ptp(corners_px[index], axis=0).max()) + 1
        rgb = _read_footprint_image(directory, usable[indices[index]], size_px)
        return None if rgb is None else resize_to_fit(rgb, size_px)

    for index, rgb in map_parallel(read_resized_image, _select_images(corners_px, costs), get_default_thread_count()):
        if isinstance(rgb, np.ndarray):
            canvas.draw_image(rgb, corners_px[index])
    return canvas.encode_tiles()


def _select_images(corners_px: FloatArray, costs: Sequence[int]) -> list[int]:
    """Return indices into `corners_px` (N, 4, 2) that cover the ground, with `costs` up to `MAX_PHOTO_COUNT`.

    Each pass takes the images with a smaller fraction of new ground, so the budget goes first to those that add most.
    """
    cell_px = max(float(np.median(np.ptp(corners_px, axis=1).max(axis=1))) / SELECTION_GRID_SIZE, 1)
    cells_by_image = [_list_cells(quadrilateral / cell_px) for quadrilateral in corners_px]
    covered: set[int] = set()
    selected = []
    budget = MAX_PHOTO_COUNT
    for min_fraction in 0.9, 0.6, MIN_NEW_FRACTION, 0.05:
        for index, cell_ids in enumerate(cells_by_image):
            if costs[index] > budget:
                continue
            cells = set(cell_ids.tolist())
            if len(cells - covered) > min_fraction * len(cells):
                covered |= cells
                selected.append(index)
                budget -= costs[index]
    return selected


def _list_cells(quadrilateral: FloatArray) -> NDArray[np.int64]:
    """Return the ids of the unit cells within `quadrilateral` (4, 2)."""
    origin = np.floor(quadrilateral.min(axis=0)).astype(np.int64)
    points = (quadrilateral - origin).astype(np.int32)
    mask = np.zeros(points.max(axis=0)[::-1] + 1, np.uint8)
    rows, columns = np.nonzero(cv2.fillConvexPoly(mask, points, (1,)))
    return ((rows + origin[1]) << 32) + columns + origin[0]


def _read_footprint_image(directory: Path, footprint: Footprint, size_px: int) -> ImageArray | None:
    """Read the source, or else its overlay. Return None if neither can be read, which leaves a hole in the mosaic."""
    if footprint["frame"] is not None:
        return _read_video_frame(Path(footprint["path"]), footprint["time_s"])
    for path in filter(None, [footprint["path"], footprint["overlay"]]):
        with suppress(InputError):
            return read_image(directory / path, at_least_px=size_px // 2)
    return None


def _read_video_frame(path: Path, time_s: float) -> ImageArray | None:
    import av

    with suppress(InputError, av.FFmpegError), open_container(path) as container:
        stream = container.streams.best("video")
        target_pts = (stream.start_time or 0) + int((time_s - 1e-3) / stream.time_base)
        container.seek(max(target_pts, 0), stream=stream)
        for decoded in container.decode(stream):
            if decoded.pts is not None and decoded.pts >= target_pts:
                return Frame(0, time_s, decoded).to_rgb()
    return None


class _Canvas:
    """Each pixel comes from the image that has it nearest to its center, relative to the footprint's size."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        self._pixels = {tile: np.full((TILE_PX, TILE_PX, 3), BACKGROUND_COLOR, np.uint8) for tile in tiles}
        self._weights = {tile: np.zeros((TILE_PX, TILE_PX), np.float32) for tile in tiles}

    def draw_image(self, rgb: ImageArray, corners_px: FloatArray) -> None:
        """`corners_px` (4, 2) are those of `rgb`, clockwise from the top left, in pixels of the whole world."""
        height, width = rgb.shape[:2]
        image_corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5
        row_weights, column_weights = (np.hanning(length + 2)[1:-1].astype(np.float32) for length in (height, width))
        weight = np.outer(row_weights, column_weights) / np.float32(np.ptp(corners_px, axis=0).max() ** 2)
        low = corners_px.min(axis=0) // TILE_PX
        high = corners_px.max(axis=0) // TILE_PX
        size = (TILE_PX, TILE_PX)
        for tile, best_weight in self._weights.items():
            if not (low[0] <= tile.x <= high[0] and low[1] <= tile.y <= high[1]):
                continue
            tile_corners = corners_px - TILE_PX * np.array([tile.x, tile.y]) - 0.5
            homography = cv2.getPerspectiveTransform(image_corners, tile_corners.astype(np.float32))
            tile_weight = cv2.warpPerspective(weight, homography, size, flags=cv2.INTER_NEAREST)
            warped = cv2.warpPerspective(rgb, homography, size, borderMode=cv2.BORDER_REPLICATE)
            cv2.copyTo(warped, (tile_weight > best_weight).view(np.uint8), self._pixels[tile])
            np.maximum(best_weight, tile_weight, out=best_weight)

    def encode_tiles(self) -> dict[Tile, bytes]:
        return {tile: encode_jpeg(rgb, JPEG_QUALITY) for tile, rgb in self._pixels.items() if self._weights[tile].any()}
