"""Write pseudo-labels and hard examples of the train split, for `augment.model_labels`. Needs the `teacher` extra.

python experiments/label.py --data public --out runs/labels

Each class that has no mask or negative label is model-labelled by an ensemble of a segmenter and a DINOv2 teacher.
Review the contact sheets in OUT/sheets before training on the result.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from PIL import Image

from firenet_tf.classes import LABELS
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.data.augmentation.geometric import PSEUDO_LABEL_IGNORE_RANGE
from firenet_tf.data.dataset import Example
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.pseudo_labels import HARD_EXAMPLES_FILE, hash_image
from firenet_tf.data.splits import subsample
from firenet_tf.errors import InputError
from firenet_tf.evaluation.formatting import format_segmentation_summary
from firenet_tf.evaluation.segmentation import ImageResult, PixelCounts, compute_segmentation_metrics
from firenet_tf.imaging.contact_sheet import write_contact_sheet
from firenet_tf.imaging.drawing import LABEL_COLORS, draw_contour
from firenet_tf.imaging.io import read_image
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.runtime import LiteRTRunner, ModelRunner, quantize_probabilities
from firenet_tf.presets import resolve_model_path
from firenet_tf.utils.extras import require_extra
from firenet_tf.utils.typing import FloatArray, ImageArray

LABEL_PX = 256
"""Height and width of a pseudo-label."""
FIRE_CHANNEL = LABELS.index("fire")
TEACHER_WEIGHTS = np.array([0.4, 0.55], np.float32)
"""The teacher's weight in the ensemble, for fire and smoke."""
MAX_SMALL_FIRE_FRACTION = 0.03
"""Flames that cover less of the image than this are also segmented at twice the resolution."""
MASK_THRESHOLD = 0.5
CONFIDENT_THRESHOLD = 0.7
DETECTION_THRESHOLD = 0.8
FAINT_FIRE_THRESHOLD = 0.06
MIN_EMBER_RED = 150
MIN_EMBER_RED_BLUE_CONTRAST = 70
FLAME_BORDER_KERNEL = np.ones((7, 7))
SHEETS_DIRECTORY = "sheets"
IMAGES_PER_SHEET = 48
COMPLETE_ANNOTATION_TYPES = frozenset({"mask", "no"})
"""The annotation types that label every pixel."""

type TeacherPredictor = Callable[[Example], FloatArray]
"""Returns the teacher's probabilities (H, W, 2) for an example."""


def split_quadrants(image: ImageArray) -> list[list[ImageArray]]:
    """Return the four quadrants of `image`, as two rows of two."""
    return [np.array_split(half, 2, axis=1) for half in np.array_split(image, 2)]


def predict_with_tta(runner: ModelRunner, image: ImageArray) -> FloatArray:
    """Return probabilities (`LABEL_PX`, `LABEL_PX`, 2) with test-time augmentation.

    They are the mean over a horizontal flip and, for small flames, over a pass on the four quadrants.
    """
    input_px = runner.metadata.input_px
    resized = resize_image(image, input_px, input_px)
    flip_mean = (runner(resized) + runner(resized[:, ::-1])[:, ::-1]) / 2
    probabilities = resize_image(flip_mean, LABEL_PX, LABEL_PX)
    fire = probabilities[..., FIRE_CHANNEL]
    fire_fraction = (fire > PSEUDO_LABEL_IGNORE_RANGE[0]).mean()
    if 0 < fire_fraction < MAX_SMALL_FIRE_FRACTION:
        quadrant_maps = [
            [runner(resize_image(quadrant, input_px, input_px))[..., FIRE_CHANNEL] for quadrant in row]
            for row in split_quadrants(image)
        ]
        probabilities[..., FIRE_CHANNEL] = (fire + resize_image(np.block(quadrant_maps), LABEL_PX, LABEL_PX)) / 2
    return probabilities


