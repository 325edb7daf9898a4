"""Copy-Paste augmentation (Ghiasi et al., 2021): extract flames and plumes from images, and paste them in others."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from firenet_tf.classes import Label
from firenet_tf.data.augmentation.color import MeanColor, compute_mean_color
from firenet_tf.data.augmentation.compositing import alpha_blend, sample_window, update_target
from firenet_tf.data.augmentation.distributions import sample_log_uniform
from firenet_tf.data.augmentation.geometric import Sample
from firenet_tf.data.dataset import Example
from firenet_tf.imaging.resize import resize_image
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import BoolArray, ImageArray

MAX_PATCH_PX = 96
"""The longer side of an extracted patch."""
MIN_OBJECT_PX = 20
"""The minimum width and height of an object in its source image."""
MAX_PATCH_COUNT = 300
"""Per class, and for distractors."""
FEATHER_SIGMA_FRACTIONS: dict[Label, float] = {"fire": 0.015, "smoke": 0.045}
"""The sigma of the blur on a patch's alpha, as a fraction of `MAX_PATCH_PX`."""

PASTE_SIZE_RANGES_PX: dict[Label, tuple[int, int]] = {"fire": (10, 72), "smoke": (24, 150)}
OPACITY_RANGES: dict[Label, tuple[float, float]] = {"fire": (0.8, 1.0), "smoke": (0.4, 0.95)}
DISTRACTOR_PROBABILITY = 0.25
MAX_PASTE_COUNT = 3
MIN_PASTE_CONTRAST = 40
"""A patch is not pasted unless a channel's mean differs this much from the background's, since it would not show."""


class ObjectPatch(NamedTuple):
    """An object of class `label`, as a uint8 `image` (H, W, 3) and a uint8 `alpha` (H, W)."""

    label: Label
    image: ImageArray
    alpha: ImageArray

    def resize(self, size_px: float) -> ObjectPatch:
        """Return an extracted patch scaled so that its longer side is `size_px`."""
        height, width = (max(2, round(length * size_px / MAX_PATCH_PX)) for length in self.alpha.shape)
        return ObjectPatch(self.label, resize_image(self.image, width, height), resize_image(self.alpha, width, height))


def extract_patches(examples: Sequence[Example], label: Label) -> list[ObjectPatch]:
    """Return at most one patch from each of the first `examples` that have a mask for `label`."""
    decoded = (example.read() for example in examples if example.annotation_types.get(label) == "mask")
    return _collect_patches(extract_patch(image, masks[label], label) for image, masks in decoded)


def extract_distractors(examples: Sequence[Example]) -> list[ObjectPatch]:
    """Return flame-colored patches of the negative `examples`: low suns, glints, red roofs and autumn trees."""
    images = (example.read()[0] for example in examples if example.has_negative_label())
    return _collect_patches(map(_extract_distractor, images))


def extract_patch(
    image: ImageArray, mask: BoolArray, label: Label, min_size_px: int = MIN_OBJECT_PX, min_red: int = 180
) -> ObjectPatch | None:
    """Return the largest usable one of the three largest connected components of `mask`, or None.

    A usable component does not touch the border, and has the typical color of its class.

    Args:
        image: uint8 RGB, (H, W, 3).
        mask: The pixels of class `label`, (H, W).
        label: The class of the patch.
        min_size_px: The minimum width and height of the component.
        min_red: The mean red value, from 0 to 255, that a flame must exceed.
    """
    _, component_ids, stats, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(mask).view(np.uint8))
    for component_id in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:3]:
        x, y, width, height, _ = stats[component_id].tolist()
        border_distance_px = min(x, y, mask.shape[1] - x - width, mask.shape[0] - y - height)
        if min(width, height) < min_size_px or border_distance_px < 2:
            continue
        margin = max(width, height) // 8
        window = np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
        alpha = (component_ids[window] == component_id) * np.uint8(255)
        if _has_typical_color(compute_mean_color(image[window], alpha), label, min_red):
            return _build_patch(label, image[window], alpha)
    return None


def apply_copy_paste(sample: Sample, patches: Sequence[ObjectPatch], rng: np.random.Generator) -> None:
    """Paste up to `MAX_PASTE_COUNT` random `patches` into `sample` in place, and add them to its target."""
    for _ in range(rng.integers(1, MAX_PASTE_COUNT + 1)):
        _paste_patch(sample, patches[int(rng.integers(len(patches)))], rng)


def _extract_distractor(image: ImageArray) -> ObjectPatch | None:
    is_flame_colored = cv2.subtract(image[..., 0], image[..., 2]) > 85
    return extract_patch(image, is_flame_colored, "fire", min_size_px=7, min_red=140)


def _collect_patches(candidates: Iterable[ObjectPatch | None]) -> list[ObjectPatch]:
    """Return the first `MAX_PATCH_COUNT` patches. Each candidate decodes an image, so their count is limited too."""
    limited_candidates = islice(candidates, 4 * MAX_PATCH_COUNT)
    return list(islice(filter(None, limited_candidates), MAX_PATCH_COUNT))


def _has_typical_color(color: MeanColor, label: Label, min_red: int) -> bool:
    if label == "smoke":
        # Out of context, dark or tinted smoke is indistinguishable from a shadow.
        return min(color) > 110 and max(color) - min(color) < 45
    return color.red > min_red and color.red_minus_blue > 60


def _build_patch(label: Label, image: ImageArray, alpha: ImageArray) -> ObjectPatch:
    """Scale `image` and `alpha` to `MAX_PATCH_PX`, and feather `alpha`."""
    height, width = (max(4, length * MAX_PATCH_PX // max(alpha.shape)) for length in alpha.shape)
    sigma_px = FEATHER_SIGMA_FRACTIONS[label] * MAX_PATCH_PX
    alpha = cv2.GaussianBlur(resize_image(alpha, width, height), (0, 0), sigma_px, borderType=cv2.BORDER_CONSTANT)
    return ObjectPatch(label, resize_image(image, width, height).copy(), alpha)


def _paste_patch(sample: Sample, patch: ObjectPatch, rng: np.random.Generator) -> None:
    """Paste `patch` at a random size and position, unless it would overlap an object or have low contrast."""
    size_px = min(sample_log_uniform(*PASTE_SIZE_RANGES_PX[patch.label], rng), len(sample.image) / 2)
    rows, columns = (max(2, round(length * size_px / MAX_PATCH_PX / OUTPUT_STRIDE)) for length in patch.alpha.shape)
    window = sample_window(sample, rows, columns, rng)
    if window.target.max() > 0:
        return
    foreground = resize_image(patch.image, columns * OUTPUT_STRIDE, rows * OUTPUT_STRIDE)
    alpha = resize_image(patch.alpha, columns * OUTPUT_STRIDE, rows * OUTPUT_STRIDE)
    if rng.random() < 0.5:
        foreground = foreground[:, ::-1]
        alpha = alpha[:, ::-1]
    opacity = alpha * np.float32(rng.uniform(*OPACITY_RANGES[patch.label]) / 255)
    if rng.random() < DISTRACTOR_PROBABILITY:
        # A blue flame or rotated background has the same blending artifacts, so the model cannot use them as a cue.
        foreground = foreground[..., ::-1] if patch.label == "fire" else window.image[::-1, ::-1]
    elif np.abs(foreground.mean((0, 1)) - window.image.mean((0, 1))).max() < MIN_PASTE_CONTRAST:
        return
    else:
        update_target(window, patch.label, alpha)
    alpha_blend(window.image, foreground, opacity)
