"""The robustness suite: its conditions, the test cases of each, and their metrics.

The condition names are keys in the JSON output.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.data.augmentation.copy_paste import ObjectPatch, extract_patches
from firenet_tf.data.dataset import NEGATIVE, Example, Masks
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.objects import convert_box_to_region, overlaps_object
from firenet_tf.evaluation.robustness.corruptions import CORRUPTIONS, apply_corruption
from firenet_tf.evaluation.robustness.synthetic_scenes import (
    SceneRenderer,
    add_small_flames,
    composite_patch,
    generate_distant_fires,
    load_background,
    reflect_pad_to_full_size,
    select_backgrounds,
)
from firenet_tf.evaluation.segmentation import ImageResult, compute_segmentation_metrics, evaluate_image
from firenet_tf.imaging.io import read_image
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.tiling import TileGrid
from firenet_tf.utils.typing import ImageArray


class CompositeCondition(NamedTuple):
    """The class of the patch that is composited onto a background, and the ranges of its size and opacity."""

    label: Label
    size_range_px: tuple[int, int]
    opacity_range: tuple[float, float]


class RobustnessCase(NamedTuple):
    """One image of a condition. `evaluate` loads or generates it, and runs a detector on it."""

    condition: str
    is_generated: bool
    evaluate: Callable[[Detector], list[ImageResult]]


type ImageTransform = Callable[[ImageArray], ImageArray]

SCENE_COUNT = 100
"""The maximum number of generated scenes for each condition."""
FULL_SIZE_PHOTO_COUNT = 16
COMPOSITE_CONDITIONS = {
    "flames of 10 to 20 px": CompositeCondition("fire", (10, 20), (0.8, 1)),
    "flames of 20 to 60 px": CompositeCondition("fire", (20, 60), (0.8, 1)),
    "faint plumes": CompositeCondition("smoke", (40, 160), (0.3, 0.55)),
}
MIN_COMPOSITE_Y = 0.4
"""Patches stay below this relative position, since the top of an image is often sky."""


def generate_cases(
    examples: Sequence[Example], negative_photos: Sequence[Path] = (), held_out_groups: Sequence[str] = ()
) -> Iterator[RobustnessCase]:
    """Yield the cases of every condition that `examples` has the images for.

    `negative_photos` are real, full-resolution photos with no fire. `held_out_groups` are the groups of `examples`
    that the model was not trained on.
    """
    for name, example in product(CORRUPTIONS, examples):
        yield RobustnessCase(name, True, partial(_evaluate_corruption, example, name))
    for example in examples:
        if example.group in held_out_groups:
            yield RobustnessCase("left out of training", False, partial(_evaluate_scene, example, example.read))

    backgrounds = select_backgrounds(examples)
    patches = {label: extract_patches(subsample(examples, 4 * SCENE_COUNT), label) for label in LABELS}
    for name, condition in COMPOSITE_CONDITIONS.items():
        pairs = zip(cycle(backgrounds), cycle(patches[condition.label]))
        for seed, (background, patch) in enumerate(islice(pairs, SCENE_COUNT)):
            yield RobustnessCase(name, True, partial(_evaluate_composite, background, patch, name, seed))
    for example, render_scene in generate_distant_fires(examples, SCENE_COUNT):
        yield RobustnessCase("far fires", True, partial(_evaluate_scene, example, render_scene))

    small_negatives = subsample(backgrounds, FULL_SIZE_PHOTO_COUNT)
    yield from _generate_photo_cases("mirrored to 5280 px", small_negatives, reflect_pad_to_full_size, patches["fire"])
    real_negatives = [Example(path, "photos", None, NEGATIVE) for path in negative_photos]
    yield from _generate_photo_cases("your clear photos", real_negatives, None, patches["fire"])


def compute_robustness_metrics(
    case_results: Iterable[tuple[RobustnessCase, list[ImageResult]]],
) -> dict[str, dict[str, Any]]:
    """Return the segmentation metrics of each condition in `case_results`, and whether its images are `generated`."""
    results_by_condition: dict[tuple[str, bool], list[ImageResult]] = defaultdict(list)
    for case, results in case_results:
        results_by_condition[case.condition, case.is_generated] += results
    return {
        condition: {"generated": is_generated, **compute_segmentation_metrics(results)}
        for (condition, is_generated), results in results_by_condition.items()
        if results
    }


def evaluate_conditions(
    detector: Detector, examples: Sequence[Example], conditions: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the metrics of `detector` under each of `conditions`, with cases generated from `examples`."""
    cases = [case for case in generate_cases(examples) if case.condition in conditions]
    return compute_robustness_metrics((case, case.evaluate(detector)) for case in cases)


