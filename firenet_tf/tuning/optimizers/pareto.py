"""Multi-objective utilities. `costs` has the shape (results, objectives), and lower is better."""

import numpy as np

from firenet_tf.utils.typing import BoolArray, FloatArray

AUGMENTATION_WEIGHT = 0.05
"""The weight of the sum term in the Chebyshev scalarization, which ranks weakly dominated results lower."""


def find_non_dominated(costs: FloatArray) -> BoolArray:
    """Return a mask (results,) of the Pareto front. Results with equal costs do not dominate each other."""
    is_non_dominated = np.ones(len(costs), bool)
    for index in np.lexsort(costs.T):
        if is_non_dominated[index]:
            is_non_dominated &= (costs < costs[index]).any(axis=1) | (costs == costs[index]).all(axis=1)
    return is_non_dominated


def scalarize_chebyshev(costs: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each result's augmented Chebyshev distance from the ideal point, under `weights` (objectives,).

    Unlike a weighted sum, it can select points on non-convex parts of the front. Each objective is normalized by its
    range on the front, so units do not matter.
    """
    excess = costs - costs.min(axis=0)
    front_range = excess[find_non_dominated(costs)].max(axis=0)
    fallback_range = np.where(excess.any(axis=0), excess.max(axis=0), 1)
    weighted = weights * excess / np.where(front_range > 0, front_range, fallback_range)
    return weighted.max(axis=1) + AUGMENTATION_WEIGHT * weighted.sum(axis=1)
