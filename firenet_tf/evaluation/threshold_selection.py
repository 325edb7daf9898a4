"""Selects a model's thresholds by grid search on validation images and, if there are any, on validation flights."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from firenet_tf.classes import LABELS, Label
from firenet_tf.data.augmentation.copy_paste import extract_patches
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.evaluation.aggregation import compute_mean_ignoring_none
from firenet_tf.evaluation.calibration import ScoredRegion, fit_platt_scaling
from firenet_tf.evaluation.candidates import ImageCandidates, MaskThresholds, ThresholdsByLabel, collect_candidates
from firenet_tf.evaluation.objects import convert_box_to_region, find_objects
from firenet_tf.evaluation.robustness.corruptions import apply_corruption
from firenet_tf.evaluation.robustness.synthetic_scenes import add_small_flames, generate_distant_fires
from firenet_tf.evaluation.segmentation import ImageResult, compute_segmentation_metrics
from firenet_tf.imaging.io import read_image
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.runtime import ModelRunner
from firenet_tf.metadata import DEFAULT_THRESHOLDS, Thresholds

# The values to search for each field of `Thresholds`. A tie goes to the earlier value.
MASK_THRESHOLDS = (0.5, 0.4, 0.6, 0.3)
SCORE_THRESHOLDS = {
    "segmenter": (0.8, 0.7, 0.75, 0.85, 0.9, 0.95, 0.6),
    "instances": (0.8, 0.7, 0.9, 0.6, 0.5, 0.4, 0.3),
}
"""By model kind. Higher values would overfit the validation cameras."""
SECOND_STAGE_WEIGHTS = (0.5, 0.35, 0.65, 0.8, 0.95, 0.0)
TILE_PENALTIES = (0.5, 0.25, 0.75, 0.0, 1.0)

SEARCH_PASS_COUNT = 2
"""The classes interact through the image-level error rates, so one pass over them is not enough."""
ERROR_RATE_WEIGHT = 0.3
"""The weight of the false positive and miss rates in the objective, where mean Dice has weight 1."""
DISTANT_FIRE_COUNT = 100
DISTANT_FIRE_GROUP = "distant fires"
PASTED_FLAME_GROUP = "pasted flames"
PASTED_FLAME_STRIDE = 4
"""Every nth negative flight photo is evaluated again with small flames pasted on it."""

type SearchGrid = Mapping[str, Sequence[float]]


def select_thresholds(
    runner: ModelRunner, examples: Sequence[Example], flights: Sequence[Example] = ()
) -> ThresholdsByLabel:
    """Return calibrated thresholds for `runner` that maximize mean Dice minus the weighted error rates.

    Each of `examples` is also evaluated after video compression, because thresholds fitted to clean images are too low.
    Fires are also evaluated downscaled, because thresholds fitted to near fires are too high. `flights` are
    full-resolution photos: they add their false positive rate and object miss rate, and determine the tile penalty.
    """
    detector = Detector(runner, tiles=bool(flights), check_quality=False)
    stage_weights = SECOND_STAGE_WEIGHTS if detector.second_stage else (0.0,)
    score_grid = {"second_stage_weight": stage_weights, "report": SCORE_THRESHOLDS[runner.metadata.kind]}
    best = {
        label: DEFAULT_THRESHOLDS[label].model_copy(update={"second_stage_weight": stage_weights[0]})
        for label in LABELS
    }

    images = list(_collect_image_candidates(detector, examples))
    best = _run_coordinate_ascent(
        lambda thresholds: _compute_image_objective(images, thresholds),
        initial=best,
        grids=[{"outline": MASK_THRESHOLDS}, score_grid],
    )
    if flights:
        mask_thresholds = {label: [best[label].outline] for label in LABELS}
        photos = list(_collect_flight_candidates(detector, flights, examples, mask_thresholds))
        best = _run_coordinate_ascent(
            lambda thresholds: _compute_image_objective(images, thresholds) - _compute_flight_cost(photos, thresholds),
            initial=best,
            grids=[{"tile_penalty": TILE_PENALTIES, **score_grid}],
        )
    return {label: _calibrate_scores(images, label, best) for label in LABELS}


def _run_coordinate_ascent(
    objective: Callable[[ThresholdsByLabel], float], initial: ThresholdsByLabel, grids: Sequence[SearchGrid]
) -> ThresholdsByLabel:
    """Maximize `objective` from `initial`, by searching each of `grids` for one class at a time."""
    best = initial
    for _, label, grid in product(range(SEARCH_PASS_COUNT), LABELS, grids):
        updates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        trials = [best | {label: best[label].model_copy(update=update)} for update in updates]
        best = max(trials, key=objective)
    return best


def _collect_image_candidates(detector: Detector, examples: Sequence[Example]) -> Iterator[ImageCandidates]:
    """Yield the candidates of each of `examples`, of its compressed copy, and of generated distant fires."""
    mask_thresholds = dict.fromkeys(LABELS, MASK_THRESHOLDS)
    for example in examples:
        image, masks = example.read()
        yield collect_candidates(detector, example, image, masks, mask_thresholds)
        yield collect_candidates(detector, example, apply_corruption(image, "compression"), masks, mask_thresholds)
    for example, render_scene in generate_distant_fires(examples, DISTANT_FIRE_COUNT):
        image, masks = render_scene()
        yield collect_candidates(detector, replace(example, group=DISTANT_FIRE_GROUP), image, masks, mask_thresholds)


def _collect_flight_candidates(
    detector: Detector, flights: Sequence[Example], examples: Sequence[Example], mask_thresholds: MaskThresholds
) -> Iterator[ImageCandidates]:
    """Yield the candidates of each photo in `flights`, and of some negatives with flames pasted from `examples`."""
    negatives = []
    for example in flights:
        image, masks = example.read()
        targets = find_objects(example, masks, image.shape[1], image.shape[0])
        photo = collect_candidates(detector, example, image, masks, mask_thresholds, targets)
        if photo.empty_result.is_negative:
            negatives.append(example)
        yield photo
    flame_patches = extract_patches(examples, "fire")
    if not flame_patches:
        return
    for seed, negative in enumerate(negatives[::PASTED_FLAME_STRIDE]):
        image = read_image(negative.image)
        boxes = add_small_flames(image, flame_patches, seed)
        flames = [convert_box_to_region("fire", box, image.shape[1], image.shape[0]) for box in boxes]
        example = replace(negative, group=PASTED_FLAME_GROUP, annotation_types={"fire": "yes"})
        yield collect_candidates(detector, example, image, Masks(), mask_thresholds, flames)


def _compute_image_objective(images: Sequence[ImageCandidates], thresholds: ThresholdsByLabel) -> float:
    results = [image.compute_result(thresholds) for image in images]
    metrics = compute_segmentation_metrics(results)
    mean_dice = metrics["mean_dice"] or 0
    false_positive_rate = metrics["false_alarms"] or 0
    return mean_dice - ERROR_RATE_WEIGHT * (false_positive_rate + _compute_miss_rate(results))


def _compute_miss_rate(results: Sequence[ImageResult]) -> float:
    """Return the fraction of image-level positives and non-empty masks that are missed entirely.

    Micro-averaged Dice is insensitive to a missed small fire.
    """
    miss_flags = [not result.has_detection for result in results if result.example.has_image_level_positive]
    for result in results:
        miss_flags += [counts.intersection == 0 for counts in result.pixel_counts.values() if counts.target]
    return compute_mean_ignoring_none(miss_flags) or 0


def _compute_flight_cost(photos: Sequence[ImageCandidates], thresholds: ThresholdsByLabel) -> float:
    """Return the weighted sum of the false positive rate by photo and the miss rate by object.

    Real flames, pasted flames and smoke have equal weight in the miss rate.
    """
    negatives = [photo for photo in photos if photo.empty_result.is_negative]
    false_positive_rate = (
        compute_mean_ignoring_none(photo.compute_result(thresholds).has_detection for photo in negatives) or 0
    )
    miss_flags: dict[tuple[Label, bool], list[bool]] = defaultdict(list)
    for photo, label in product(photos, LABELS):
        is_pasted = photo.example.group == PASTED_FLAME_GROUP
        miss_flags[label, is_pasted] += photo.flag_missed_objects(label, thresholds)
    miss_rate = compute_mean_ignoring_none(compute_mean_ignoring_none(flags) for flags in miss_flags.values()) or 0
    return ERROR_RATE_WEIGHT * (false_positive_rate + miss_rate)


def _calibrate_scores(images: Sequence[ImageCandidates], label: Label, thresholds: ThresholdsByLabel) -> Thresholds:
    """Return the `thresholds` of class `label`, with Platt scaling fitted to the regions reported in `images`."""
    regions = [
        ScoredRegion(candidate.compute_probability(thresholds[label]), candidate.is_true_positive)
        for image in images
        for candidate in image.select_reported(label, thresholds)
        if candidate.is_true_positive is not None
    ]
    slope, offset = fit_platt_scaling(regions)
    return thresholds[label].model_copy(update={"slope": slope, "offset": offset})
