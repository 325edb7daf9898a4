"""The semantic segmentation loss.

`target` and `logits` are (N, H, W, 2) at the output stride, with channels fire and smoke. A target value is the covered
fraction of the pixel in [0, 1], or is negative: `IGNORE_VALUE` if the class is not annotated, which contributes no
loss, or `IMAGE_LEVEL_POSITIVE` if the image is known to contain the class but has no mask.
"""

import math
from typing import Any

import keras
from keras import ops

from firenet_tf.config.experiment import SegmentationLossConfig
from firenet_tf.data.augmentation.geometric import IMAGE_LEVEL_POSITIVE
from firenet_tf.errors import InputError
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import Tensor

SPATIAL_AXES = (1, 2)
BATCH_AND_SPATIAL_AXES = (0, 1, 2)
MASKED_LOGIT = -30.0
"""Replaces the logits that a maximum should exclude."""
FALSE_POSITIVE_MARGIN = 5
"""A peak more than this many output pixels from every mask is a separate, false-positive region."""


@keras.saving.register_keras_serializable("firenet")
class SegmentationLoss(keras.losses.Loss):
    """The segmentation loss of FireNet's training, for `model.compile`.

    `y_pred` is a segmenter's probabilities (N, ⌈H/4⌉, ⌈W/4⌉, 2). `y_true` is the fire and smoke masks, at that size or
    at the image's (N, H, W, 2). A negative value marks a class as not annotated. Dice is pooled over the batch, so
    there is no loss for each sample, and `sample_weight` is not supported.

    Args:
        name: The name in the training logs.
        reduction: Accepted for Keras's serialization; the loss is a scalar already.
        **weights: Fields of `SegmentationLossConfig`. With `per_image_dice_fraction=0, image_level_weight=0` this is
            the paper's equation 5.
    """

    def __init__(
        self, name: str = "segmentation_loss", reduction: str = "sum_over_batch_size", **weights: float
    ) -> None:
        super().__init__(name=name, reduction=reduction)
        self.config = SegmentationLossConfig(**weights)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        probabilities = ops.clip(y_pred, keras.config.epsilon(), 1 - keras.config.epsilon())
        logits = ops.log(probabilities) - ops.log1p(-probabilities)
        return compute_segmentation_loss(match_output_size(y_true, y_pred), logits, self.config)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self.config.model_dump()


def match_output_size(masks: Tensor, output: Tensor) -> Tensor:
    """Return `masks` as float32 targets of the size of `output`. Masks of the image's size become covered fractions."""
    mask_px, output_px = masks.shape[1], output.shape[1]
    if mask_px and output_px and output_px not in (mask_px, math.ceil(mask_px / OUTPUT_STRIDE)):
        raise InputError(
            f"the model's output is {output_px} px high and the masks are {mask_px}; for images (N, S, S, 3), the "
            "output must be (N, S/4, S/4, 2), and the masks must have that size or the images'"
        )
    masks = ops.minimum(ops.cast(masks, "float32"), 1)  # Masks of 0 and 255 are common.

    def downsample_masks() -> Tensor:
        coverage = ops.average_pool(masks, OUTPUT_STRIDE, OUTPUT_STRIDE, padding="same")
        lowest = -ops.max_pool(-masks, OUTPUT_STRIDE, OUTPUT_STRIDE, padding="same")
        return ops.where(lowest < 0, lowest, coverage)

    has_output_size = ops.shape(masks)[1] == ops.shape(output)[1]
    if isinstance(has_output_size, bool):
        return masks if has_output_size else downsample_masks()
    return ops.cond(has_output_size, lambda: masks, downsample_masks)


