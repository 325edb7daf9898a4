"""Dice and IoU as Keras metrics, for the masks and probabilities that `SegmentationLoss` takes."""

from typing import Any

import keras
from keras import ops

from firenet_tf.classes import LABELS, Label
from firenet_tf.errors import InputError
from firenet_tf.losses.segmentation import BATCH_AND_SPATIAL_AXES, match_output_size
from firenet_tf.utils.typing import Tensor


class _OverlapMetric(keras.metrics.Metric):
    """Pools the pixels of all batches, at the output's size, and ignores those that are not annotated.

    Args:
        label: "fire" or "smoke"; or None for the mean of the classes that were predicted or present.
        threshold: The probability above which a pixel is positive.
        name: The name in the training logs.
    """

    def __init__(
        self, label: Label | None = None, threshold: float = 0.5, name: str | None = None, **kwargs: Any
    ) -> None:
        if label not in (None, *LABELS):
            raise InputError(f"label must be None or one of {LABELS}, not {label!r}")
        super().__init__(name=name or f"{label or 'mean'}_{type(self).__name__.lower()}", **kwargs)
        self.label = label
        self.threshold = threshold
        self.intersections = self.add_variable((len(LABELS),), "zeros", name="intersections")
        self.area_sums = self.add_variable((len(LABELS),), "zeros", name="area_sums")
        self._direction = "up"  # Keras's callbacks read it for `mode="auto"`.

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        target = match_output_size(y_true, y_pred)
        expected = ops.cast(target >= 0.5, self.dtype)
        actual = ops.cast(ops.logical_and(y_pred > self.threshold, target >= 0), self.dtype)
        self.intersections.assign_add(ops.sum(expected * actual, BATCH_AND_SPATIAL_AXES))
        self.area_sums.assign_add(ops.sum(expected + actual, BATCH_AND_SPATIAL_AXES))

    def result(self) -> Tensor:
        """Return NaN if there has been no predicted or target pixel."""
        is_selected = ops.convert_to_tensor([self.label in (None, label) for label in LABELS])
        weights = ops.cast(ops.logical_and(is_selected, self.area_sums > 0), self.dtype)
        return ops.sum(weights * self._compute_scores()) / ops.sum(weights)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"label": self.label, "threshold": self.threshold}

    def _compute_scores(self) -> Tensor:
        raise NotImplementedError


@keras.saving.register_keras_serializable("firenet")
class Dice(_OverlapMetric):
    """2·|A ∩ B| / (|A| + |B|). Its name is `mean_dice`, `fire_dice` or `smoke_dice`."""

    def _compute_scores(self) -> Tensor:
        return ops.divide_no_nan(2 * self.intersections, self.area_sums)


@keras.saving.register_keras_serializable("firenet")
class IoU(_OverlapMetric):
    """|A ∩ B| / |A ∪ B|. Its name is `mean_iou`, `fire_iou` or `smoke_iou`."""

    def _compute_scores(self) -> Tensor:
        return ops.divide_no_nan(self.intersections, self.area_sums - self.intersections)
