"""A linear probe on the encoder's feature maps: the baseline for the LSTM and the VAE-GAN."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from firenet_tf.losses.classification import balanced_binary_crossentropy
from firenet_tf.training.tasks.classification.features import LabeledFeatures
from firenet_tf.utils.typing import FloatArray

L2_WEIGHTS = (1e-1, 1e-2, 1e-3)
BIAS_FEATURE = 10.0
"""The constant feature that carries the bias. It is large, so that the L2 penalty barely affects the bias."""


def fit_linear_probe(train: LabeledFeatures, val: LabeledFeatures) -> FloatArray:
    """Fit class-balanced logistic regression to the pooled feature maps of `train`.

    Returns:
        The weights (2C + 1,) for the L2 penalty that has the lowest loss on `val`.
    """
    inputs = _pool_features(train.values)
    class_masks = (train.labels == 0, train.labels == 1)
    sample_weights = sum(mask / (2 * max(mask.sum(), 1)) for mask in class_masks)

    def compute_loss_and_gradient(weights: FloatArray, l2_weight: float) -> tuple[float, FloatArray]:
        logits = inputs @ weights
        cross_entropy = np.logaddexp(0, logits) - train.labels * logits
        loss = sample_weights @ cross_entropy + l2_weight * weights @ weights / 2
        gradient = (sample_weights * (expit(logits) - train.labels)) @ inputs + l2_weight * weights
        return float(loss), gradient

    def compute_validation_loss(weights: FloatArray) -> float:
        return float(balanced_binary_crossentropy(val.labels, compute_probe_logits(weights, val.values)))

    candidates = [
        minimize(compute_loss_and_gradient, np.zeros(inputs.shape[1]), (l2_weight,), "L-BFGS-B", jac=True).x
        for l2_weight in L2_WEIGHTS
    ]
    return min(candidates, key=compute_validation_loss)


def compute_probe_logits(weights: FloatArray, feature_maps: FloatArray) -> FloatArray:
    """Return the fire logits (N,) of the probe with `weights`, for `feature_maps` (N, H, W, C)."""
    return (_pool_features(feature_maps) @ weights).astype(np.float32)


def _pool_features(feature_maps: FloatArray) -> FloatArray:
    """Return each channel's spatial mean and maximum, and the bias feature: (N, 2C + 1)."""
    bias_column = np.full((len(feature_maps), 1), BIAS_FEATURE)
    return np.hstack([feature_maps.mean((1, 2)), feature_maps.max((1, 2)), bias_column])
