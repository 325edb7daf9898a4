"""A contact sheet of a segmenter's worst errors, for `firenet evaluate --worst`."""

from collections.abc import Sequence
from pathlib import Path

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.segmentation import ImageResult, compute_dice
from firenet_tf.imaging.contact_sheet import write_contact_sheet
from firenet_tf.imaging.drawing import draw_contour, draw_regions
from firenet_tf.inference.detector import Detector
from firenet_tf.utils.console import console
from firenet_tf.utils.typing import ImageArray

MAX_IMAGE_COUNT = 50
TARGET_COLOR = (60, 255, 60)


def write_error_sheet(path: Path, results: Sequence[ImageResult], detector: Detector) -> None:
    """Draw the worst of `results` with the regions of `detector`, and write the sheet to `path`."""
    errors = _rank_errors(results)[:MAX_IMAGE_COUNT]
    if not errors:
        console.print(f"The model made no errors, so {path} was not written")
    cells = ((draw_comparison(example, detector), f"{caption}: {example.image.name}") for example, caption in errors)
    write_contact_sheet(path, cells)


def _rank_errors(results: Sequence[ImageResult]) -> list[tuple[Example, str]]:
    """Return captioned examples: false negatives, false positives, then masks by their number of wrong pixels."""
    false_negatives = [(result.example, "false negative") for result in results if result.is_false_negative]
    false_positives = [(result.example, "false positive") for result in results if result.is_false_positive]
    mask_errors = [
        (result.example, f"Dice {compute_dice(result.pixel_counts.values()):.2f}")
        for result in sorted(results, key=_count_error_pixels, reverse=True)
        if _count_error_pixels(result) and not result.is_negative
    ]
    # Each type of image-level error gets a third of the sheet, and more only if there are few mask errors.
    quota = MAX_IMAGE_COUNT // 3
    overflow = false_negatives[quota:] + false_positives[quota:]
    return false_negatives[:quota] + false_positives[:quota] + mask_errors + overflow


def _count_error_pixels(result: ImageResult) -> int:
    return sum(counts.error_count for counts in result.pixel_counts.values())


def draw_comparison(example: Example, detector: Detector) -> ImageArray:
    """Return the image of `example` (H, W, 3) with its target contours in green, and the regions of `detector`."""
    image, masks = example.read()
    detections = detector.detect(image)
    thickness_px = max(1, max(image.shape) // 240)
    for mask in masks.values():
        draw_contour(image, mask, TARGET_COLOR, thickness_px)
    draw_regions(image, detections)
    return image
