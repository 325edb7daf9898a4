"""Recognizes 8-bit images in a thermal palette, and inverts the palette to intensities."""

from functools import cache
from itertools import compress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.errors import InputError
from firenet_tf.imaging.io import check_rgb
from firenet_tf.thermal.background import estimate_background
from firenet_tf.thermal.colormaps import COLOR_STOPS, GRAY_PALETTES, PALETTES, build_colormap
from firenet_tf.thermal.frame import ThermalFrame
from firenet_tf.thermal.overlays import find_content_window, find_osd_mask
from firenet_tf.utils.typing import BoolArray, FloatArray, ImageArray

type _Variant = tuple[str, bool]
"""A color palette, and whether it is in limited range (16 to 235), as some cameras write it."""

_VARIANTS = tuple((palette, is_limited) for palette in COLOR_STOPS for is_limited in (False, True))
_IRON_PALETTES = ("iron_red", "ironbow")
_TINT = ("tint", False)
_MIN_SIZE_PX = 32

_MAX_GRAY_CHROMA = 2
_MAX_CAST = 4
_MIN_CONSTANT_CAST_FRACTION = 0.95
_MIN_GRAY_FRACTION = 0.9
_MIN_COLOR_CHROMA = 16
_MIN_OSD_CHROMA = 32
_BLACK_HOT_MARGIN = 1.3

# Residuals are Euclidean distances in 8-bit RGB to the nearest color of a palette.
_MAX_EXACT_RESIDUAL = 8
_MAX_CLOSE_RESIDUAL = 12
_MAX_RESIDUAL = 20
_MAX_LENIENT_RESIDUAL = 36
_MIN_OSD_RESIDUAL = 110
_LEVEL_BIN_COUNT = 16
_MIN_LEVEL_SPAN = 112


def recognize_thermal_image(rgb: ImageArray, palette: str | None = None) -> ThermalFrame | None:
    """Return the intensity frame of `rgb` (uint8, H×W×3) if it is in a thermal palette, or None for visible light.

    `palette`, one of `PALETTES`, fixes the palette or the polarity, and loosens the test; an image whose colors are far
    from it still gives None. "hot_metal" has the colors of a night fire, and is recognized only when it is named.
    A monochrome visible-light image is indistinguishable from white-hot.
    """
    check_rgb(rgb, "recognize_thermal_image")
    if palette is not None and palette not in PALETTES:
        raise InputError(f"the thermal palette must be one of {', '.join(PALETTES)}, not {palette!r}")
    if min(rgb.shape[:2]) < _MIN_SIZE_PX:
        return None
    samples = _sample_center(rgb, 6)
    chroma = _compute_chroma(samples)
    neutral_fraction = np.mean(chroma <= _MAX_GRAY_CHROMA)
    is_nearly_gray = np.mean(chroma <= 4 * _MAX_GRAY_CHROMA) >= _MIN_GRAY_FRACTION
    if palette in GRAY_PALETTES:
        return _decode_gray(rgb, palette) if is_nearly_gray else None
    if palette is not None:
        return _decode_closest(rgb, [(palette, False), (palette, True)])
    if is_nearly_gray and _is_gray_thermal(rgb):
        return _decode_gray(rgb, None)
    if neutral_fraction >= 0.3 and _matches_tint(_sample_center(rgb, 64)):
        return _decode_closest(rgb, [_TINT])
    variants = _shortlist_variants(samples) if np.mean(chroma > _MIN_COLOR_CHROMA) >= 0.2 else []
    variants = [variant for variant in variants if _matches_variant(_sample_center(rgb, 64), variant)]
    frame = _decode_closest(rgb, variants) if variants else None
    # Automatic gain uses most of a palette. A clear sky follows only a part of one.
    return frame if frame and np.ptp(frame.values) >= _MIN_LEVEL_SPAN else None


