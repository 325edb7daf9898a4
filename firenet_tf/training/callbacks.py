"""The per-step callback of a run: metric history, TensorBoard logs, validation and checkpoints."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import keras
import tensorflow as tf

from firenet_tf.errors import TrainingError
from firenet_tf.training.checkpoint import TrainingState, save_checkpoint
from firenet_tf.training.run_directory import CHECKPOINT_FILE, LOGS_DIRECTORY
from firenet_tf.utils.console import console

CHECKPOINT_INTERVAL_S = 20
LOSS_LOG_COUNT = 200
"""The number of points on the loss curve of a complete run."""

type Validator = Callable[[], Mapping[str, float | None]]
"""Evaluates the current weights and returns metrics by name. An undefined metric is None."""


class TrainingLogger:
    """Logs, validates and saves checkpoints at fixed fractions of the budget.

    Args:
        variables: The variables to save, by name.
        state: The state that the training loop updates. Metrics are appended to its history.
        validate: Computes the validation metrics.
        validation_count: The number of validation passes in a complete run.
        output_directory: The run directory.
    """

    def __init__(
        self,
        variables: Mapping[str, keras.Variable],
        state: TrainingState,
        validate: Validator,
        validation_count: int,
        output_directory: Path,
    ) -> None:
        self._variables = variables
        self._state = state
        self._validate = validate
        self._validation_count = validation_count
        self._output_directory = output_directory
        self._pending_losses: list[float] = []
        self._last_checkpoint_s = state.elapsed_s
        with self._handle_write_errors():
            self._summary_writer = tf.summary.create_file_writer(str(output_directory / LOGS_DIRECTORY))

    def on_train_batch_end(self, previous_progress: float, loss: float, learning_rate: float) -> None:
        """Handle a finished step, which advanced the state's progress from `previous_progress`."""
        state = self._state

        def is_due(count_per_run: int) -> bool:
            return int(state.progress * count_per_run) > int(previous_progress * count_per_run)

        self._pending_losses.append(loss)
        if is_due(LOSS_LOG_COUNT):
            self._log_metrics({"loss": fmean(self._pending_losses), "learning_rate": learning_rate})
            self._pending_losses.clear()
        if is_due(self._validation_count):
            self._run_validation()
        if is_due(self._validation_count) or state.elapsed_s - self._last_checkpoint_s >= CHECKPOINT_INTERVAL_S:
            with self._handle_write_errors():
                save_checkpoint(self._output_directory / CHECKPOINT_FILE, self._variables, state)
                self._summary_writer.flush()
            self._last_checkpoint_s = state.elapsed_s

    def _run_validation(self) -> None:
        metrics = {name: value for name, value in self._validate().items() if value is not None}
        self._log_metrics(metrics)
        position = f"{self._state.progress:4.0%}  step {self._state.step}"
        console.print(", ".join([position, *(f"{name} {value:.3f}" for name, value in metrics.items())]))

    def _log_metrics(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._state.history.setdefault(name, []).append((self._state.step, value))
            with self._handle_write_errors(), self._summary_writer.as_default():
                tf.summary.scalar(name, value, self._state.step)

    @contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message.partition("\n")[0]
            raise TrainingError(
                f"cannot write to {self._output_directory}: {cause}. The last checkpoint is intact; free disk space, "
                "and repeat the command to resume"
            ) from error
