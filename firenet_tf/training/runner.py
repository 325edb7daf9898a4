"""A complete run: train, export, evaluate and report."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.data.dataset import Dataset
from firenet_tf.errors import InputError
from firenet_tf.evaluation.evaluators import Metrics, get_evaluator
from firenet_tf.evaluation.keras_runner import KerasRunner
from firenet_tf.export.exporter import export_model
from firenet_tf.inference.runtime import LiteRTRunner, ModelRunner
from firenet_tf.presets import FLOAT32_FILE, INT8_FILE, KERAS_FILE, resolve_model_path
from firenet_tf.reports.run import TrainingSummary
from firenet_tf.training import run_directory
from firenet_tf.training.callbacks import TrainingLogger
from firenet_tf.training.checkpoint import TrainingState, restore_checkpoint
from firenet_tf.training.distribution import Distribution, WorkerLostError
from firenet_tf.training.initialization import is_fine_tuning, load_initial_weights
from firenet_tf.training.loop import fit
from firenet_tf.training.migration import migrate_run
from firenet_tf.training.tasks import get_task_class
from firenet_tf.training.tasks.base import ReportArguments, Task
from firenet_tf.training.trainer import Trainer
from firenet_tf.utils.console import console
from firenet_tf.utils.files import lock_directory

MAX_MONITORED_IMAGES = 700
"""A limit on the validation images used during training. Threshold selection and the final metrics use all of them."""


def run_experiment(name: str, experiment: ExperimentConfig, dataset: Dataset, output_directory: Path) -> list[str]:
    """Start or resume the run in `output_directory`, and export and evaluate its model.

    Returns:
        The messages of the errors that did not stop the run: skipped images and rejected exports.
    """
    distribution = Distribution()
    task_class = get_task_class(experiment)
    splits = task_class.read_splits(name, experiment, dataset)
    task = task_class(name, experiment, dataset, splits)

    if not distribution.is_chief:
        with distribution.handle_worker_errors():
            train_model(task, output_directory, distribution)
            console.print("Training is complete. The chief worker exports the model and writes the report")
            distribution.wait_at_barrier()
        return splits.errors

    with lock_directory(output_directory):
        task.experiment = migrate_run(output_directory, task.experiment, splits.train)
        initial_metrics = _evaluate_initial_model(task)
        with distribution.handle_worker_errors():
            state = train_model(task, output_directory, distribution)
        summary = _export_and_report(task, state, initial_metrics, output_directory)
    _print_summary(task, summary, output_directory)
    with suppress(WorkerLostError), distribution.handle_worker_errors():  # The results are already written.
        distribution.wait_at_barrier()
    return summary.problems


def train_model(task: Task[Any], output_directory: Path, distribution: Distribution) -> TrainingState:
    """Train `task.model` and return the final state. Only the chief reads or writes `output_directory`."""
    experiment = task.experiment
    train_examples = task.splits.train
    _check_distribution(task, distribution)
    console.print(f"Training on {distribution.describe_devices()}")
    sampler = task.build_sampler()
    # Several replicas train a mirrored clone, so that validation and export never wait for another worker.
    with distribution.strategy.scope():
        mirrored_task = task.clone() if distribution.replica_count > 1 else task
        trainer = Trainer(mirrored_task.model, mirrored_task.compute_loss, experiment)
    validate_task = task.build_validator(MAX_MONITORED_IMAGES)

    def validate() -> Mapping[str, float | None]:
        _copy_weights(mirrored_task, task)
        return validate_task()

    state = TrainingState()
    logger = None
    if distribution.is_chief:
        if run_directory.is_resumable(output_directory, experiment, train_examples):
            state = restore_checkpoint(output_directory / run_directory.CHECKPOINT_FILE, trainer.variables)
            console.print(f"Resuming from step {state.step}")
        else:
            console.print(f"Starting from {experiment.start_from}, on {len(train_examples):,} images")
            load_initial_weights(task.model, experiment, sampler)
            _copy_weights(task, mirrored_task)
            run_directory.archive_previous_run(output_directory)
        run_directory.write_settings(
            output_directory, experiment, train_examples, task.dataset.path, task.dataset.format_override
        )
        logger = TrainingLogger(trainer.variables, state, validate, experiment.validations, output_directory)
    distribution.broadcast_variables(list(trainer.variables.values()))
    step, state.elapsed_s = distribution.broadcast([state.step, state.elapsed_s], np.float64).tolist()
    state.step = int(step)
    fit(trainer, sampler, experiment, state, logger, distribution)
    _copy_weights(mirrored_task, task)
    return state


def _check_distribution(task: Task[Any], distribution: Distribution) -> None:
    """Check that the batch divides among the replicas, and that this worker has the chief's config and data."""
    batch_size = task.experiment.batch_size
    replica_count = distribution.replica_count
    if batch_size % replica_count:
        nearest_size = max(1, round(batch_size / replica_count)) * replica_count
        raise InputError(f"batch_size must be a multiple of the {replica_count} devices, such as {nearest_size}")
    digest_bytes = list(bytes.fromhex(run_directory.hash_config(task.experiment, task.splits.train)))
    if not np.array_equal(distribution.broadcast(digest_bytes), digest_bytes):
        raise InputError("this worker's settings or data differ from the chief's; give all workers the same options")


