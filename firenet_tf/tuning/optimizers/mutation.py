"""Mutation of discrete coordinates, which small continuous steps would never change."""

from collections.abc import Sequence

import numpy as np

from firenet_tf.utils.typing import FloatArray

MAX_ORDINAL_CARDINALITY = 16
"""An ordinal coordinate with more values than this is treated as continuous."""
MUTATION_PROBABILITY = 0.2
FORCED_MUTATION_PROBABILITY = 0.3
"""The probability that one coordinate mutates in all candidates. Otherwise a surrogate could avoid a value forever."""


def mutate_discrete(
    candidates: FloatArray, cardinalities: Sequence[int], is_categorical: Sequence[bool], rng: np.random.Generator
) -> FloatArray:
    """Randomly change ordinal coordinates to an adjacent value, and categorical ones to any other value.

    Args:
        candidates: Points (count, dimensions), in or near the unit cube.
        cardinalities: The number of values of each coordinate, or 0 if it is continuous.
        is_categorical: Whether each coordinate's values are unordered.
        rng: The random number generator.
    """
    value_counts = np.array(cardinalities)
    is_discrete = (value_counts > 1) & ((value_counts <= MAX_ORDINAL_CARDINALITY) | np.array(is_categorical))
    if not is_discrete.any():
        return candidates
    mutation_mask = is_discrete & (rng.random(candidates.shape) < MUTATION_PROBABILITY)
    if rng.random() < FORCED_MUTATION_PROBABILITY:
        mutation_mask[:, rng.choice(np.flatnonzero(is_discrete))] = True

    value_counts = np.maximum(value_counts, 2)
    current = np.clip(candidates, 0, 1 - 1e-9)
    other_category = (current + rng.integers(1, value_counts, candidates.shape) / value_counts) % 1
    step = rng.choice([-1, 1], candidates.shape) / value_counts
    is_in_bounds = (current + step >= 0) & (current + step < 1)
    adjacent_value = np.where(is_in_bounds, current + step, current - step)
    return np.where(mutation_mask, np.where(is_categorical, other_category, adjacent_value), candidates)
