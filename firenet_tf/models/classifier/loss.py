"""The classifier's loss. It is part of the model, because `VaeGan.train_step` computes it."""

from keras import ops

from firenet_tf.utils.typing import Tensor

UNLABELED = -1.0
"""The label of an example that does not contribute to the loss."""


def balanced_binary_crossentropy(labels: Tensor, logits: Tensor, label_smoothing: float = 0) -> Tensor:
    """Return the scalar binary cross-entropy with each class weighted 1/2, regardless of its frequency.

    Args:
        labels: (N,), each 1 (fire), 0 (no fire) or `UNLABELED`.
        logits: (N,), the logits of fire.
        label_smoothing: The probability that the target assigns to the other class.
    """

    def compute_class_loss(label: float, class_logits: Tensor) -> Tensor:
        class_mask = ops.cast(ops.equal(labels, label), "float32")
        losses = ops.softplus(-class_logits) + label_smoothing * class_logits
        return ops.sum(losses * class_mask) / ops.maximum(ops.sum(class_mask), 1)

    return (compute_class_loss(1, logits) + compute_class_loss(0, -logits)) / 2
