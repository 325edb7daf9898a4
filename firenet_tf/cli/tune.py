"""`firenet tune`."""

import os
import shlex
import socket
import uuid
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, require_tensorflow
from firenet_tf.errors import InputError, TrainingError

ObjectiveName = StrEnum(
    "ObjectiveName", ["dice", "false_alarms", "found", "accuracy", "recall", "specificity", "latency"]
)
ADDRESS_METAVAR = "[HOST:]PORT"


def tune(
    name: options.ExperimentName,
    algorithm: Annotated[
        Literal["firefly", "waterwheel"], typer.Option("--oracle", help="The search algorithm.")
    ] = "firefly",
    trial_count: Annotated[
        int, typer.Option("--trials", min=1, max=100_000, help="Total number of trials, including finished ones.")
    ] = 20,
    objective_names: Annotated[
        list[ObjectiveName] | None,
        typer.Option("--objective", help="Repeat it for a Pareto front.", show_default="dice, or accuracy"),
    ] = None,
    data: options.Data = "sample",
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", file_okay=False, help="The search directory.", show_default="runs/NAME_ORACLE"),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Training time for each trial.", show_default="2, or 0.1 on the sample")
    ] = None,
    overrides: options.Overrides = None,
    settings: options.OverridesFile = None,
    corpus: options.Corpus = None,
    data_format: options.DataFormat = None,
    seed: Annotated[int, typer.Option(min=0, help="The oracle's random seed.")] = 0,
    surrogate: Annotated[
        bool, typer.Option(help="Let a Gaussian process select among the algorithm's proposals.")
    ] = True,
    serve: Annotated[
        str | None,
        typer.Option(metavar=ADDRESS_METAVAR, help="Run as the chief of a parallel search; on loopback by default."),
    ] = None,
    join: Annotated[
        str | None, typer.Option(metavar=ADDRESS_METAVAR, help="Run as a worker for the chief at this address.")
    ] = None,
) -> None:
    """Search for an experiment's best settings. Repeat the command to resume, or raise --trials to extend."""
    from firenet_tf.config.loader import load_experiment

    if serve and join:
        raise InputError("give --serve or --join, not both")
    # An invalid setting is reported before the slow import of TensorFlow.
    experiment = load_experiment(name, options.add_time_override(overrides, minutes), settings)
    if address := serve or join:
        _configure_parallel_search(address, is_chief=bool(serve))
    require_tensorflow("Tuning")
    from firenet_tf.data.loading import open_dataset
    from firenet_tf.training.search.runner import BEST_SETTINGS_FILE, REPORT_FILE, run_search
    from firenet_tf.tuning.oracles.tensorboard import TENSORBOARD_DIRECTORY

    output_directory = output_directory or Path("runs", f"{name}_{algorithm}")
    with open_dataset(data, corpus, for_training=True, data_format=data_format) as dataset:
        oracle, splits = run_search(
            name,
            experiment,
            dataset,
            output_directory,
            algorithm=algorithm,
            trial_count=trial_count,
            objective_names=objective_names or [],
            seed=seed,
            use_surrogate=surrogate,
        )
    if oracle:
        pareto_front = oracle.pareto_front()
        if not pareto_front:
            raise TrainingError(f"every trial failed; {output_directory / REPORT_FILE} lists the causes")
        best_trial = pareto_front[0]
        results = ", ".join(f"{metric} {value:.3f}" for metric, value in best_trial["results"].items())
        dashboard_command = ["tensorboard", "--logdir", str(output_directory / TENSORBOARD_DIRECTORY)]
        train_command = ["firenet", "train", name, "--data", data]
        if data_format:
            train_command += ["--data-format", data_format]
        if corpus:
            train_command += ["--corpus", str(corpus)]
        train_command += ["--settings", str(output_directory / BEST_SETTINGS_FILE)]
        print(f"Best on val of {dataset.description}: trial {best_trial['trial_id']}, {results}")
        print(f"Report: {output_directory / REPORT_FILE}")
        print(f"Dashboard: {shlex.join(dashboard_command)}")
        print(f"Train with it: {shlex.join(train_command)}")
    if splits.errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _configure_parallel_search(address: str, is_chief: bool) -> None:
    """Set the environment variables from which Keras Tuner reads the chief's `address` and this process's role."""
    host, _, port = address.rpartition(":")
    host = host or "127.0.0.1"
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"{address} is not {ADDRESS_METAVAR}")
    if is_chief:
        # Fail if the port is in use. gRPC would share it, and two searches would receive each other's workers.
        socket.create_server((host, int(port))).close()
    os.environ["KERASTUNER_ORACLE_IP"] = host
    os.environ["KERASTUNER_ORACLE_PORT"] = port
    os.environ["KERASTUNER_TUNER_ID"] = "chief" if is_chief else f"worker-{uuid.uuid4().hex[:8]}"
