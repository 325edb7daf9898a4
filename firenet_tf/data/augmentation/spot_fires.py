"""Synthetic spot fires as a drone sees them: a few pixels of flame, on burned ground, occluded or under smoke.

Distractors of the same size and color are composited in the same way, so that an orange dot alone is not a fire.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from firenet_tf.data.augmentation.color import compute_mean_color
from firenet_tf.data.augmentation.compositing import alpha_blend, sample_window
from firenet_tf.data.augmentation.copy_paste import MAX_PATCH_PX, ObjectPatch
from firenet_tf.data.augmentation.distributions import sample_log_uniform
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE, Sample, downsample_mask
from firenet_tf.data.augmentation.synthetic_smoke import draw_plume
from firenet_tf.data.noise import generate_fractal_noise
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import FloatArray, ImageArray

FLAME_SIZE_RANGE_PX = (8, 44)
"""The longer side of a patch, including its margin."""
DISTRACTOR_SIZE_RANGE_PX = (11, 60)
"""Below this minimum, a roof is indistinguishable from a flame."""
MAX_OBJECT_COUNT = 6
DISTRACTOR_PROBABILITY = 0.35
FLAME_BURN_SCAR_PROBABILITY = 0.45
DISTRACTOR_BURN_SCAR_PROBABILITY = 0.15
OCCLUSION_PROBABILITY = 0.35
PLUME_PROBABILITY = 0.3
MIN_RED_BLUE_CONTRAST = 35
"""A flame is ignored in the target unless its red minus blue exceeds that of its window by this much."""


def add_spot_fires(
    sample: Sample, flames: Sequence[ObjectPatch], distractors: Sequence[ObjectPatch], rng: np.random.Generator
) -> None:
    """Composite up to `MAX_OBJECT_COUNT` small objects into `sample` in place, and add the flames to its target.

    `flames` must not be empty. Generated roofs supplement `distractors`, which may be empty.
    """
    for _ in range(rng.integers(1, MAX_OBJECT_COUNT + 1)):
        is_distractor = rng.random() < DISTRACTOR_PROBABILITY
        size_range_px = DISTRACTOR_SIZE_RANGE_PX if is_distractor else FLAME_SIZE_RANGE_PX
        size_px = min(sample_log_uniform(*size_range_px, rng), len(sample.image) / 4)
        window_size = round(3 * size_px / OUTPUT_STRIDE)
        window = sample_window(sample, window_size, window_size, rng)
        if not _is_usable_background(window):
            continue
        patch = _sample_distractor(distractors, rng) if is_distractor else _sample_flame(flames, rng)
        foreground, alpha = _warp_patch(patch, size_px, len(window.image), rng)
        if rng.random() < (DISTRACTOR_BURN_SCAR_PROBABILITY if is_distractor else FLAME_BURN_SCAR_PROBABILITY):
            _add_burn_scar(window.image, alpha, size_px, rng)
        if rng.random() < OCCLUSION_PROBABILITY:
            noise = generate_fractal_noise(len(alpha), len(alpha), size_px / 3, rng)
            alpha *= np.clip(1.5 + 1.5 * noise, 0, 1)
        if not is_distractor and rng.random() < PLUME_PROBABILITY:
            draw_plume(window, rng)
        alpha_blend(window.image, foreground, alpha * np.float32(rng.uniform(0.65, 1)))
        if not is_distractor:
            _update_fire_target(window, (alpha > 0.45) * np.uint8(255))


def _is_usable_background(window: Sample) -> bool:
    """Return whether `window` has no fire, and is neither flame-colored nor overexposed."""
    color = compute_mean_color(window.image)
    is_overexposed = min(color.red, color.blue) > 225
    return not (window.get_target("fire").max() > 0 or color.red_minus_blue > 70 or is_overexposed)


def _update_fire_target(window: Sample, flame_mask: ImageArray) -> None:
    """Add the uint8 `flame_mask` (H, W) to the target of `window`, or ignore its pixels if its contrast is low."""
    coverage = downsample_mask(flame_mask)
    target = window.get_target("fire")
    flame_color = compute_mean_color(window.image, flame_mask)
    window_color = compute_mean_color(window.image)
    if flame_color.red_minus_blue < max(window_color.red_minus_blue, 0) + MIN_RED_BLUE_CONTRAST:
        target[coverage > 0] = IGNORE_VALUE
    else:
        # Normalize, so that a flame that straddles target pixels still reaches the mask threshold in one of them.
        coverage = np.minimum(coverage * 1.15 / coverage.max(initial=0.4), 1)
        np.copyto(target, coverage, where=(target >= 0) | (coverage > 0.5))


def _sample_flame(flames: Sequence[ObjectPatch], rng: np.random.Generator) -> ObjectPatch:
    """Return one of `flames`, shifted toward red or yellow and desaturated, as by daylight or another sensor."""
    flame = flames[int(rng.integers(len(flames)))]
    white_fraction = rng.triangular(0, 0, 0.35)
    channel_gains = np.diag([rng.uniform(0.9, 1.15), rng.uniform(0.7, 1.1), 1])
    color_matrix = np.column_stack([channel_gains * (1 - white_fraction), [240 * white_fraction] * 3])
    return flame._replace(image=cv2.transform(flame.image, color_matrix))


def _sample_distractor(distractors: Sequence[ObjectPatch], rng: np.random.Generator) -> ObjectPatch:
    if distractors and rng.random() < 0.5:
        return distractors[int(rng.integers(len(distractors)))]
    return _generate_roof(rng)


def _generate_roof(rng: np.random.Generator) -> ObjectPatch:
    """Return a rotated, half-shaded rectangle of a flat color from red to yellow, like a roof, car or tent."""
    shape = (MAX_PATCH_PX, MAX_PATCH_PX)
    hsv = rng.integers((-4, 110, 130), (27, 250, 255)) % (180, 256, 256)
    image = cv2.cvtColor(np.full((*shape, 3), hsv, np.uint8), cv2.COLOR_HSV2RGB)
    image[MAX_PATCH_PX // 2 :] = image[0, 0] * rng.uniform(0.65, 1)
    margin = int(rng.integers(14, 34))
    alpha = np.zeros(shape, np.uint8)
    alpha[margin:-margin, 14:-14] = 255
    rotation = cv2.getRotationMatrix2D((MAX_PATCH_PX / 2, MAX_PATCH_PX / 2), rng.uniform(0, 360), 1)
    image = cv2.warpAffine(image, rotation, shape, borderMode=cv2.BORDER_REPLICATE)
    return ObjectPatch("fire", image, cv2.warpAffine(alpha, rotation, shape, borderMode=cv2.BORDER_REPLICATE))


def _warp_patch(
    patch: ObjectPatch, size_px: float, window_px: int, rng: np.random.Generator
) -> tuple[ImageArray, FloatArray]:
    """Scale `patch` to `size_px`, rotate it, and move it to the lower center of a square, the base of a plume.

    Returns the image (`window_px`, `window_px`, 3) and its alpha, from 0 to 1.
    """
    patch = patch.resize(size_px)
    center = np.array(patch.alpha.shape[::-1]) / 2
    transform = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(-35, 35), 1)
    transform[:, 2] += window_px * np.array([0.5, 0.72]) - center + rng.uniform(-2, 2, 2)
    output_size = (window_px, window_px)
    image = cv2.warpAffine(patch.image, transform, output_size, borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpAffine(patch.alpha, transform, output_size).astype(np.float32) / 255
    return image, alpha


def _add_burn_scar(image: ImageArray, object_alpha: FloatArray, size_px: float, rng: np.random.Generator) -> None:
    """Darken the square `image` in place, irregularly, within about `size_px` of the object."""
    kernel_size = round(size_px)
    proximity = cv2.blur(object_alpha, (kernel_size, kernel_size))
    noise = generate_fractal_noise(len(image), len(image), size_px / 3, rng)
    scar_alpha = proximity / (proximity.max() + 1e-6) * (1.8 + 0.5 * noise) - 0.2
    scar_color = np.full(3, rng.uniform(15, 90), np.float32)
    alpha_blend(image, scar_color, np.clip(scar_alpha, 0, 0.9))
