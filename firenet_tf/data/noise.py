"""Procedural noise, for the texture of generated smoke, soot and foliage."""

import cv2
import numpy as np

from firenet_tf.utils.typing import FloatArray

OCTAVE_AMPLITUDES = (1.0, 0.55, 0.3)
MIN_WAVELENGTH_PX = 1.5


def generate_value_noise(
    height: int, width: int, grid_shape: tuple[int, int], rng: np.random.Generator, amplitude: float = 1.0
) -> FloatArray:
    """Return one octave (`height`, `width`): a bicubic interpolation of a normal grid of stddev `amplitude`."""
    grid = amplitude * rng.standard_normal(grid_shape, np.float32)
    return np.asarray(cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)


def generate_fractal_noise(height: int, width: int, wavelength_px: float, rng: np.random.Generator) -> FloatArray:
    """Return noise (`height`, `width`) with mean 0 and stddev near 1, whose coarsest octave has `wavelength_px`."""
    noise = np.zeros((height, width), np.float32)
    for octave, amplitude in enumerate(OCTAVE_AMPLITUDES):
        spacing_px = max(wavelength_px / 2**octave, MIN_WAVELENGTH_PX)
        grid_shape = (round(height / spacing_px) + 2, round(width / spacing_px) + 2)
        noise += generate_value_noise(height, width, grid_shape, rng, amplitude)
    return noise