def _generate_photo_cases(
    name: str, negatives: Sequence[Example], enlarge: ImageTransform | None, flame_patches: Sequence[ObjectPatch]
) -> Iterator[RobustnessCase]:
    """Yield cases for each of `negatives` at full resolution: as it is, tile by tile, and with small flames.

    `enlarge` generates a full-resolution photo from a small image. It is None for real photos.
    """

    def load_photo(example: Example) -> ImageArray:
        image = read_image(example.image)
        return enlarge(image) if enlarge else image.copy()

    def evaluate_photo(example: Example, detector: Detector) -> list[ImageResult]:
        return [evaluate_image(detector, example, load_photo(example), Masks())]

    def evaluate_tiles(example: Example, detector: Detector) -> list[ImageResult]:
        tile_grid = TileGrid(load_photo(example), detector.runner.metadata.input_px)
        return [evaluate_image(detector, example, tile.image, Masks()) for tile in tile_grid.generate_tiles()]

    def evaluate_small_flames(example: Example, seed: int, detector: Detector) -> list[ImageResult]:
        image = load_photo(example)
        boxes = add_small_flames(image, flame_patches, seed)
        positive = replace(example, annotation_types={"fire": "yes"})
        detections = detector.detect(image)
        flames = [convert_box_to_region("fire", box, detections.width, detections.height) for box in boxes]
        # Each flame counts as one image, so that the image-level recall is the recall by flame.
        return [
            ImageResult(positive, any(overlaps_object(region, flame) for region in detections), pixel_counts={})
            for flame in flames
        ]

    is_generated = enlarge is not None
    for example in negatives:
        yield RobustnessCase(name, is_generated, partial(evaluate_photo, example))
    for example in negatives:
        yield RobustnessCase(f"{name}, each tile", is_generated, partial(evaluate_tiles, example))
    if flame_patches:
        for seed, example in enumerate(negatives):
            yield RobustnessCase(f"{name}, 40 px flames", True, partial(evaluate_small_flames, example, seed))


def _evaluate_corruption(example: Example, name: str, detector: Detector) -> list[ImageResult]:
    image, masks = example.read()
    return [evaluate_image(detector, example, apply_corruption(image, name), masks)]


def _evaluate_scene(example: Example, render_scene: SceneRenderer, detector: Detector) -> list[ImageResult]:
    image, masks = render_scene()
    return [evaluate_image(detector, example, image, masks)]


def _evaluate_composite(
    background: Example, patch: ObjectPatch, name: str, seed: int, detector: Detector
) -> list[ImageResult]:
    """Evaluate `patch` on `background`. Only a region of the patch's class that overlaps it counts as a detection."""
    label, size_range_px, opacity_range = COMPOSITE_CONDITIONS[name]
    rng = np.random.default_rng(seed)
    size_px = rng.uniform(*size_range_px)
    opacity = rng.uniform(*opacity_range)
    x, y = rng.uniform((0, MIN_COMPOSITE_Y), 1)
    image = load_background(background)
    window, patch_mask = composite_patch(image, patch, size_px, opacity, x, y)
    mask = np.zeros(image.shape[:2], bool)
    mask[window] = patch_mask
    example = replace(background, group=name, annotation_types={label: "yes"})
    result = evaluate_image(detector, example, image, Masks({label: mask}))
    return [replace(result, has_detection=result.pixel_counts[label].intersection > 0)]
