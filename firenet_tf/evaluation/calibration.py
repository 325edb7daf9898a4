"""Calibration of region scores: expected calibration error (ECE) and Platt scaling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BIN_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
L2_WEIGHT = 2.0
"""Regularizes Platt scaling toward the identity, so that a few regions barely change the scores."""
SLOPE_BOUNDS = (0.1, 10)
"""The slope is positive, so that calibration preserves the order of the scores."""
OFFSET_BOUNDS = (-10, 10)
MIN_PROBABILITY = 1e-3
"""Keeps the logits of scores 0 and 1 finite."""


class ScoredRegion(NamedTuple):
    """The score of a predicted region, from 0 to 1, and its ground truth."""

    score: float
    is_true_positive: bool


def compute_calibration_error(regions: Sequence[ScoredRegion]) -> float | None:
    """Return the expected calibration error of `regions`, or None if there are none.

    It is the absolute difference between mean score and precision in each score bin, weighted by the bin's size.
    """
    if not regions:
        return None
    scores, targets = np.array(regions, float).T
    error_by_bin = np.bincount(np.digitize(scores, BIN_EDGES), weights=scores - targets)
    return float(np.abs(error_by_bin).sum() / len(scores))


def fit_platt_scaling(regions: Sequence[ScoredRegion]) -> tuple[float, float]:
    """Return the slope and offset for which `sigmoid(slope * logit(score) + offset)` best fits `regions`."""
    from scipy.optimize import minimize  # Only export needs SciPy, and the base install evaluates without it.

    scores, targets = np.array(regions, float).reshape(-1, 2).T
    logits = np.log(scores.clip(MIN_PROBABILITY) / (1 - scores).clip(MIN_PROBABILITY))

    def compute_loss(parameters: Sequence[float]) -> float:
        slope, offset = parameters
        log_loss = np.logaddexp(0, (1 - 2 * targets) * (slope * logits + offset)).sum()
        penalty = L2_WEIGHT * ((slope - 1) ** 2 + offset**2 / 4) / 2
        return float(log_loss + penalty)

    solution = minimize(compute_loss, x0=(1, 0), bounds=(SLOPE_BOUNDS, OFFSET_BOUNDS))
    slope, offset = solution.x.round(3).tolist()
    return slope, offset