def ensemble_predictions(segmenter: FloatArray, teacher: FloatArray) -> FloatArray:
    """Return the weighted mean of the probabilities `segmenter` (`LABEL_PX`, `LABEL_PX`, 2) and `teacher` (H, W, 2).

    The teacher's grid is too coarse for small flames, so if it detects any fire, it cannot lower the fire probability.
    """
    ensemble = segmenter + TEACHER_WEIGHTS * (resize_image(teacher, LABEL_PX, LABEL_PX) - segmenter)
    if teacher[..., FIRE_CHANNEL].max() > MASK_THRESHOLD:
        ensemble[..., FIRE_CHANNEL] = np.maximum(ensemble[..., FIRE_CHANNEL], segmenter[..., FIRE_CHANNEL])
    return ensemble


def mark_uncertain_pixels(pseudo_label: ImageArray, image: ImageArray) -> None:
    """Move possible flames into the ignored range of the uint8 `pseudo_label`, in place.

    Both models miss embers and flames under smoke, which would otherwise be trained as background. So pixels that are
    bright and warm in `image`, or have a faint fire probability, are ignored unless they border a confident flame.
    """
    fire = pseudo_label[..., FIRE_CHANNEL]
    is_flame = fire > 255 * PSEUDO_LABEL_IGNORE_RANGE[1]
    is_near_flame = cv2.dilate(is_flame.view(np.uint8), FLAME_BORDER_KERNEL) > 0
    red_blue_contrast = cv2.subtract(image[..., 0], image[..., 2])
    is_warm = (image[..., 0] > MIN_EMBER_RED) & (red_blue_contrast > MIN_EMBER_RED_BLUE_CONTRAST)
    has_warm_pixel = resize_image(is_warm * np.uint8(255), LABEL_PX, LABEL_PX) > 0
    is_uncertain = (has_warm_pixel | (fire > 255 * FAINT_FIRE_THRESHOLD)) & ~is_near_flame
    fire[is_uncertain] = 255 * sum(PSEUDO_LABEL_IGNORE_RANGE) / 2


def matches_image_labels(example: Example, probabilities: FloatArray) -> bool:
    """Return whether `probabilities` (H, W, 2) detects every class that `example` labels as present.

    An unlabeled image must have some detection, because most unlabeled images show a fire.
    """
    peaks = probabilities.max((0, 1))
    detected = {label for label, peak in zip(LABELS, peaks, strict=True) if peak > CONFIDENT_THRESHOLD}
    if not example.annotation_types:
        return bool(detected)
    return all(label in detected for label in LABELS if example.annotation_types.get(label) == "yes")


def is_hard_negative(runner: ModelRunner, image: ImageArray) -> bool:
    """Return whether the negative `image`, or one of its quadrants, is close to a false positive."""
    input_px = runner.metadata.input_px
    views = chain([image], *split_quadrants(image))
    return any(runner(resize_image(view, input_px, input_px)).max() > CONFIDENT_THRESHOLD for view in views)


def evaluate_probabilities(example: Example, probabilities: FloatArray) -> ImageResult:
    """Compare `probabilities` (H, W, 2) with the labels of `example`."""
    pixel_counts = {}
    for label, mask in example.read_masks().items():
        height, width = mask.shape
        predicted = resize_image(probabilities[..., LABELS.index(label)], width, height) > MASK_THRESHOLD
        pixel_counts[label] = PixelCounts.from_masks(predicted, mask)
    return ImageResult(example, bool(probabilities.max() > DETECTION_THRESHOLD), pixel_counts)


def train_teacher(train: Sequence[Example], val: Sequence[Example]) -> TeacherPredictor:
    """Train the teacher on the annotated examples of `train`. It can then predict any example of `train` or `val`."""
    require_extra("torch", "teacher", "Pseudo-labelling")
    from experiments.teacher import Teacher, extract_features

    annotated = [example for example in train if COMPLETE_ANNOTATION_TYPES & set(example.annotation_types.values())]
    if not annotated:
        raise InputError("the train split has no masks or negative images to train the teacher on")
    examples = [*train, *val]
    features = dict(zip((example.image for example in examples), extract_features(examples), strict=True))
    teacher = Teacher(annotated, [features[example.image] for example in annotated])
    return lambda example: teacher(features[example.image])


