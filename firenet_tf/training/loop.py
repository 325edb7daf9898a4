"""The training loop, with a budget in steps or minutes."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.data.pipeline import build_batch_dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.errors import InputError
from firenet_tf.training.callbacks import TrainingLogger
from firenet_tf.training.checkpoint import DivergenceError, TrainingState
from firenet_tf.training.distribution import Distribution
from firenet_tf.training.mixed_precision import use_mixed_precision
from firenet_tf.training.optimizers import compute_learning_rate
from firenet_tf.training.trainer import Trainer
from firenet_tf.utils.console import create_progress_bar


class Phase(NamedTuple):
    """The settings for which one training step function is compiled."""

    crop_px: int
    freeze_batch_norm: bool


def fit(
    trainer: Trainer,
    sampler: CropSampler,
    experiment: ExperimentConfig,
    state: TrainingState,
    logger: TrainingLogger | None,
    distribution: Distribution | None = None,
) -> None:
    """Train until `experiment.steps` or `experiment.minutes` is reached.

    Args:
        trainer: The model and its optimizers.
        sampler: The source of training crops.
        experiment: The config, with a resolved budget.
        state: The state to continue from. It is updated in place.
        logger: Called after each step. None for non-chief workers and search trials.
        distribution: The strategy in whose scope `trainer` was created. None for a single device.

    Raises:
        DivergenceError: The loss is NaN or infinite.
    """
    state.progress = _compute_progress(experiment, state)
    phase = None
    with create_progress_bar() as progress_bar:
        progress_task = progress_bar.add_task("starting", total=1)
        while state.progress < 1:
            previous_progress = state.progress
            previous_phase = phase
            phase = _get_phase(experiment, state.progress)
            if phase != previous_phase:
                train_step = trainer.make_train_function(phase.freeze_batch_norm)
                batches = _iterate_batches(sampler, phase.crop_px, experiment.batch_size, state.step, distribution)
            learning_rate = compute_learning_rate(experiment.schedule, state.step, state.progress)

            start_s = time.monotonic()
            images, targets = next(batches)
            with use_mixed_precision(experiment.bfloat16):
                loss = float(train_step(images, targets, tf.constant(learning_rate, tf.float32)))
            if not math.isfinite(loss):
                raise DivergenceError(state.step)

            state.step += 1
            if phase == previous_phase:  # The first step of a phase includes compilation, which is outside the budget.
                state.elapsed_s += time.monotonic() - start_s
            if distribution:  # All workers use the chief's clock, so that they stop at the same step.
                state.elapsed_s = float(distribution.broadcast([state.elapsed_s], np.float64)[0])
            state.progress = _compute_progress(experiment, state)
            description = f"step {state.step}, loss {loss:.3f}"
            progress_bar.update(progress_task, completed=state.progress, description=description)
            if logger:
                logger.on_train_batch_end(previous_progress, loss, learning_rate)


def _compute_progress(experiment: ExperimentConfig, state: TrainingState) -> float:
    step_fraction = state.step / experiment.steps if experiment.steps else 0
    time_fraction = state.elapsed_s / (60 * experiment.minutes) if experiment.minutes else 0
    return min(1, max(step_fraction, time_fraction))


def _get_phase(experiment: ExperimentConfig, progress: float) -> Phase:
    return Phase(experiment.get_crop_size(progress), progress >= experiment.schedule.freeze_bn_start)


def _iterate_batches(
    sampler: CropSampler, crop_px: int, batch_size: int, first_step: int, distribution: Distribution | None
) -> Iterator[Any]:
    """Yield the (images, targets) batch of each step from `first_step` on, without end."""
    first_index = first_step * batch_size
    build_shard = partial(build_batch_dataset, sampler, crop_px, batch_size, first_index)
    try:
        for batch in distribution.distribute_dataset(build_shard) if distribution else build_shard():
            yield batch
            first_index += batch_size
    except tf.errors.InvalidArgumentError:
        # tf.data discards the type of a Python exception. Sampling is deterministic, so repeating it recovers the type.
        try:
            for index in range(first_index, first_index + batch_size):
                sampler.sample(index, crop_px)
        except InputError as error:
            raise InputError(f"the data changed during training: {error}") from error
        raise
