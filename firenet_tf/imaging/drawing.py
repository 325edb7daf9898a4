"""Draws regions on their image, and crops an image around them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from firenet_tf.classes import Label
from firenet_tf.detections import Detections, Region
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import BoolArray, ImageArray

type Color = tuple[int, int, int]
type Rectangle = tuple[int, int, int, int]
"""x0, y0, x1, y1 in pixels."""

LABEL_COLORS: dict[Label, Color] = {"fire": (255, 0, 200), "smoke": (0, 220, 255), "hotspot": (0, 255, 120)}
"""Magenta and cyan occur in no flame, smoke or forest, and green is not on the thermal color scale."""
MAX_CAPTION_COUNT = 8
SMALL_REGION_RATIO = 20
"""A region whose box is shorter than this many line widths is outlined from outside, so that it stays visible."""
CROP_CONTEXT_RATIO = 3
MIN_CROP_FRACTION = 0.04
MIN_CROP_PX = 64
CROP_OUTPUT_PX = 480


def draw_regions(image: ImageArray, detections: Detections) -> None:
    """Outline every region on `image` in place, and caption the largest. `image` may be a resized copy."""
    scale = image.shape[1] / detections.width
    regions = [_scale_region(region, scale) if scale != 1 else region for region in detections]
    line_px = max(2, round(max(image.shape) / 600))
    for label in dict.fromkeys(region.label for region in regions):
        mask, origin = _merge_masks([region for region in regions if region.label == label], line_px)
        draw_contour(image, mask, LABEL_COLORS[label], line_px, origin)
    font_scale = max(0.4, max(image.shape) / 1600)
    occupied: list[Rectangle] = []
    for region in sorted(regions, key=lambda region: -region.area_px)[:MAX_CAPTION_COUNT]:
        _draw_caption(image, region, font_scale, _get_margin_px(region, line_px), occupied)


def draw_outlines(image: ImageArray, detections: Detections) -> ImageArray:
    """Return `image` with `detections` outlined, without modifying it."""
    if not detections:
        return image
    outlined = image.copy()
    draw_regions(outlined, detections)
    return outlined


def draw_contour(
    image: ImageArray, mask: BoolArray, color: Color, line_px: int, offset: tuple[int, int] = (0, 0)
) -> None:
    """Draw the contours of `mask` on `image` in place. `offset` is the x and y of the mask's origin."""
    contours, _ = cv2.findContours(
        np.ascontiguousarray(mask).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=offset
    )
    cv2.drawContours(image, contours, -1, color, line_px, cv2.LINE_AA)


def crop_around_box(image: ImageArray, box: tuple[int, int, int, int]) -> ImageArray:
    """Return a 4:3 crop of `image` around `box` (x, y, width, height), resized to a width of `CROP_OUTPUT_PX`."""
    image_height, image_width = image.shape[:2]
    x, y, width, height = box
    min_width = max(MIN_CROP_FRACTION * max(image_width, image_height), MIN_CROP_PX)
    target_width = max(CROP_CONTEXT_RATIO * max(width, height), min_width)
    crop_width = round(min(target_width, image_width))
    crop_height = round(min(target_width * 3 / 4, image_height))
    left = min(max(x + (width - crop_width) // 2, 0), image_width - crop_width)
    top = min(max(y + (height - crop_height) // 2, 0), image_height - crop_height)
    scale = CROP_OUTPUT_PX / max(crop_width, crop_height)
    crop = image[top : top + crop_height, left : left + crop_width]
    return resize_image(crop, max(round(crop_width * scale), 1), max(round(crop_height * scale), 1)).copy()


def _get_margin_px(region: Region, line_px: int) -> int:
    return 3 * line_px if min(region.box[2:]) < SMALL_REGION_RATIO * line_px else 0


def _merge_masks(regions: Sequence[Region], line_px: int) -> tuple[BoolArray, tuple[int, int]]:
    """Return the union of `regions` with their margins, and its origin. One outline then covers no neighbor."""
    margins_px = [_get_margin_px(region, line_px) for region in regions]
    masks = [_dilate_mask(region.pixels, margin_px) for region, margin_px in zip(regions, margins_px, strict=True)]
    origins = np.array([region.box[:2] for region in regions]) - np.array(margins_px)[:, None]
    left, top = origins.min(0).tolist()
    right, bottom = (origins + [mask.shape[::-1] for mask in masks]).max(0).tolist()
    union = np.zeros((bottom - top, right - left), bool)
    for mask, (x, y) in zip(masks, origins - (left, top), strict=True):
        union[y : y + mask.shape[0], x : x + mask.shape[1]] |= mask
    return union, (left, top)


def _dilate_mask(mask: BoolArray, margin_px: int) -> BoolArray:
    """Return `mask`, padded and dilated by `margin_px` on every side."""
    if not margin_px:
        return mask
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin_px + 1, 2 * margin_px + 1))
    return cv2.dilate(np.pad(mask, margin_px).view(np.uint8), kernel) > 0


def _scale_region(region: Region, scale: float) -> Region:
    x, y, width, height = (round(length * scale) for length in region.box)
    coverage = resize_image(region.pixels * np.uint8(255), max(width, 1), max(height, 1))
    scaled = Region.from_probability_map(coverage, 64, region.label, region.score, x, y)
    return replace(region, box=scaled.box, pixels=scaled.pixels)


def _format_caption(region: Region) -> str:
    if region.label != "hotspot":
        return f"{region.label} {min(region.score, 0.99):.2f}"
    if region.max_temperature_c is None:
        return "hot spot"
    return f"{'>' if region.is_saturated else ''}{region.max_temperature_c:.0f} C"


def _draw_caption(
    image: ImageArray, region: Region, font_scale: float, margin_px: int, occupied: list[Rectangle]
) -> None:
    """Write the caption `margin_px` above or below the region, unless it would overlap one of `occupied`."""
    text = _format_caption(region)
    thickness = max(1, round(font_scale * 1.5))
    (width, height), baseline = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, font_scale, thickness)
    left = max(0, min(region.box[0] + int(region.pixels[0].argmax()), image.shape[1] - width))
    top = region.box[1] - margin_px - height - baseline
    if top < 0:
        top = region.box[1] + region.box[3] + margin_px if margin_px else 0
    right = left + width
    bottom = top + height + baseline
    if any(left < x1 and x0 < right and top < y1 and y0 < bottom for x0, y0, x1, y1 in occupied):
        return
    occupied.append((left, top, right, bottom))
    cv2.rectangle(image, (left, top), (right, bottom), LABEL_COLORS[region.label], cv2.FILLED)
    cv2.putText(
        image, text, (left, top + height), cv2.FONT_HERSHEY_SIMPLEX, font_scale, (0, 0, 0), thickness, cv2.LINE_AA
    )