def _copy_weights(source: Task[Any], target: Task[Any]) -> None:
    if source is not target:
        target.model.set_weights(source.model.get_weights())


def _evaluate_initial_model(task: Task[Any]) -> Metrics | None:
    """Return the validation metrics of the model being fine-tuned, from its int8 export if it has one.

    Return None if the run does not start from a FireNet model for the same task.
    """
    if not is_fine_tuning(task.experiment.start_from):
        return None
    keras_path = resolve_model_path(task.experiment.start_from, KERAS_FILE)
    int8_path = keras_path.with_name(INT8_FILE)
    has_int8_export = keras_path.name == KERAS_FILE and int8_path.exists()
    try:
        runner: ModelRunner = LiteRTRunner(int8_path) if has_int8_export else KerasRunner.load(keras_path)
    except InputError:  # A file saved by Keras alone has no thresholds.
        return None
    evaluator = get_evaluator(task.metadata)
    return evaluator.evaluate(runner, task.splits.val) if get_evaluator(runner.metadata) is evaluator else None


def _export_and_report(
    task: Task[Any], state: TrainingState, initial_metrics: Metrics | None, output_directory: Path
) -> TrainingSummary:
    """Write the model files, evaluate the preferred one, and write `figures.json` and the report."""
    splits = task.splits
    model = task.finalize_model(output_directory)
    console.print("Exporting, and checking each file against Keras")
    export = export_model(model, task.metadata, splits.train, splits.val, output_directory)
    for reason in export.rejections.values():
        console.print(f"error: {reason}")

    file_name = next((name for name in (INT8_FILE, FLOAT32_FILE) if name not in export.rejections), KERAS_FILE)
    exported_model = KerasRunner(model, export.metadata) if file_name == KERAS_FILE else output_directory / file_name
    evaluator = get_evaluator(task.metadata)
    predictor = evaluator.create_predictor(exported_model, None, True)
    results = [evaluator.evaluate_example(predictor, example) for example in splits.evaluation_examples]
    summary = TrainingSummary(
        name=task.name,
        data=task.dataset.description,
        generated=task.dataset.is_generated,
        split="test" if splits.test else "val",
        file=file_name,
        figures=evaluator.compute_metrics(results),
        val=export.validation_metrics,
        thresholds=export.metadata.thresholds,
        parameters=model.count_params(),
        steps=state.step,
        minutes=state.elapsed_s / 60,
        problems=[*splits.errors, *export.rejections.values()],
        stages=task.stage_metrics,
        notes=list(splits.notes),
        start=task.experiment.start_from,
        before=initial_metrics,
    )
    (output_directory / run_directory.METRICS_FILE).write_text(summary.model_dump_json(indent=1), encoding="utf-8")
    config_json = json.dumps(task.experiment.model_dump(), indent=2)
    report_path = output_directory / run_directory.REPORT_FILE
    task.write_report(ReportArguments(report_path, summary, state.history, config_json, results), predictor)
    return summary


def _print_summary(task: Task[Any], summary: TrainingSummary, output_directory: Path) -> None:
    format_summary = get_evaluator(task.metadata).format_summary
    if summary.before:
        print(f"Before, on val: {format_summary(summary.before)}")
        print(f"After, on val: {format_summary(summary.val[summary.file])}")
    print(f"{summary.file} on {summary.split} of {summary.data}: {format_summary(summary.figures)}")
    print(f"Report: {output_directory / run_directory.REPORT_FILE}")
