"""Decodes a mask image into a boolean mask for each class."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from firenet_tf.classes import Label
from firenet_tf.data.dataset import Masks
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import apply_exif_orientation, open_image
from firenet_tf.utils.typing import BoolArray, ImageArray

IGNORE_INDEX = 255
"""The conventional mask value of pixels to exclude from training and evaluation."""
MAX_CLASS_GRAY_LEVEL = 31
"""A palette this dark is not meant for display, so its gray levels are class values."""


class MaskImage(NamedTuple):
    """A decoded mask file."""

    pixels: ImageArray
    """EXIF-transposed integer values, (H, W). If `is_color`, each is 0xRRGGBB."""
    nonzero_values: set[int]
    is_jpeg: bool
    is_color: bool

    def select_values(self, values: Collection[int]) -> BoolArray:
        """Return (H, W): whether each pixel has one of the nonzero `values`."""
        mask = np.zeros(self.pixels.shape, bool)
        for value in self.nonzero_values.intersection(values):
            mask |= self.pixels == value
        return mask

    def format_value(self, value: int) -> str:
        """Return a pixel's `value` as text for an error message."""
        return f"colour {value >> 16},{value >> 8 & 255},{value & 255}" if self.is_color else f"value {value}"


def read_mask_image(path: Path, as_colors: bool = False) -> MaskImage:
    """Decode palette indices or gray levels, or colors if the file has them or `as_colors`. Transparency is 0."""
    with open_image(path) as image:
        if image.mode in ("P", "L", "I;16") and not as_colors and not _has_reordered_palette(image):
            pixels = np.asarray(image)
            is_color = False
        else:
            pixels, is_color = _decode_rgba(image, as_colors)
        pixels = apply_exif_orientation(pixels, image)
        return MaskImage(pixels, _find_nonzero_values(pixels), image.format == "JPEG", is_color)


def read_binary_mask(path: Path, label: Label, dataset_has_ignore_index: Callable[[], bool] = lambda: False) -> Masks:
    """Read a mask of the one class `label`: 0 and any one other value, or above 127 in a JPEG or a soft-edged mask.

    255 is `IGNORE_INDEX` in a mask of 0, 1 and 255. In a mask of 0 and 255, `dataset_has_ignore_index` decides.
    """
    mask_image = read_mask_image(path)
    values = mask_image.nonzero_values
    if not mask_image.is_jpeg and (
        values == {1, IGNORE_INDEX} or (values == {IGNORE_INDEX} and dataset_has_ignore_index())
    ):
        return _build_masks(mask_image, {label: (1,)}, (IGNORE_INDEX,))
    if mask_image.is_color and len(values) > 1:
        raise InputError(f"{path} is a mask of one class, but has {len(values)} colours; list them in classes.txt")
    if mask_image.is_jpeg and max(values, default=0) > 1:
        return Masks({label: mask_image.pixels > 127})
    if len(values) <= 1:
        return Masks({label: mask_image.pixels > 0})
    has_soft_edges = len(values) > 2 and max(values) > 127
    if not has_soft_edges:
        raise InputError(f"{path} is a mask of one class, but has the values {sorted(values)}; use 0 and one other")
    return Masks({label: mask_image.pixels > 127})


def read_multiclass_mask(
    path: Path,
    class_values: Mapping[Label, Collection[int]],
    error_hint: str,
    *,
    known_values: Collection[int] = (),
    ignore_values: Collection[int] = (),
    as_colors: bool = False,
) -> Masks:
    """Read a mask of several classes. Raise `InputError` for a nonzero value that no argument lists.

    Args:
        path: The mask file.
        class_values: The pixel values of each class.
        error_hint: Text that explains the valid values, for that error.
        known_values: More valid values. Those of no class are background.
        ignore_values: The values of the ignore mask.
        as_colors: Whether the values are 0xRRGGBB.
    """
    mask_image = read_mask_image(path, as_colors)
    if mask_image.is_jpeg:
        raise InputError(f"{path} is a JPEG, whose lossy compression mixes class values; save it as PNG")
    if mask_image.is_color and not as_colors:
        color = mask_image.format_value(max(mask_image.nonzero_values))
        raise InputError(f"{path} has the {color}; list each class's colour in a label map, as in `fire 255,0,0`")
    if unknown_values := mask_image.nonzero_values.difference(known_values, ignore_values, *class_values.values()):
        raise InputError(f"{path} has the unknown {mask_image.format_value(min(unknown_values))}; {error_hint}")
    return _build_masks(mask_image, class_values, ignore_values)


def _has_reordered_palette(image: Image.Image) -> bool:
    """Return whether an editor or optimizer chose the palette's order, so that indices are not class values."""
    if image.mode != "P":
        return False
    swatch = image.crop((0, 0, 256, 1))
    swatch.putdata(range(256))
    rgba = np.asarray(swatch.convert("RGBA"))[0]
    colors = rgba[:, :3]
    is_transparent = rgba[:, 3] == 0
    if is_transparent[0]:
        return False
    used_indices = sorted({0, *np.flatnonzero(image.histogram()[:IGNORE_INDEX])})
    if is_transparent[used_indices].any():
        return True
    used_colors = colors[used_indices]
    if len(np.unique(used_colors, axis=0)) < len(used_colors):
        return False
    is_gray = np.ptp(colors, axis=1) == 0
    if is_gray[used_indices].all() and 0 < used_colors.max() <= MAX_CLASS_GRAY_LEVEL:
        return True
    is_bilevel = is_gray.all() and np.isin(colors, (0, 255)).all()
    has_black = not used_colors.any(axis=1).all()
    return bool(colors[0].any() and (has_black or is_bilevel))


def _decode_rgba(image: Image.Image, as_colors: bool) -> tuple[ImageArray, bool]:
    """Return the values (H, W) of `image`, and whether they are 0xRRGGBB as opposed to gray levels."""
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), -1, 0)
    is_color = as_colors or (image.format != "JPEG" and not ((red == green) & (green == blue)).all())
    if is_color:
        pixels = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    else:
        pixels = np.maximum(np.maximum(red, green), blue)
    if image.has_transparency_data and alpha.min() == 0:
        is_alpha_only = not is_color and not pixels.any()
        pixels = alpha.copy() if is_alpha_only else np.where(alpha > 0, pixels, 0)
    return pixels, is_color


def _find_nonzero_values(pixels: ImageArray) -> set[int]:
    if pixels.dtype == np.uint8:
        histogram = cv2.calcHist([pixels], [0], None, [256], [0, 256])  # Much faster than `np.unique`.
        return set(np.flatnonzero(histogram).tolist()) - {0}
    return set(np.unique(pixels[pixels > 0]).tolist())


def _build_masks(
    mask_image: MaskImage, class_values: Mapping[Label, Collection[int]], ignore_values: Collection[int]
) -> Masks:
    masks = Masks({label: mask_image.select_values(values) for label, values in class_values.items()})
    if mask_image.nonzero_values.intersection(ignore_values):
        masks.ignore_mask = mask_image.select_values(ignore_values)
    return masks
