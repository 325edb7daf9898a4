"""Compares the accuracy of exported files with that of their Keras model."""

from collections.abc import Sequence

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.evaluators import Metrics, get_evaluator
from firenet_tf.export.conversion import ConversionError
from firenet_tf.inference.runtime import ModelRunner
from firenet_tf.presets import KERAS_FILE

MAX_METRIC_DROP = 0.01
"""A file is rejected if its primary validation metric is lower than the Keras model's by more than this."""


class ParityCheck:
    """Evaluates `keras_runner` on `examples`, as the reference for each exported file.

    Attributes:
        metrics: The metrics of the Keras model and of each file evaluated so far, by file name.
    """

    def __init__(self, keras_runner: ModelRunner, examples: Sequence[Example]) -> None:
        self._examples = examples
        self._evaluator = get_evaluator(keras_runner.metadata)
        self.metrics: dict[str, Metrics] = {KERAS_FILE: self._evaluator.evaluate(keras_runner, examples)}
        self._metric_name = self._evaluator.monitored_metrics[0]
        if self.metrics[KERAS_FILE][self._metric_name] is None:
            # Dice is undefined without masks (only boxes or image-level labels), so compare image-level recall.
            self._metric_name = "found"
        self._max_drop = MAX_METRIC_DROP
        if keras_runner.metadata.kind == "classifier":
            # Tolerate one changed prediction, since a score near the threshold can fall on either side.
            self._max_drop = max(MAX_METRIC_DROP, 1.5 / len(examples))

    def validate(self, file_name: str, runner: ModelRunner) -> None:
        """Record the metrics of `runner` under `file_name`. Raise `ConversionError` if it loses too much accuracy."""
        self.metrics[file_name] = self._evaluator.evaluate(runner, self._examples)
        drop = (self.metrics[KERAS_FILE][self._metric_name] or 0) - (self.metrics[file_name][self._metric_name] or 0)
        if drop > self._max_drop:
            raise ConversionError(
                f"its {self._metric_name} is {drop:.3f} below the Keras model's, and the limit is {self._max_drop:.3g}"
            )
