"""Ablates the classifier's training stages over several seeds. Finished runs in `--out` are reused.

python experiments/benchmarks/classifier_parts.py cls_250 --data public --seeds 3
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from experiments.benchmarks.utils import format_markdown_table, format_mean_and_deviation, train_or_load_run
from firenet_tf.cli import options
from firenet_tf.evaluation.classification import count_errors


def format_stage_row(stage: str, metrics_by_seed: Sequence[Mapping[str, Any]]) -> list[str]:
    val_losses: list[Any] = [metrics.get("val_loss") for metrics in metrics_by_seed]  # Runs before 0.7.0 store none.
    return [
        stage,
        format_mean_and_deviation([100 * metrics["accuracy"] for metrics in metrics_by_seed], ".2f"),
        ", ".join(str(count_errors(metrics)) for metrics in metrics_by_seed),
        format_mean_and_deviation([metrics["loss"] for metrics in metrics_by_seed], ".3f"),
        "" if None in val_losses else format_mean_and_deviation(val_losses, ".3f"),
    ]


def main(
    name: options.ExperimentName,
    data: options.Data = "public",
    seed_count: Annotated[int, typer.Option("--seeds", min=2)] = 3,
    output_directory: Annotated[Path, typer.Option("--out")] = Path("runs/parts"),
    overrides: options.Overrides = None,
    corpus: options.Corpus = None,
) -> None:
    runs = [
        train_or_load_run(name, data, output_directory / f"{name}_{seed}", [*(overrides or []), f"seed={seed}"], corpus)
        for seed in range(seed_count)
    ]
    first_run = runs[0]
    rows = [format_stage_row(stage, [run["stages"][stage] for run in runs]) for stage in first_run["stages"]]
    print(f"{name} on {first_run['split']} of {first_run['data']}: mean ± standard deviation of {seed_count} seeds\n")
    print(format_markdown_table(("stage", "accuracy, %", "errors, by seed", "log loss", "log loss on val"), rows))


if __name__ == "__main__":
    typer.run(main)