def print_validation_metrics(examples: Sequence[Example], runner: ModelRunner, teacher: TeacherPredictor) -> None:
    """Print the metrics of the segmenter, the teacher and their ensemble on `examples`."""
    results: dict[str, list[ImageResult]] = {}
    for example in examples:
        predictions = {"segmenter": predict_with_tta(runner, read_image(example.image)), "teacher": teacher(example)}
        predictions["ensemble"] = ensemble_predictions(predictions["segmenter"], predictions["teacher"])
        for name, probabilities in predictions.items():
            results.setdefault(name, []).append(evaluate_probabilities(example, probabilities))
    for name, model_results in results.items():
        print(f"{name} on val: {format_segmentation_summary(compute_segmentation_metrics(model_results))}")


def write_pseudo_labels(
    examples: Sequence[Example], runner: ModelRunner, teacher: TeacherPredictor, directory: Path
) -> tuple[list[Example], list[Example]]:
    """Write a PNG to `directory` for each incompletely annotated example whose prediction matches its labels.

    Returns:
        The examples that got a pseudo-label, and the positive examples that the ensemble missed.
    """
    labeled = []
    false_negatives = []
    for example in examples:
        if all(example.annotation_types.get(label) in COMPLETE_ANNOTATION_TYPES for label in LABELS):
            continue
        image = read_image(example.image)
        probabilities = ensemble_predictions(predict_with_tta(runner, image), teacher(example))
        if matches_image_labels(example, probabilities):
            blue_channel = np.zeros((LABEL_PX, LABEL_PX), np.uint8)
            pseudo_label = np.dstack([quantize_probabilities(probabilities), blue_channel])
            mark_uncertain_pixels(pseudo_label, image)
            Image.fromarray(pseudo_label).save(directory / f"{hash_image(example.image)}.png")
            labeled.append(example)
        elif example.has_image_level_positive:
            false_negatives.append(example)
    return labeled, false_negatives


def write_label_sheets(examples: Sequence[Example], directory: Path) -> None:
    """Write a contact sheet of the pseudo-labels in `directory`, for each dataset group of `examples`."""

    def draw_pseudo_label(example: Example) -> tuple[ImageArray, str]:
        image = resize_image(read_image(example.image), LABEL_PX, LABEL_PX).copy()
        pseudo_label = read_image(directory / f"{hash_image(example.image)}.png")
        for channel, label in enumerate(LABELS):
            draw_contour(image, pseudo_label[..., channel] > 255 * MASK_THRESHOLD, LABEL_COLORS[label], 1)
        return image, "model-labelled"

    for index, group in enumerate(sorted({example.group for example in examples})):
        group_examples = subsample([example for example in examples if example.group == group], IMAGES_PER_SHEET)
        write_contact_sheet(directory / SHEETS_DIRECTORY / f"{index}.png", map(draw_pseudo_label, group_examples))


def main(
    data: options.Data,
    output_directory: Annotated[Path, typer.Option("--out", help="A new directory for the pseudo-labels.")],
    model: options.Model = None,
    corpus: options.Corpus = None,
) -> None:
    """Write pseudo-labels and a list of hard examples for the train split."""
    runner = LiteRTRunner(resolve_model_path(model))
    (output_directory / SHEETS_DIRECTORY).mkdir(parents=True)
    with open_dataset(data, corpus, for_training=True) as dataset:
        train = [example for example in dataset.examples if example.split not in ("val", "test")]
        val = dataset.get_split("val")
        teacher = train_teacher(train, val)
        print_validation_metrics(val, runner, teacher)
        labeled, false_negatives = write_pseudo_labels(train, runner, teacher, output_directory)
        write_label_sheets(labeled, output_directory)

        negatives = (example for example in train if example.is_negative)
        hard_negatives = [example for example in negatives if is_hard_negative(runner, read_image(example.image))]
        cells = ((read_image(example.image), "hard") for example in hard_negatives[:IMAGES_PER_SHEET])
        write_contact_sheet(output_directory / SHEETS_DIRECTORY / "hard.png", cells)
        hard_hashes = [hash_image(example.image) for example in hard_negatives + false_negatives]
        (output_directory / HARD_EXAMPLES_FILE).write_text("\n".join(hard_hashes), "utf-8")
    print(
        f"{len(labeled):,} images are model-labelled; "
        f"{len(hard_negatives):,} negatives and {len(false_negatives):,} positives are hard examples"
    )


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
