"""Season shifts that make hard negatives: autumn foliage has the color of flames, and snow has that of smoke."""

import cv2
import numpy as np

from firenet_tf.data.augmentation.compositing import alpha_blend
from firenet_tf.data.augmentation.distributions import sample_log_uniform
from firenet_tf.data.augmentation.geometric import Sample
from firenet_tf.data.noise import generate_fractal_noise
from firenet_tf.utils.typing import ImageArray

SNOW_PROBABILITY = 0.3


def apply_season_shift(sample: Sample, rng: np.random.Generator) -> None:
    """Add autumn colors or snow to `sample` in place, if its target is all 0.

    Under smoke, orange foliage would be indistinguishable from flames. Later augmentations may still add objects.
    """
    if sample.target.any():
        return
    if rng.random() < SNOW_PROBABILITY:
        _add_snow(sample.image, rng)
    else:
        _add_autumn_colors(sample.image, rng)


def _add_autumn_colors(image: ImageArray, rng: np.random.Generator) -> None:
    """Recolor random green areas of the square `image` yellow, orange or red, preserving their texture."""
    size = len(image)
    red, green, blue = cv2.split(image.astype(np.float32))
    greenness = np.minimum(green - blue - 4, green - red + 4)
    foliage_alpha = cv2.blur(np.clip(greenness / 8, 0, 1), (3, 3))
    noise = generate_fractal_noise(size, size, sample_log_uniform(8, 80, rng), rng)
    region_alpha = np.clip(3 * (noise - rng.uniform(-1, 1)), 0, 1)
    tint = np.array([1, rng.uniform(0.35, 0.8), rng.uniform(0.12, 0.35)], np.float32)
    brightness = np.minimum(green * rng.uniform(1.0, 1.7), 215)
    alpha_blend(image, brightness[..., None] * tint, (foliage_alpha * region_alpha).astype(np.float32))


def _add_snow(image: ImageArray, rng: np.random.Generator) -> None:
    """Whiten random areas of the square `image`, preferring bright ground to dark trees."""
    size = len(image)
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    normalized_gray = (gray - gray.mean()) / (gray.std() + 1)
    noise_amplitude = rng.uniform(0.3, 1)
    noise = generate_fractal_noise(size, size, sample_log_uniform(10, 80, rng), rng)
    snow_depth = normalized_gray + noise_amplitude * noise - rng.uniform(-0.3, 1.2)
    brightness = rng.uniform(170, 245)
    blue_tint = rng.uniform(-0.01, 0.07) * np.array([-1, 0, 1], np.float32)
    snow = np.clip(brightness * (1 + blue_tint) + 12 * normalized_gray[..., None], 0, 255)
    alpha_blend(image, snow, np.clip(4 * snow_depth, 0, 1))
