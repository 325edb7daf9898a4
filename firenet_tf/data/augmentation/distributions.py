"""Random distributions that NumPy's `Generator` lacks."""

import math

import numpy as np


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Return a value from `low` to `high` whose logarithm is uniformly distributed."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_bernoulli(probability: float, rng: np.random.Generator) -> bool:
    """Return True with `probability`.

    A probability of 0 does not advance `rng`, so a disabled augmentation does not affect the other ones.
    """
    return bool(probability) and rng.random() < probability
