"""Segmentation metrics: confusion counts for each image, and Dice, false positive rate and recall derived from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.detections import Region
from firenet_tf.evaluation.aggregation import compute_mean_ignoring_none, group_results
from firenet_tf.evaluation.calibration import ScoredRegion, compute_calibration_error
from firenet_tf.inference.detector import Detector
from firenet_tf.utils.typing import BoolArray, ImageArray

MIN_TRUE_POSITIVE_OVERLAP = 0.1
"""The fraction of a region's pixels that must lie on the target mask for it to be a true positive."""
MAX_IGNORED_FRACTION = 0.5
"""A region with a larger fraction of ignored pixels is neither a true nor a false positive."""


class PixelCounts(NamedTuple):
    """The areas, in pixels, of a predicted mask, its target mask and their intersection."""

    intersection: int
    predicted: int
    target: int

    @classmethod
    def from_masks(cls, predicted_mask: BoolArray, target_mask: BoolArray) -> PixelCounts:
        """Count the pixels of `predicted_mask` and `target_mask`, each (H, W)."""
        return cls(
            intersection=int(np.count_nonzero(predicted_mask & target_mask)),
            predicted=int(np.count_nonzero(predicted_mask)),
            target=int(np.count_nonzero(target_mask)),
        )

    @property
    def error_count(self) -> int:
        """The number of false positive and false negative pixels."""
        return self.predicted + self.target - 2 * self.intersection


@dataclass(frozen=True)
class ImageResult:
    """A detector's result on one example."""

    example: Example
    has_detection: bool
    pixel_counts: Mapping[Label, PixelCounts]
    """The counts of each class that the example has a mask of."""
    scored_regions: Sequence[ScoredRegion] = ()
    """The predicted regions that the annotations identify as true or false positives."""

    @property
    def is_positive(self) -> bool:
        """Whether an image-level label or a mask says that the image has fire or smoke."""
        return self.example.has_image_level_positive or any(counts.target for counts in self.pixel_counts.values())

    @property
    def is_negative(self) -> bool:
        """Whether every annotated class is absent, by an image-level label or by an empty mask."""
        return bool(self.example.annotation_types) and not self.is_positive

    @property
    def is_false_negative(self) -> bool:
        return self.is_positive and not self.has_detection

    @property
    def is_false_positive(self) -> bool:
        return self.is_negative and self.has_detection


def evaluate_example(detector: Detector, example: Example) -> ImageResult:
    """Run `detector` on the image of `example`, and compare its regions with the annotations."""
    image, masks = example.read()
    return evaluate_image(detector, example, image, masks)


def evaluate_image(detector: Detector, example: Example, image: ImageArray, masks: Masks) -> ImageResult:
    """Run `detector` on `image` (H, W, 3), and compare its regions with `masks`, each (H, W).

    `image` may be a transformed copy of the image of `example`, which supplies the group and image-level labels.
    """
    detections = detector.detect(image)
    pixel_counts = {
        label: PixelCounts.from_masks(masks.exclude_ignored(detections.mask(label)), masks.exclude_ignored(target_mask))
        for label, target_mask in masks.items()
    }
    scored_regions = []
    for region in detections:
        is_correct = is_true_positive(region, example, masks)
        if is_correct is not None:
            scored_regions.append(ScoredRegion(region.score, is_correct))
    return ImageResult(example, bool(detections), pixel_counts, scored_regions)


def is_true_positive(region: Region, example: Example, masks: Masks) -> bool | None:
    """Return whether `region` overlaps the mask of its class, or None if the annotations do not determine it."""
    if region.label not in masks:
        is_class_absent = example.annotation_types.get(region.label) == "no"
        return False if is_class_absent else None
    if masks.ignore_mask is not None and _compute_overlap(region, masks.ignore_mask) > MAX_IGNORED_FRACTION:
        return None
    return _compute_overlap(region, masks[region.label]) >= MIN_TRUE_POSITIVE_OVERLAP


def _compute_overlap(region: Region, mask: BoolArray) -> float:
    """Return the fraction of the pixels of `region` that lie on `mask` (H, W)."""
    return float(mask[region.window][region.pixels].mean())


def compute_dice(pixel_counts: Iterable[PixelCounts]) -> float | None:
    """Return 2·TP / (2·TP + FP + FN) over the sum of `pixel_counts`, or None if all masks are empty."""
    intersection = 0
    total_area = 0
    for counts in pixel_counts:
        intersection += counts.intersection
        total_area += counts.predicted + counts.target
    return 2 * intersection / total_area if total_area else None


def compute_segmentation_metrics(results: Sequence[ImageResult]) -> dict[str, Any]:
    """Return the micro-averaged metrics of `results`, and under `groups` those of each group.

    Rates are by image: `false_alarms` is the false positive rate, `found` is the recall on images with an image-level
    positive label, and `recall` is that on all positive images. `mean_dice` is macro-averaged over classes and then
    over groups. A metric with an empty denominator is None.
    """
    groups = {name: _compute_micro_metrics(members) for name, members in group_results(results).items()}
    dice_by_group = [compute_mean_ignoring_none(group["dice"].values()) for group in groups.values()]
    return {"mean_dice": compute_mean_ignoring_none(dice_by_group), **_compute_micro_metrics(results), "groups": groups}


def _compute_micro_metrics(results: Sequence[ImageResult]) -> dict[str, Any]:
    negatives = [result for result in results if result.is_negative]
    image_level_positives = [result for result in results if result.example.has_image_level_positive]
    positives = [result for result in results if result.is_positive]
    dice = {
        label: compute_dice(result.pixel_counts[label] for result in results if label in result.pixel_counts)
        for label in LABELS
    }
    scored_regions = [region for result in results for region in result.scored_regions]
    return {
        "dice": dice,
        "false_alarms": _compute_detection_rate(negatives),
        "found": _compute_detection_rate(image_level_positives),
        "recall": _compute_detection_rate(positives),
        "calibration_error": compute_calibration_error(scored_regions),
        "pictures": len(results),
        "clear_pictures": len(negatives),
        "yes_pictures": len(image_level_positives),
        "positive_pictures": len(positives),
    }


def _compute_detection_rate(results: Sequence[ImageResult]) -> float | None:
    return compute_mean_ignoring_none(result.has_detection for result in results)