def decode_thermal_image(rgb: ImageArray, gray_palette: str | None = None) -> ThermalFrame | None:
    """Return the intensity frame of `rgb`, which other evidence marks as thermal, or None if no palette is close.

    `gray_palette` gives the polarity if `rgb` is gray.
    """
    if min(rgb.shape[:2]) < _MIN_SIZE_PX:
        return None
    samples = _sample_center(rgb, 64)
    if _matches_tint(samples):
        return _decode_closest(rgb, [_TINT])
    if np.mean(_compute_chroma(samples) <= 4 * _MAX_GRAY_CHROMA) >= _MIN_GRAY_FRACTION:
        return _decode_gray(rgb, gray_palette)
    # Any dull photo is within the lenient limit of tint's grays.
    has_gray_pixels = np.mean(_compute_chroma(samples) <= _MAX_GRAY_CHROMA) >= 0.3
    return _decode_closest(rgb, [variant for variant in _VARIANTS if variant[0] != "tint" or has_gray_pixels])


def _sample_center(rgb: ImageArray, grid_size: int) -> ImageArray:
    """Return `grid_size`² pixels, with shape (N, 3), from the part that bars and most displays leave free."""
    height, width = rgb.shape[:2]
    positions = (np.arange(grid_size) + 0.5) / grid_size * 0.68 + 0.16
    return rgb[(positions * height).astype(np.intp)[:, None], (positions * width).astype(np.intp)].reshape(-1, 3)


