"""Ablates the augmentations and losses that aim at unseen cameras, one at a time, on the robustness suite.

python experiments/benchmarks/remedies.py --data public --labels runs/labels [--only NAME]

Each arm has the same number of steps. Lookout cameras are held out from training, so their Dice measures
generalization to an unseen source. Finished arms are cached in `--out`, which several processes may share.
"""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from experiments.benchmarks.result_cache import cache_result
from experiments.benchmarks.short_training import train_int8_model
from experiments.benchmarks.utils import format_markdown_table
from firenet_tf import Detector
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.config.loader import load_experiment
from firenet_tf.data.loading import open_dataset
from firenet_tf.errors import InputError
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR, Metrics
from firenet_tf.evaluation.formatting import format_metric, format_percent
from firenet_tf.evaluation.robustness.suite import evaluate_conditions
from firenet_tf.training.splits import read_splits
from firenet_tf.training.tasks.segmentation import SegmenterTask

HELD_OUT_GROUP = "smoke-tower"
BASE_OVERRIDES = [
    "augment.harsh=0",
    "augment.spot_fires=0",
    "augment.plumes=0",
    "augment.inlays=0",
    "loss.strays=0",
    f"augment.group_weights.{HELD_OUT_GROUP}=0",
    "model.encoder.relu_stages=3",
    "schedule.warmup_steps=50",
]
ABLATIONS = {
    "the base": [],
    "ReLU throughout": ["model.encoder.relu_stages=6"],
    "harsh cameras": ["augment.harsh=0.3"],  # Camera artifacts.
    "spot fires": ["augment.spot_fires=0.3"],
    "generated plumes": ["augment.plumes=0.25"],  # Synthetic smoke.
    "inlays": ["augment.inlays=0.25"],  # Mosaic.
    "model labels": ["augment.model_labels={labels}"],  # Pseudo-labels.
    "model labels and hard negatives": ["augment.model_labels={labels}", "augment.hard_negatives=3"],
    "tilts": ["augment.tilt_deg=15"],  # Random rotation.
    "autumn and snow": ["augment.seasons=0.25"],
    "video smear": ["augment.smear=0.25"],  # Video compression artifacts.
    "a loss on stray peaks": ["loss.strays=0.06"],  # The false positive peak loss.
    "no blur, JPEG, noise or haze": [f"augment.{name}=0" for name in ("blur", "compression", "noise", "haze")],
    "no pasting": ["augment.copy_paste=0"],  # No Copy-Paste.
}
"""The config overrides of each arm. Its name is a value of `--only`, and the stem of its cached result file."""
ROBUSTNESS_COLUMNS = [
    ("poor video", "mean_dice"),
    ("poor video", "false_alarms"),
    ("flames of 10 to 20 px", "mean_dice"),
    ("flames of 20 to 60 px", "mean_dice"),
    ("faint plumes", "mean_dice"),
    ("mirrored to 5280 px, each tile", "false_alarms"),
    ("mirrored to 5280 px, 40 px flames", "found"),
]
"""The condition and the metric of each column."""


def train_and_evaluate(task: SegmenterTask) -> Metrics:
    """Train the model of `task`, and return the validation metrics of its int8 export at the default thresholds."""
    runner = train_int8_model(task)
    conditions = {condition for condition, _ in ROBUSTNESS_COLUMNS}
    return {
        **SEGMENTATION_EVALUATOR.evaluate(runner, task.splits.val),
        "robustness": evaluate_conditions(Detector(runner, check_quality=False), task.splits.val, conditions),
    }


def format_ablation_row(name: str, metrics: Mapping[str, Any], mask_groups: list[str]) -> list[str]:
    """Return the row of arm `name`. Each of `mask_groups` gets a cell with the Dice of its better class."""
    cells = [name]
    for group in mask_groups:
        dice_scores = [dice for dice in metrics["groups"][group]["dice"].values() if dice is not None]
        cells.append(format_metric(max(dice_scores, default=None)))
    cells += [format_percent(metrics["false_alarms"]), format_percent(metrics["found"])]
    for condition, metric in ROBUSTNESS_COLUMNS:
        value = metrics["robustness"].get(condition, {}).get(metric)  # The data may lack images for a condition.
        cells.append(format_metric(value) if metric == "mean_dice" else format_percent(value))
    return cells


def main(
    data: options.Data,
    label_directory: Annotated[Path, typer.Option("--labels", help="The pseudo-labels from experiments/label.py.")],
    corpus: options.Corpus = None,
    output_directory: Annotated[Path, typer.Option("--out")] = Path("runs/remedies"),
    steps: Annotated[int, typer.Option(min=1, help="The training steps of each arm.")] = 400,
    selected_names: Annotated[list[str] | None, typer.Option("--only", help="Train only this arm.")] = None,
) -> None:
    unknown_names = set(selected_names or ()) - set(ABLATIONS)
    if unknown_names:
        raise InputError(f"--only: there is no arm {min(unknown_names)!r}; choose from {list(ABLATIONS)}")
    output_directory.mkdir(parents=True, exist_ok=True)
    result_paths = {name: output_directory / f"{name}.json" for name in ABLATIONS}
    with open_dataset(data, corpus) as dataset:
        splits = read_splits("Ablation", dataset, include_unlabeled=True)

        def run_ablation(name: str) -> dict[str, Any]:
            overrides = [*BASE_OVERRIDES, f"steps={steps}"]
            overrides += [override.format(labels=label_directory) for override in ABLATIONS[name]]
            return train_and_evaluate(SegmenterTask(name, load_experiment("seg_512", overrides), dataset, splits))

        for name in selected_names or ABLATIONS:
            cache_result(result_paths[name], partial(run_ablation, name))

    mask_groups = sorted({example.group for example in splits.val if "mask" in example.annotation_types.values()})
    rows = [
        format_ablation_row(name, json.loads(path.read_bytes()), mask_groups)
        for name, path in result_paths.items()
        if path.exists()
    ]
    robustness_titles = [f"{condition}: {metric}" for condition, metric in ROBUSTNESS_COLUMNS]
    print(format_markdown_table(("arm", *mask_groups, "false alarms", "found", *robustness_titles), rows))


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
