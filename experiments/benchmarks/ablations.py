"""Removes each component of the segmentation paper's network from `seg_512`, over several seeds.

python experiments/benchmarks/ablations.py --data public-core --seeds 3

Finished runs are cached in `--out`, which several processes may share.
"""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import keras
import typer

from experiments.benchmarks.result_cache import cache_result
from experiments.benchmarks.short_training import train_int8_model
from experiments.benchmarks.utils import format_markdown_table, format_mean_and_deviation
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.config.loader import load_experiment
from firenet_tf.data.dataset import Dataset
from firenet_tf.data.loading import open_dataset
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR
from firenet_tf.training.splits import read_splits
from firenet_tf.training.tasks.segmentation import SegmenterTask

FULL_MODEL = "full model"
ABLATIONS = {
    FULL_MODEL: [],
    "no attention gates": ["model.attention_gates=false"],
    "no second FPN path": ["model.bidirectional_fpn=false"],
    "no detail branch": ["model.detail_branch=false"],
    "no nested decoder": ["model.nested_decoder=false"],
}
"""The config overrides of each arm."""
DEFAULT_STEPS = 600

Steps = Annotated[int, typer.Option(min=1, help="The training steps of each ablation.")]
SeedCount = Annotated[int, typer.Option("--seeds", min=1, help="The number of runs of each ablation.")]
type AblationResults = Mapping[str, Sequence[Mapping[str, Any]]]
"""By arm, for each seed: `parameters`, and the metrics on `val` and `test`."""


def run_ablations(dataset: Dataset, overrides: Sequence[str], seed_count: int, directory: Path) -> AblationResults:
    """Train the runs that `directory` lacks, and return the results of each seed that all arms have finished."""
    splits = read_splits("Ablation", dataset)
    directory.mkdir(parents=True, exist_ok=True)
    paths = {(seed, name): directory / f"{name} {seed}.json" for seed, name in product(range(seed_count), ABLATIONS)}

    def run_ablation(name: str, seed: int) -> dict[str, Any]:
        keras.utils.clear_session()
        experiment = load_experiment("seg_512", [*overrides, *ABLATIONS[name], f"seed={seed}"])
        return train_and_evaluate(SegmenterTask(name, experiment, dataset, splits))

    for (seed, name), path in paths.items():
        cache_result(path, partial(run_ablation, name, seed))
    seeds = [seed for seed in range(seed_count) if all(paths[seed, name].exists() for name in ABLATIONS)]
    return {name: [json.loads(paths[seed, name].read_bytes()) for seed in seeds] for name in ABLATIONS}


def train_and_evaluate(task: SegmenterTask) -> dict[str, Any]:
    """Train the model of `task`, and evaluate its int8 export at the default thresholds."""
    runner = train_int8_model(task)
    return {
        "parameters": task.model.count_params(),
        "val": SEGMENTATION_EVALUATOR.evaluate(runner, task.splits.val),
        "test": SEGMENTATION_EVALUATOR.evaluate(runner, task.splits.evaluation_examples),
    }


def format_ablation_table(results: AblationResults) -> str:
    """Return each arm's metrics, and its differences from the full model's run with the same seed and so crops."""
    rows = []
    for name, runs in results.items():
        if not runs:
            continue
        cells = [name, f"{runs[0]['parameters']:,}"]
        for split in "val", "test":
            scores = [run[split]["mean_dice"] for run in runs]
            references = [run[split]["mean_dice"] for run in results[FULL_MODEL]]
            differences = [score - reference for score, reference in zip(scores, references, strict=True)]
            cells += [
                format_mean_and_deviation(scores, ".3f"),
                "" if name == FULL_MODEL else format_mean_and_deviation(differences, "+.3f"),
            ]
        for metric in "false_alarms", "found":
            rates = [run["test"][metric] for run in runs]
            cells.append("" if None in rates else format_mean_and_deviation(rates, ".1%"))
        rows.append(cells)
    header = ("model", "parameters", "val mean Dice", "change", "test mean Dice", "change", "false alarms", "found")
    return format_markdown_table(header, rows)


def main(
    data: options.Data = "public",
    steps: Steps = DEFAULT_STEPS,
    seed_count: SeedCount = 3,
    output_directory: Annotated[Path, typer.Option("--out")] = Path("runs/ablations"),
    overrides: options.Overrides = None,
    corpus: options.Corpus = None,
) -> None:
    with open_dataset(data, corpus) as dataset:
        results = run_ablations(dataset, [*(overrides or []), f"steps={steps}"], seed_count, output_directory)
    print(f"On {dataset.description}: mean ± standard deviation of {len(results[FULL_MODEL])} seeds\n")
    print(format_ablation_table(results))


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