def _compute_chroma(rgb: ImageArray) -> ImageArray:
    red, green, blue = np.moveaxis(rgb, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


def _is_monochrome(samples: ImageArray) -> bool:
    """Return whether `samples` (N, 3) are gray, apart from the constant cast of chroma planes that are 1 off 128."""
    if np.mean(_compute_chroma(samples) <= _MAX_GRAY_CHROMA) >= 0.95 and np.mean(samples[:, 0] == samples[:, 2]) >= 0.8:
        return True
    differences = samples[:, ::2].astype(np.int16) - samples[:, 1:2]
    cast = np.median(differences, axis=0)
    is_constant = np.abs(differences - cast).max(axis=1) <= 1
    return bool(np.abs(cast).max() <= _MAX_CAST and np.mean(is_constant) >= _MIN_CONSTANT_CAST_FRACTION)


def _is_gray_thermal(rgb: ImageArray) -> bool:
    """Night, fog and snow are almost gray. They keep a color cast, a flame's color, or too little contrast."""
    samples = _sample_center(rgb, 64)
    if not _is_monochrome(samples):
        return False
    lower, upper = np.percentile(samples[:, 1], [25, 99])
    if upper < 8 or lower > 250:
        return False
    red, green, blue = cv2.split(rgb)
    if int(green.max()) - int(green.min()) < 80:  # Automatic gain uses most of the range.
        return False
    is_warm = (cv2.subtract(red, blue) > 24) & (cv2.subtract(red, green) > 8)
    # A display may have a red recording symbol near the border, but no orange.
    height, width = is_warm.shape
    has_central_color = is_warm[height // 8 : -height // 8, width // 8 : -width // 8].any()
    return not has_central_color and not (is_warm & (cv2.subtract(green, blue) > 24)).any()


def _get_colormap(variant: _Variant) -> FloatArray:
    palette, is_limited = variant
    colormap = build_colormap(palette).astype(np.float32)
    return colormap * np.float32(219 / 255) + 16 if is_limited else colormap


def _compute_squared_distances(colors: NDArray[Any], references: FloatArray) -> FloatArray:
    """Return the squared distances, (M, N), from `references` (M, 3) to `colors` (N, 3)."""
    colors = colors.astype(np.float32)
    distances = (-2 * references) @ colors.T
    distances += np.einsum("ij,ij->i", references, references)[:, None]
    distances += np.einsum("ij,ij->i", colors, colors)
    return distances


@cache
def _stack_colormaps() -> FloatArray:
    """Return every fifth color of each variant, with shape (variants, 51, 3)."""
    return np.stack([_get_colormap(variant)[2::5] for variant in _VARIANTS])


def _compute_residuals(samples: ImageArray, colormaps: FloatArray) -> FloatArray:
    """Return the residuals of `samples` (N, 3) for each of `colormaps` (V, M, 3), with shape (V, N)."""
    distances = _compute_squared_distances(samples, colormaps.reshape(-1, 3)).reshape(len(colormaps), -1, len(samples))
    return np.sqrt(np.maximum(distances.min(axis=1), 0))


@cache
def _build_inverse_table(variant: _Variant) -> tuple[ImageArray, ImageArray]:
    """Return the nearest intensity, and its residual, for each 15-bit color."""
    colors = np.indices((32, 32, 32)).reshape(3, -1).T * 8 + 3.5
    colormap = _get_colormap(variant)
    levels = _compute_squared_distances(colormap[1::2], colors.astype(np.float32)).argmin(axis=1) * 2 + 1
    return levels.astype(np.uint8), np.linalg.norm(colors - colormap[levels], axis=1).clip(0, 255).astype(np.uint8)


def _invert_colors(rgb: ImageArray, variant: _Variant) -> tuple[ImageArray, ImageArray]:
    """Return the intensities and residuals of `rgb` (..., 3)."""
    red, green, blue = np.moveaxis(rgb >> 3, -1, 0)
    codes = (red.astype(np.uint16) << 10 | green.astype(np.uint16) << 5 | blue).astype(np.intp)
    levels, residuals = _build_inverse_table(variant)
    return levels.take(codes), residuals.take(codes)


def _get_max_residual(samples: ImageArray) -> int:
    """Makers' iron palettes differ, but their violet is so rare in nature that it allows a loose fit."""
    return _MAX_LENIENT_RESIDUAL if _compute_violet_fraction(samples) >= 0.15 else _MAX_RESIDUAL


def _compute_violet_fraction(samples: ImageArray) -> float:
    red, green, blue = samples.T
    return float(np.mean((blue >= 36) & (green <= 0.3 * blue + 6) & (red >= 0.8 * green)))


def _shortlist_variants(samples: ImageArray) -> list[_Variant]:
    """Return the variants that are near most of the few `samples`, without building their inverse tables."""
    residuals = _compute_residuals(samples, _stack_colormaps())
    is_plausible = (residuals <= _get_max_residual(samples) + 4).mean(axis=1) >= 0.75
    return [variant for variant in compress(_VARIANTS, is_plausible) if variant[0] not in ("tint", "hot_metal")]


def _matches_variant(samples: ImageArray, variant: _Variant) -> bool:
    """Return whether `samples` (N, 3) lie along the palette, and not merely near a few of its colors."""
    palette, _ = variant
    levels, residuals = _invert_colors(samples, variant)
    # Palettes start near black, so only saturated colors are evidence.
    is_colored = _compute_chroma(samples) > _MIN_COLOR_CHROMA
    is_close = residuals <= _MAX_CLOSE_RESIDUAL
    # The cold half of hot iron has the colors of a conifer forest, so on its own it must fit almost exactly.
    uses_hot_half = np.mean(is_colored & (residuals <= _MAX_RESIDUAL) & (levels >= 128)) >= 0.02
    if palette == "hot_iron" and not uses_hot_half and np.percentile(residuals, 90) > _MAX_EXACT_RESIDUAL:
        return False
    # A small fire compresses the rest of the scene into a few cold levels, which must then fit closely.
    if is_colored.mean() >= 0.9 and is_close.mean() >= 0.95 and np.median(levels) < 64 and np.ptp(levels) > 0:
        return True
    max_residual = _get_max_residual(samples) if palette in _IRON_PALETTES else _MAX_RESIDUAL
    # A night fire has nearly the colors of fulgurite.
    is_inlier = is_close if palette == "fulgurite" else residuals <= max_residual
    # The hot half of most palettes has the colors of flames, so on its own it must fit closely.
    uses_cold_half = np.mean(is_inlier & is_colored & (levels < 112)) >= 0.03
    if is_inlier.mean() < 0.8 or is_colored.mean() < 0.3 or not (uses_cold_half or is_close.mean() >= 0.93):
        return False
    bins = levels[is_colored] // (256 // _LEVEL_BIN_COUNT)
    sample_counts = np.bincount(bins, minlength=_LEVEL_BIN_COUNT)
    is_occupied = sample_counts >= 2
    inlier_rates = np.bincount(bins, is_inlier[is_colored], _LEVEL_BIN_COUNT)[is_occupied] / sample_counts[is_occupied]
    if palette == "fulgurite":
        return bool(is_inlier.mean() >= 0.95 and np.count_nonzero(inlier_rates >= 0.8) >= 8)
    return bool(np.count_nonzero(inlier_rates >= 0.4) >= 4 and inlier_rates.mean() >= 0.45)


def _matches_tint(samples: ImageArray) -> bool:
    """Return whether `samples` (N, 3) are exactly gray, but for hot parts that turn pink and then red."""
    chroma = _compute_chroma(samples)
    is_neutral = chroma <= _MAX_GRAY_CHROMA
    is_colored = chroma > _MIN_COLOR_CHROMA
    if is_neutral.mean() < 0.4 or (is_colored | is_neutral).mean() < 0.8:
        return False
    levels, residuals = _invert_colors(samples, _TINT)
    is_pink = is_colored & (levels > 176) & (levels < 240) & (residuals <= _MAX_RESIDUAL)
    return bool(is_pink.sum() >= max(0.4 * is_colored.sum(), 2) and np.median(levels) > 8)


def _decode_closest(rgb: ImageArray, variants: list[_Variant]) -> ThermalFrame | None:
    """Decode `rgb` with the variant that fits best, or return None if none is within the lenient limit."""
    colormaps = _stack_colormaps()[[_VARIANTS.index(variant) for variant in variants]]
    residuals = _compute_residuals(_sample_center(rgb, 20), colormaps)
    best_index = int(np.minimum(residuals, 2 * _MAX_LENIENT_RESIDUAL).mean(axis=1).argmin())
    if np.percentile(residuals[best_index], 70) > _MAX_LENIENT_RESIDUAL:
        return None
    intensity, pixel_residuals = _invert_colors(rgb, variants[best_index])
    # Variants of one palette differ in whether they end in white, and a small hot spot loses its chroma to compression.
    is_white = cv2.inRange(rgb, np.full(3, 215, np.uint8), np.full(3, 255, np.uint8)) > 0
    is_off_palette = pixel_residuals >= _MIN_OSD_RESIDUAL
    intensity[is_white & is_off_palette] = 255
    # Unlike luma, the least channel separates white text from a palette's yellow or cyan.
    red, green, blue = cv2.split(rgb)
    is_osd = find_osd_mask(cv2.min(cv2.min(red, green), blue)) | find_osd_mask(green)
    _remove_overlays(intensity, rgb, is_osd | (is_off_palette & ~is_white))
    return ThermalFrame(intensity, "intensity", rgb.shape[1], rgb.shape[0], variants[best_index][0])


def _decode_gray(rgb: ImageArray, palette: str | None) -> ThermalFrame:
    luma = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    red, green, blue = cv2.split(rgb)
    is_colored = cv2.max(cv2.absdiff(red, green), cv2.absdiff(green, blue)) >= _MIN_OSD_CHROMA
    is_colored = cv2.dilate(is_colored.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    _remove_overlays(luma, rgb, is_colored | find_osd_mask(luma))
    palette = palette or _infer_polarity(luma)
    return ThermalFrame(
        255 - luma if palette == "black_hot" else luma, "intensity", rgb.shape[1], rgb.shape[0], palette
    )


def _remove_overlays(intensity: ImageArray, rgb: ImageArray, is_osd: BoolArray) -> None:
    """Replace the bars of `rgb` and the pixels of `is_osd` with the local background, in `intensity`."""
    rows, columns = find_content_window(rgb)
    content = intensity[rows, columns].copy()
    np.copyto(content, estimate_background(content), where=is_osd[rows, columns])
    intensity[:] = np.median(content[::8, ::8])
    intensity[rows, columns] = content


def _infer_polarity(luma: ImageArray) -> str:
    """Take the strongest local extreme to be hot. That is correct whenever a fire is in view, when it matters."""
    background = estimate_background(luma)
    kernel = np.ones((2, 2), np.uint8)
    bright_contrast = cv2.erode(cv2.subtract(luma, background), kernel).max()
    dark_contrast = cv2.erode(cv2.subtract(background, luma), kernel).max()
    return "black_hot" if dark_contrast > _BLACK_HOT_MARGIN * bright_contrast else "white_hot"
