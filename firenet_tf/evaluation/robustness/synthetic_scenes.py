"""Generated scenes with known ground truth: annotated flames and plumes, composited onto negative images."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, product

import cv2
import numpy as np

from firenet_tf.data.augmentation.compositing import alpha_blend
from firenet_tf.data.augmentation.copy_paste import ObjectPatch
from firenet_tf.data.dataset import Box, Example, Masks
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.robustness.corruptions import resize_to_working_size
from firenet_tf.imaging.io import read_image
from firenet_tf.imaging.resize import resize_image, resize_to_fit
from firenet_tf.utils.typing import BoolArray, ImageArray

FULL_WIDTH_PX = 5280
FULL_HEIGHT_PX = 3956
DISTANT_FIRE_SIZE_PX = 80
SMALL_FLAME_SIZE_PX = 40
SMALL_FLAME_OPACITY = 0.9
FLAME_GRID_SIZE = 3
ALPHA_THRESHOLD = 127
"""A pixel whose uint8 alpha is higher belongs to the object's mask."""

type Window = tuple[slice, slice]
type SceneRenderer = Callable[[], tuple[ImageArray, Masks]]


def select_backgrounds(examples: Sequence[Example]) -> list[Example]:
    """Return the negative `examples` whose group name contains "aerial", or all negatives if there are none."""
    aerial_examples = [example for example in examples if "aerial" in example.group.lower()]
    aerial_negatives = list(filter(Example.has_negative_label, aerial_examples))
    return aerial_negatives or list(filter(Example.has_negative_label, examples))


def load_background(example: Example) -> ImageArray:
    """Return the image of `example` at the working size of the corruptions."""
    return resize_to_working_size(read_image(example.image))


def composite_patch(
    image: ImageArray, patch: ObjectPatch, size_px: float, opacity: float, x: float, y: float
) -> tuple[Window, BoolArray]:
    """Blend `patch` into `image` (H, W, 3) in place. Return the window that it covers, and its mask in that window.

    `size_px` is the longer side of the patch's mask. `opacity`, `x` and `y` are from 0 to 1, where `x` = 0 puts the
    patch at the left edge and `x` = 1 at the right edge.
    """
    _, _, mask_width, mask_height = cv2.boundingRect((patch.alpha > ALPHA_THRESHOLD).view(np.uint8))
    patch_size_px = size_px * max(patch.alpha.shape) / max(mask_width, mask_height, 1)
    _, foreground, alpha = patch.resize(min(patch_size_px, *image.shape[:2]))
    window = _compute_window(image, alpha, x, y)
    alpha_blend(image[window], foreground, alpha * np.float32(opacity / 255))
    return window, alpha > ALPHA_THRESHOLD


def add_small_flames(image: ImageArray, flame_patches: Sequence[ObjectPatch], seed: int) -> tuple[Box, ...]:
    """Paste random `flame_patches` onto `image` (H, W, 3) in place, and return their normalized boxes.

    Each cell of a grid gets one flame, so that few flames share a tile.
    """
    rng = np.random.default_rng(seed)
    height, width = image.shape[:2]
    boxes = []
    for grid_cell in product(range(FLAME_GRID_SIZE), repeat=2):
        patch = flame_patches[int(rng.integers(len(flame_patches)))]
        x, y = (grid_cell + rng.random(2)) / FLAME_GRID_SIZE
        (rows, columns), mask = composite_patch(image, patch, SMALL_FLAME_SIZE_PX, SMALL_FLAME_OPACITY, x, y)
        left, top, box_width, box_height = cv2.boundingRect(mask.view(np.uint8))
        left += columns.start
        top += rows.start
        boxes.append((left / width, top / height, (left + box_width) / width, (top + box_height) / height))
    return tuple(boxes)


def reflect_pad_to_full_size(image: ImageArray) -> ImageArray:
    """Upscale `image` by 2 and reflect-pad it to a 20-megapixel photo, so that every tile has real texture."""
    height, width = image.shape[:2]
    upscaled_image = resize_image(image, 2 * width, 2 * height)[:FULL_HEIGHT_PX, :FULL_WIDTH_PX]
    bottom_padding = FULL_HEIGHT_PX - upscaled_image.shape[0]
    right_padding = FULL_WIDTH_PX - upscaled_image.shape[1]
    return cv2.copyMakeBorder(upscaled_image, 0, bottom_padding, 0, right_padding, cv2.BORDER_REFLECT)


def generate_distant_fires(examples: Sequence[Example], max_count: int) -> Iterator[tuple[Example, SceneRenderer]]:
    """Yield up to `max_count` of the `examples` with a nonempty fire mask, each with a function that renders its scene.

    The scene is a negative image with the entire fire image downscaled into it. Unlike a composited flame, the fire
    keeps its surrounding ground, glow and smoke.
    """
    fire_examples = [
        example
        for example in examples
        if example.annotation_types.get("fire") == "mask" and example.read_masks()["fire"].any()
    ]
    backgrounds = cycle(select_backgrounds(examples))
    for seed, (background, example) in enumerate(zip(backgrounds, subsample(fire_examples, max_count), strict=False)):
        yield example, partial(_render_distant_fire, background, example, seed)


def _render_distant_fire(background: Example, fire_example: Example, seed: int) -> tuple[ImageArray, Masks]:
    image = load_background(background)
    fire_image, fire_masks = fire_example.read()
    inset = resize_to_fit(fire_image, min(DISTANT_FIRE_SIZE_PX, *image.shape[:2]))
    inset_height, inset_width = inset.shape[:2]
    x, y = np.random.default_rng(seed).random(2)
    window = _compute_window(image, inset, x, y)
    image[window] = inset
    masks = Masks()
    for label, fire_mask in fire_masks.items():
        masks[label] = np.zeros(image.shape[:2], bool)
        masks[label][window] = resize_image(fire_mask * np.uint8(255), inset_width, inset_height) > ALPHA_THRESHOLD
    return image, masks


def _compute_window(image: ImageArray, inset: ImageArray, x: float, y: float) -> Window:
    """Return the slices of `image` that `inset` covers at the relative position `x`, `y`, each from 0 to 1."""
    height, width = inset.shape[:2]
    top = int(y * (image.shape[0] - height))
    left = int(x * (image.shape[1] - width))
    return np.s_[top : top + height, left : left + width]
