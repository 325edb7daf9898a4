"""Checks that each segmenter, at its full size, can overfit a few real images.

python experiments/benchmarks/overfit.py [NAME...] --data public

Each starts from random weights and trains with AdamW and no augmentation. It stops when the Dice of its worse class,
or the AP50 of an instance model, exceeds 0.9 on the training images.
"""

from itertools import islice
from typing import Annotated, NamedTuple

import numpy as np
import typer

from experiments.benchmarks.utils import Timer, format_markdown_table
from firenet_tf import Detector
from firenet_tf.classes import Label
from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, handle_cli_errors, require_tensorflow
from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.instances import label_connected_components
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.splits import subsample
from firenet_tf.errors import InputError
from firenet_tf.evaluation.coco_ap import evaluate_average_precision, lower_score_threshold
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR
from firenet_tf.inference.runtime import ModelRunner

EXPERIMENT_NAMES = [
    "seg_512",
    "seg_512_instances",
    "seg_320_paper",
    "seg_512_paper",
    "seg_550_paper",
    "seg_700_paper",
    "seg_512_paper_b4",
    "seg_512_paper_resnet101",
]
IMAGE_COUNTS: dict[Label, int] = {"fire": 1, "smoke": 2}
MAX_SCANNED_IMAGES = 1000
TARGET_SCORE = 0.9
STEPS_PER_EVALUATION = 10
MAX_STEPS = 400
LEARNING_RATE = 1.5e-3
DISABLED_AUGMENTATIONS = (
    "horizontal_flip",
    "color_jitter",
    "haze",
    "blur",
    "noise",
    "compression",
    "copy_paste",
    "max_log_aspect_ratio",
)
OVERRIDES = [
    "start_from=scratch",
    "frozen_stages=0",
    "schedule.optimizer=adamw",
    "model.encoder.bn_folded_stages=0",
    "model.dropout=[0,0]",
    "augment.scale_range=[1,1]",
    *(f"augment.{name}=0" for name in DISABLED_AUGMENTATIONS),
]


class OverfitResult(NamedTuple):
    parameter_count: int
    step_count: int
    score: float


def has_simple_mask(example: Example, label: Label) -> bool:
    """Return whether the only annotation is a `label` mask of at most two components that covers 5% to 33%."""
    if example.annotation_types != {label: "mask"}:
        return False
    mask = example.read_masks()[label]
    return bool(0.05 < mask.mean() < 0.33 and label_connected_components(mask).max() <= 2)


def select_examples(dataset: Dataset) -> list[Example]:
    """Return `IMAGE_COUNTS` training examples of each class that have simple masks."""
    candidates = subsample(dataset.get_split("train"), MAX_SCANNED_IMAGES)
    examples = []
    for label, count in IMAGE_COUNTS.items():
        matches = list(islice((example for example in candidates if has_simple_mask(example, label)), count))
        if len(matches) < count:
            raise InputError(f"{dataset.description} has {len(matches)} simple {label} masks, but {count} are needed")
        examples += matches
    return examples


def compute_score(runner: ModelRunner, examples: list[Example], has_instance_head: bool) -> float:
    """Return AP50 for a model with an instance head, and otherwise the Dice of the worse class."""
    if has_instance_head:
        detector = Detector(runner, check_quality=False)
        lower_score_threshold(detector)
        return evaluate_average_precision(detector, examples)["AP50"]
    dice_by_label = SEGMENTATION_EVALUATOR.evaluate(runner, examples)["dice"]
    return min(dice for dice in dice_by_label.values() if dice is not None)


def overfit_experiment(name: str, dataset: Dataset, examples: list[Example]) -> OverfitResult:
    """Train the model of experiment `name` on one fixed batch of `examples`, until it exceeds `TARGET_SCORE`."""
    import keras
    import tensorflow as tf

    from firenet_tf.config.loader import load_experiment
    from firenet_tf.data.sampler import CropSampler
    from firenet_tf.evaluation.keras_runner import KerasRunner
    from firenet_tf.models import SyncNorm
    from firenet_tf.training.mixed_precision import use_mixed_precision
    from firenet_tf.training.splits import Splits
    from firenet_tf.training.tasks import get_task_class
    from firenet_tf.training.trainer import Trainer

    keras.backend.clear_session()
    experiment = load_experiment(name, OVERRIDES)
    task = get_task_class(experiment)(name, experiment, dataset, Splits(examples, examples, [], [], []))
    for layer in task.model.layers:
        if isinstance(layer, SyncNorm):
            layer.momentum = 0  # There is only one batch, so its statistics are those of the population.
    size_px = experiment.input_px
    has_instance_head = bool(experiment.model.instances)
    samplers = [CropSampler([example], size_px, experiment.augment, 0, has_instance_head) for example in examples]
    samples = [sampler.sample(0, size_px) for sampler in samplers]
    images, targets = map(np.stack, zip(*samples, strict=True))
    train_step = Trainer(task.model, task.compute_loss, experiment).make_train_function(False)
    runner = KerasRunner(task.model, task.metadata)
    # The step with rate 0 updates only the batch normalization statistics, so that they match the final weights.
    learning_rates = [LEARNING_RATE] * (STEPS_PER_EVALUATION - 1) + [0.0]

    step_count = 0
    score = 0.0
    while score <= TARGET_SCORE and step_count < MAX_STEPS:
        with use_mixed_precision(True):
            for learning_rate in learning_rates:
                train_step(images, targets, tf.constant(learning_rate))
        step_count += STEPS_PER_EVALUATION
        score = compute_score(runner, examples, has_instance_head)
    return OverfitResult(task.model.count_params(), step_count, score)


def main(
    names: Annotated[list[str] | None, typer.Argument(help="The experiments to check.", show_default="all")] = None,
    data: options.Data = "public",
    corpus: options.Corpus = None,
) -> None:
    require_tensorflow("Training")
    timer = Timer()
    rows = []
    scores = []
    with open_dataset(data, corpus) as dataset:
        examples = select_examples(dataset)
        print(f"On {len(examples)} images of {dataset.description}\n", flush=True)
        for name in names or EXPERIMENT_NAMES:
            with timer:
                parameter_count, step_count, score = overfit_experiment(name, dataset, examples)
            seconds = timer.durations_s[-1]
            rows.append((f"`{name}`", f"{parameter_count / 1e6:.1f}M", step_count, f"{seconds:.0f}", f"{score:.3f}"))
            scores.append(score)
    print(format_markdown_table(("experiment", "parameters", "steps", "seconds", "Dice, or AP50"), rows))
    if min(scores) <= TARGET_SCORE:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
