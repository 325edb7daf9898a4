"""Procedural faint plumes over any background. The real faint ones come from only a few lookout cameras."""

import math

import numpy as np

from firenet_tf.data.augmentation.color import compute_mean_color
from firenet_tf.data.augmentation.compositing import alpha_blend, sample_window, update_target
from firenet_tf.data.augmentation.distributions import sample_log_uniform
from firenet_tf.data.augmentation.geometric import Sample
from firenet_tf.data.noise import generate_fractal_noise
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import FloatArray, ImageArray

SIZE_RANGE_PX = (20, 220)
MIN_CONTRAST = 14
MAX_CONTRAST = 90
"""The mean difference between a plume and its background, in gray levels from 0 to 255."""
DARK_SMOKE_PROBABILITY = 0.1
MAX_ATTEMPTS = 4


def add_synthetic_smoke(sample: Sample, rng: np.random.Generator) -> None:
    """Draw one plume that rises from the ground in `sample`, in place, unless `MAX_ATTEMPTS` positions all fail."""
    for _ in range(MAX_ATTEMPTS):
        size_px = min(sample_log_uniform(*SIZE_RANGE_PX, rng), 0.7 * len(sample.image))
        rows, columns = (max(4, round(size_px * scale / OUTPUT_STRIDE)) for scale in rng.uniform(0.6, 1.2, 2))
        window = sample_window(sample, rows, columns, rng)
        bottom_quarter = window.image[-len(window.image) // 4 :]
        if _is_sky(bottom_quarter) or window.target.max() > 0:
            continue
        if draw_plume(window, rng):
            return


def draw_plume(window: Sample, rng: np.random.Generator) -> bool:
    """Draw a plume from the bottom to the top of `window`, and add it to the target, in place.

    Returns False, and changes nothing, if the plume would have too little contrast with the background.
    """
    height, width = window.image.shape[:2]
    density = _generate_density(height, width, rng)
    target_alpha = np.clip(density * 420, 0, 255).astype(np.uint8)
    plume_mask = target_alpha > 127
    if not plume_mask.any():
        return False

    background = window.image[plume_mask]
    background_color = background.mean(0)
    if rng.random() < DARK_SMOKE_PROBABILITY:
        brightness = rng.uniform(25, 80)
    else:
        brightness = min(background_color.max() + rng.uniform(50, 150), 245)
    color = brightness * (1 + rng.uniform(-0.09, 0.07) * np.array([1, 0, -1]))

    full_opacity_contrast = np.abs(color - background_color).mean() * density[plume_mask].mean()
    min_contrast = max(MIN_CONTRAST, 1.2 * float(background.std(0).mean()))  # Texture masks a faint plume.
    contrast = sample_log_uniform(min_contrast, max(min_contrast, MAX_CONTRAST), rng)
    if full_opacity_contrast < min_contrast:
        return False
    opacity = min(contrast / (full_opacity_contrast + 1e-3), 1)
    shading = 1 + rng.uniform(0, 0.06) * generate_fractal_noise(height, width, max(height, width) / 7, rng)
    alpha_blend(window.image, np.clip(shading[..., None] * color, 0, 255), density * np.float32(opacity))
    update_target(window, "smoke", target_alpha)
    return True


def _is_sky(image: ImageArray) -> bool:
    """Return whether `image` is bright, blue or textureless."""
    color = compute_mean_color(image)
    is_blue = color.blue > 110 and color.red_minus_blue < -45
    return bool(color.blue > 150 or is_blue or image.std((0, 1)).max() < 2)


def _generate_density(height: int, width: int, rng: np.random.Generator) -> FloatArray:
    """Return the density (`height`, `width`), 0 to 1, of a turbulent column that widens, fades and bends upward."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j].astype(np.float32)
    wavelength_px = max(height, width) / rng.uniform(3, 7)
    turbulence = rng.uniform(0.015, 0.05)

    def generate_noise() -> FloatArray:
        return generate_fractal_noise(height, width, wavelength_px, rng)

    altitude = (0.93 - y + turbulence * generate_noise()) / 0.85  # 0 at the base, and 1 at the top.
    clipped_altitude = np.clip(altitude, 0, 1)
    wind = rng.uniform(-0.55, 0.55)
    bend_exponent = rng.uniform(0.5, 2)
    center_x = 0.5 + wind * (clipped_altitude**bend_exponent - 0.6)
    half_width = rng.uniform(0.02, 0.12) + rng.uniform(0.06, 0.2) * clipped_altitude
    axis_distance = np.abs(x - center_x + turbulence * generate_noise()) / half_width
    vertical_profile = np.clip(altitude * 14, 0, 1) * np.clip((1 - altitude) * rng.uniform(1.3, 5), 0, 1)
    border_fade = np.clip(4 * np.sin(math.pi * x), 0, 1) * np.clip(6 * np.sin(math.pi * y), 0, 1)
    texture = 1 + rng.uniform(0.05, 0.25) * generate_noise()
    horizontal_profile = np.exp(-(axis_distance ** rng.uniform(1.6, 3.5)))
    return np.clip(horizontal_profile * vertical_profile * border_fade * texture, 0, 1).astype(np.float32)