def compute_segmentation_loss(target: Tensor, logits: Tensor, config: SegmentationLossConfig) -> Tensor:
    """Return the scalar loss: Dice and cross-entropy (the paper's equation 5), plus the two peak losses below."""
    valid_mask = ops.cast(target >= 0, "float32")
    masks = ops.relu(target)
    dice_losses = compute_dice_loss(masks, ops.sigmoid(logits) * valid_mask, config.per_image_dice_fraction)

    pixel_losses = ops.binary_crossentropy(masks, logits, from_logits=True) * valid_mask
    valid_counts = ops.maximum(ops.sum(valid_mask, BATCH_AND_SPATIAL_AXES), 1)
    cross_entropies = ops.sum(pixel_losses, BATCH_AND_SPATIAL_AXES) / valid_counts

    loss = (
        config.fire_dice_weight * dice_losses[0]
        + config.smoke_dice_weight * dice_losses[1]
        + config.cross_entropy_weight * ops.sum(cross_entropies)
        + config.image_level_weight * compute_image_level_loss(target, logits)
    )
    if config.strays:
        loss += config.strays * compute_false_positive_peak_loss(target, logits)
    return loss


def compute_dice_loss(masks: Tensor, probabilities: Tensor, per_image_fraction: float) -> Tensor:
    """Return the soft Dice loss (2,) of each class: 1 - (2·Σpt + 1) / (Σp² + Σt² + 1), the paper's equation 6.

    Args:
        masks: (N, H, W, 2), in [0, 1].
        probabilities: (N, H, W, 2).
        per_image_fraction: The weight of the mean loss of the images that contain the class. The loss of the pooled
            batch has the remaining weight.
    """
    numerators = 2 * ops.sum(probabilities * masks, SPATIAL_AXES)
    denominators = ops.sum(probabilities**2 + masks**2, SPATIAL_AXES)
    batch_loss = 1 - (ops.sum(numerators, axis=0) + 1) / (ops.sum(denominators, axis=0) + 1)

    has_class = ops.cast(ops.max(masks, SPATIAL_AXES) > 0.5, "float32")
    image_losses = 1 - (numerators + 1) / (denominators + 1)
    mean_image_loss = ops.sum(image_losses * has_class, axis=0) / ops.maximum(ops.sum(has_class, axis=0), 1)
    return (1 - per_image_fraction) * batch_loss + per_image_fraction * mean_image_loss


def compute_image_level_loss(target: Tensor, logits: Tensor) -> Tensor:
    """Return the scalar cross-entropy of each image's maximum logit (max-pooling multiple-instance learning).

    In a positive image the maximum is taken over the pixels that may have the class; in a negative one, over all.
    """
    is_candidate = (target > 0.5) | (target == IMAGE_LEVEL_POSITIVE)
    is_positive_image = ops.any(is_candidate, SPATIAL_AXES)
    is_negative_image = ops.all(target == 0, SPATIAL_AXES)
    positive_losses = ops.softplus(-ops.max(ops.where(is_candidate, logits, MASKED_LOGIT), SPATIAL_AXES))
    negative_losses = ops.softplus(ops.max(logits, SPATIAL_AXES))
    losses = ops.where(is_positive_image, positive_losses, 0.0) + ops.where(is_negative_image, negative_losses, 0.0)
    return ops.mean(ops.sum(losses, axis=-1))


def compute_false_positive_peak_loss(target: Tensor, logits: Tensor) -> Tensor:
    """Return the scalar cross-entropy of each image's maximum logit beyond `FALSE_POSITIVE_MARGIN` of its masks.

    Negative images are excluded, since `compute_image_level_loss` already penalizes their maximum.
    """
    window_size = 2 * FALSE_POSITIVE_MARGIN + 1
    dilated_mask = ops.cast(target != 0, "float32")
    for pool_size in (window_size, 1), (1, window_size):
        dilated_mask = ops.max_pool(dilated_mask, pool_size, strides=1, padding="same")
    peak_logits = ops.max(ops.where(dilated_mask > 0, MASKED_LOGIT, logits), SPATIAL_AXES)
    has_mask = ops.max(dilated_mask, SPATIAL_AXES)
    return ops.mean(ops.sum(ops.softplus(peak_logits) * has_mask, axis=-1))
