"""A disk cache of downscaled images, so that sampling a training crop never decodes a 20-megapixel photo.

The detector processes a large image both in full and in tiles, so the cache holds both kinds of view.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np

from firenet_tf.classes import Label
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import encode_jpeg, read_image_header
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.tiling import TILE_DOWNSCALE, count_tiles
from firenet_tf.utils.console import create_progress_bar
from firenet_tf.utils.parallel import get_default_thread_count, map_parallel
from firenet_tf.utils.typing import BoolArray, ImageArray

TILES_PER_IMAGE = 4
"""Half are the tiles with the largest mask area, and the rest are random."""
CACHE_SCALE = 1.25
"""The side of a cached view, as a multiple of the model's input size."""
MAX_UNCACHED_PX = 640
"""An image with no more pixels than a square of this side is fast enough to decode."""
JPEG_QUALITY = 94
_FILE_IDS = count()

type _Window = tuple[slice, slice]
"""Rows and columns of the full-size image."""


class CachedViews(NamedTuple):
    """The downscaled versions of one example."""

    full_image: Example
    tiles: Sequence[Example] = ()


def cache_resized_examples(
    examples: Sequence[Example], input_px: int, with_tiles: bool, with_instances: bool
) -> list[CachedViews]:
    """Return the views of each of `examples`. A small image is its own view. The files last until the process exits.

    Args:
        examples: The examples to cache.
        input_px: The model's input size.
        with_tiles: Whether to cache tiles too.
        with_instances: Whether to cache instance IDs too.
    """
    views_by_key = _get_cache(input_px, with_tiles, with_instances)
    uncached = [example for example in examples if _get_cache_key(example) not in views_by_key]
    directory = Path(_get_temporary_directory().name)

    def cache_example(example: Example) -> CachedViews | None:
        return _cache_example(example, input_px, directory, with_tiles, with_instances)

    with create_progress_bar() as progress:
        results = map_parallel(cache_example, uncached, get_default_thread_count())
        for example, views in progress.track(results, len(uncached), description="resizing images"):
            if isinstance(views, InputError):
                raise views
            if views:
                views_by_key[_get_cache_key(example)] = views
    return [views_by_key.get(_get_cache_key(example), CachedViews(example)) for example in examples]


@cache
def _get_temporary_directory() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="firenet-copies-")


@cache
def _get_cache(input_px: int, with_tiles: bool, with_instances: bool) -> dict[Hashable, CachedViews]:
    """Return the process-wide dictionary for this combination of arguments."""
    return {}


def _get_cache_key(example: Example) -> Hashable:
    return example.image, example.read_masks, *example.annotation_types.items()


def _cache_example(
    example: Example, input_px: int, directory: Path, with_tiles: bool, with_instances: bool
) -> CachedViews | None:
    """Write the views of `example` to `directory`. Return None if its image is too small to need them."""
    (width, height), _ = read_image_header(example.image)
    view_px = round(CACHE_SCALE * input_px)
    if width * height <= max(view_px, MAX_UNCACHED_PX) ** 2:
        return None
    is_tiled = max(count_tiles(height, input_px), count_tiles(width, input_px)) > 1
    # An image-level positive label does not say which tiles are positive.
    with_tiles = with_tiles and is_tiled and not example.has_image_level_positive
    min_decoded_px = max(view_px, min(width, height) // TILE_DOWNSCALE) if with_tiles else view_px
    image, masks = example.read(min_decoded_px)
    instance_ids = example.read_instances() if with_instances else {}

    def write_view(window: _Window) -> Example:
        path = directory / f"{next(_FILE_IDS)}.jpg"
        # The image may have been decoded at a reduced size. The masks have the full size.
        decoded_window = tuple(
            slice(span.start * len(image) // height, math.ceil(span.stop * len(image) / height)) for span in window
        )
        path.write_bytes(encode_jpeg(resize_image(image[decoded_window], view_px, view_px), JPEG_QUALITY))
        _write_masks(path, masks, window, view_px)
        _write_instance_ids(path, instance_ids, window, view_px)
        return replace(
            example,
            image=path,
            read_masks=partial(_read_masks, path, tuple(masks), view_px),
            read_instances=partial(_read_instance_ids, path, tuple(instance_ids)),
            read_boxes=dict,
        )

    tile_windows = _select_tiles(masks, height, width, input_px) if with_tiles else []
    full_window = (slice(0, height), slice(0, width))
    return CachedViews(write_view(full_window), [write_view(window) for window in tile_windows])


def _select_tiles(masks: Masks, height: int, width: int, input_px: int) -> list[_Window]:
    """Return up to `TILES_PER_IMAGE` windows of the detector's tile grid."""

    def estimate_mask_area(window: _Window) -> int:
        return sum(int(np.count_nonzero(mask[window][::4, ::4])) for mask in masks.values())

    windows = list(product(_compute_tile_spans(height, input_px), _compute_tile_spans(width, input_px)))
    seed = sum(map(estimate_mask_area, windows))  # Varies between images, and is reproducible between runs.
    shuffled = [windows[index] for index in np.random.default_rng(seed).permutation(len(windows))]
    selected = sorted(shuffled, key=estimate_mask_area, reverse=True)[: TILES_PER_IMAGE // 2]
    remaining = [window for window in shuffled if window not in selected]
    return (selected + remaining)[:TILES_PER_IMAGE]


def _compute_tile_spans(length_px: int, input_px: int) -> list[slice]:
    tile_count = count_tiles(length_px, input_px)
    tile_px = min(TILE_DOWNSCALE * input_px, length_px) if tile_count > 1 else length_px
    starts = np.linspace(0, length_px - tile_px, tile_count).astype(int).tolist()
    return [slice(start, start + tile_px) for start in starts]


def _resize_mask(mask: BoolArray, size_px: int) -> BoolArray:
    if mask.strides[0] < mask.strides[1]:  # pycocotools returns column-major masks, which are slow to resize.
        return _resize_mask(np.ascontiguousarray(mask.T), size_px).T
    return resize_image(mask * np.uint8(255), size_px, size_px) > 127


def _write_masks(image_path: Path, masks: Masks, window: _Window, size_px: int) -> None:
    """Store a bit plane for each class, followed by one for the ignore mask if there is one."""
    planes = [_resize_mask(mask[window], size_px) for mask in (*masks.values(), masks.ignore_mask) if mask is not None]
    image_path.with_suffix(".bits").write_bytes(np.packbits(np.array(planes, bool)).tobytes())


def _read_masks(image_path: Path, labels: Sequence[Label], size_px: int) -> Masks:
    bits = np.unpackbits(np.fromfile(image_path.with_suffix(".bits"), np.uint8)).view(bool)
    plane_count = len(bits) // size_px**2
    planes = bits[: plane_count * size_px**2].reshape(plane_count, size_px, size_px)
    masks = Masks(zip(labels, planes, strict=False))
    masks.ignore_mask = planes[-1] if plane_count > len(labels) else None
    return masks


def _write_instance_ids(
    image_path: Path, instance_ids: Mapping[Label, ImageArray], window: _Window, size_px: int
) -> None:
    for label, id_map in instance_ids.items():
        resized = cv2.resize(id_map[window], (size_px, size_px), interpolation=cv2.INTER_NEAREST)
        np.save(image_path.with_suffix(f".{label}.npy"), resized)


def _read_instance_ids(image_path: Path, labels: Sequence[Label]) -> dict[Label, ImageArray]:
    return {label: np.load(image_path.with_suffix(f".{label}.npy")) for label in labels}
