"""Greedy selection of the channels from which the others are best predicted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RIDGE_WEIGHT = 1e-4
EPSILON = 1e-12
"""Keeps divisions finite for an activation that is constant, such as that of a dead ReLU."""


class Sensitivity(NamedTuple):
    """The (C, C) statistics of one activation."""

    covariance: NDArray[np.floating]
    curvature: NDArray[np.floating]
    """An error e in the activation adds eᵀ·curvature·e to the output's squared error."""


def select_channels(sensitivities: Sequence[Sensitivity], count: int) -> tuple[list[int], float]:
    """Select `count` channels for activations that must all keep the same ones.

    Returns:
        The sorted channel indices, and the fraction of the output's variance that they leave unexplained.
    """
    residuals = np.stack([sensitivity.covariance for sensitivity in sensitivities])  # Given the selected channels.
    # The ridge keeps a rank-deficient covariance positive definite, despite its rounding errors.
    ridge = RIDGE_WEIGHT * np.einsum("aii->ai", residuals).mean(1) + EPSILON
    residuals = residuals + ridge[:, None, None] * np.eye(residuals.shape[1])
    weighted = np.stack([sensitivity.curvature for sensitivity in sensitivities]) @ residuals
    selected: list[int] = []
    for _ in range(count):
        variances = np.maximum(np.einsum("aii->ai", residuals), ridge[:, None])
        gains = ((residuals * weighted).sum(1) / variances).sum(0)
        gains[selected] = -np.inf
        channel = int(gains.argmax())
        selected.append(channel)
        coefficients = residuals[:, None, channel] / variances[:, None, None, channel]
        weighted = weighted - weighted[:, :, channel, None] * coefficients
        residuals = residuals - residuals[:, :, channel, None] * coefficients
    return sorted(selected), _compute_lost_fraction(sensitivities, selected)


def _compute_lost_fraction(sensitivities: Sequence[Sensitivity], selected: list[int]) -> float:
    """Return the fraction of the output's variance that the `selected` channels leave unexplained, with no ridge."""
    lost_variance = total_variance = 0.0
    for covariance, curvature in sensitivities:
        regression = np.linalg.lstsq(covariance[np.ix_(selected, selected)], covariance[selected])[0]
        lost_variance += ((covariance - covariance[:, selected] @ regression) * curvature).sum()
        total_variance += (covariance * curvature).sum()
    return float(lost_variance / (total_variance + EPSILON))
