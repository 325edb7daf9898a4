"""`firenet train`, which `experiments/run.py` also runs."""

from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, require_tensorflow


def train(
    name: options.ExperimentName,
    data: options.Data = "sample",
    output_directory: Annotated[
        Path | None, typer.Option("--out", file_okay=False, help="The run directory.", show_default="runs/NAME")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Time limit for training steps, excluding validation and export.")
    ] = None,
    overrides: options.Overrides = None,
    settings: options.OverridesFile = None,
    corpus: options.Corpus = None,
    data_format: options.DataFormat = None,
) -> None:
    """Train, evaluate, export and report. Repeat the command to resume an interrupted run."""
    from firenet_tf.config.loader import load_experiment

    # An invalid setting is reported before the slow import of TensorFlow.
    experiment = load_experiment(name, options.add_time_override(overrides, minutes), settings)
    require_tensorflow("Training")
    from firenet_tf.data.loading import open_dataset
    from firenet_tf.training.runner import run_experiment

    with open_dataset(data, corpus, for_training=True, data_format=data_format) as dataset:
        errors = run_experiment(name, experiment, dataset, output_directory or Path("runs", name))
    if errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
