from pathlib import Path

from firenet_tf.data.dataset import NEGATIVE, Example
from firenet_tf.evaluation.segmentation import ImageResult, PixelCounts, compute_segmentation_metrics


def build_mask_result(group, label, *, intersection, predicted, target):
    example = Example(Path(), group, None, {label: "mask"})
    return ImageResult(example, predicted > 0, {label: PixelCounts(intersection, predicted, target)})


def build_image_level_results(annotation_types, detection_flags):
    example = Example(Path(), "image-level", None, annotation_types)
    return [ImageResult(example, has_detection, {}) for has_detection in detection_flags]


def test_dice_is_micro_averaged_within_groups_and_macro_averaged_across_them():
    results = [
        build_mask_result("a", "fire", intersection=90, predicted=100, target=100),
        build_mask_result("a", "fire", intersection=0, predicted=0, target=40),
        build_mask_result("b", "smoke", intersection=1, predicted=4, target=4),
        *build_image_level_results(NEGATIVE, [True]),
    ]
    metrics = compute_segmentation_metrics(results)
    assert metrics["groups"]["a"]["dice"] == {"fire": 0.75, "smoke": None}
    assert metrics["mean_dice"] == (0.75 + 0.25) / 2


def test_false_alarms_count_images_with_empty_masks_and_not_unlabeled_ones():
    results = [
        build_mask_result("a", "fire", intersection=0, predicted=9, target=0),
        build_mask_result("b", "smoke", intersection=0, predicted=0, target=0),
        *build_image_level_results({"smoke": "no"}, [False, False]),
        *build_image_level_results({}, [True]),
    ]
    assert compute_segmentation_metrics(results)["false_alarms"] == 1 / 4


def test_detection_rates_count_images_by_annotation_type():
    results = [
        *build_image_level_results(NEGATIVE, [True, False, False, False]),
        *build_image_level_results({"fire": "yes"}, [True, False]),
        build_mask_result("a", "fire", intersection=0, predicted=0, target=40),
    ]
    metrics = compute_segmentation_metrics(results)
    assert metrics["false_alarms"] == 1 / 4
    assert metrics["found"] == 1 / 2
    assert metrics["recall"] == 1 / 3


def test_segmentation_metrics_are_undefined_for_empty_denominators():
    metrics = compute_segmentation_metrics([build_mask_result("a", "fire", intersection=0, predicted=0, target=0)])
    assert metrics["mean_dice"] is None
    assert metrics["dice"]["fire"] is None
    assert metrics["found"] is None
    assert compute_segmentation_metrics(build_image_level_results({"fire": "yes"}, [True]))["false_alarms"] is None
