"""The minimization problems on which tuners are compared. The seed shifts each optimum away from the center."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from firenet_tf.utils.typing import FloatArray

MIXED_NOISE_STDDEV = 0.05


class Interval(NamedTuple):
    """The domain of a numeric hyperparameter, with inclusive bounds."""

    low: float
    high: float
    is_log: bool = False
    is_integer: bool = False


type Values = Mapping[str, Any]
type SearchSpace = Mapping[str, Interval | list[str]]


@dataclass(frozen=True)
class Problem:
    """A search space and the cost to minimize over it."""

    space: SearchSpace
    cost: Callable[[Values], float]
    """The cost that the tuner observes."""
    noise_free_cost: Callable[[Values], float] | None = None
    """If `cost` is noisy, the cost by which the tuner's best trial is evaluated."""


def compute_sphere(offset: FloatArray) -> float:
    return float((offset**2).sum())


def compute_ellipsoid(offset: FloatArray) -> float:
    return (np.logspace(0, 3, len(offset)) * offset**2).sum()


def compute_rosenbrock(offset: FloatArray) -> float:
    scaled = offset * 0.4
    x = scaled + 1
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + scaled[:-1] ** 2).sum()


def compute_rastrigin(offset: FloatArray) -> float:
    return (offset**2 + 10 - 10 * np.cos(2 * np.pi * offset)).sum()


def compute_ackley(offset: FloatArray) -> float:
    scale = 6.5
    distance_term = 20 * np.exp(-0.2 * scale * np.sqrt((offset**2).mean()))
    cosine_term = np.exp(np.cos(2 * scale * np.pi * offset).mean())
    return 20 + np.e - distance_term - cosine_term


def compute_plateau(offset: FloatArray) -> float:
    return np.floor(np.abs(4 * offset)).sum()


TEST_FUNCTIONS: dict[str, Callable[[FloatArray], float]] = {
    "sphere": compute_sphere,
    "ellipsoid": compute_ellipsoid,
    "Rosenbrock": compute_rosenbrock,
    "Rastrigin": compute_rastrigin,
    "Ackley": compute_ackley,
    "plateau": compute_plateau,
}
"""Each takes the offset (D,) from its minimum of 0, and scales a domain of width 10 to its conventional one."""


def build_shifted_problem(function_name: str, dimension_count: int, seed: int) -> Problem:
    """Return `TEST_FUNCTIONS[function_name]` on [-5, 5] in each dimension, with its minimum at a random point."""
    rng = np.random.default_rng([seed, dimension_count])
    optimum = rng.uniform(1, 4, dimension_count) * rng.choice([-1, 1], dimension_count)
    names = [f"x{index}" for index in range(dimension_count)]

    def compute_cost(values: Values) -> float:
        point = np.array([values[name] for name in names])
        return float(TEST_FUNCTIONS[function_name](point - optimum))

    return Problem(dict.fromkeys(names, Interval(-5.0, 5.0)), compute_cost)


def build_mixed_problem(seed: int) -> Problem:
    """Return a noisy problem like a network's hyperparameters, whose best step size depends on the optimizer."""
    rng = np.random.default_rng(seed)
    optimizers = ["sgd", "adam", "rmsprop", "lion"]
    activations = ["relu", "silu", "tanh"]
    optimizer_costs = dict(zip(optimizers, rng.permutation([0, 0.2, 0.4, 0.6]), strict=True))
    activation_costs = dict(zip(activations, rng.permutation([0, 0.15, 0.3]), strict=True))
    best_log_step_sizes = dict(zip(optimizers, rng.uniform(-4, -2, 4), strict=True))
    best_layer_count = rng.integers(1, 9)
    best_dropout = rng.uniform(0.05, 0.75)
    best_normalization = rng.choice(["on", "off"])

    def compute_noise_free_cost(values: Values) -> float:
        return float(
            optimizer_costs[values["optimizer"]]
            + activation_costs[values["activation"]]
            + 0.4 * (np.log10(values["step_size"]) - best_log_step_sizes[values["optimizer"]]) ** 2
            + 0.04 * (values["layer_count"] - best_layer_count) ** 2
            + 3 * (values["dropout"] - best_dropout) ** 2
            + 0.2 * (values["normalization"] != best_normalization)
        )

    def compute_cost(values: Values) -> float:
        return compute_noise_free_cost(values) + rng.normal(0, MIXED_NOISE_STDDEV)

    space: SearchSpace = {
        "step_size": Interval(1e-5, 1e-1, is_log=True),
        "dropout": Interval(0.0, 0.8),
        "layer_count": Interval(1, 8, is_integer=True),
        "optimizer": optimizers,
        "activation": activations,
        "normalization": ["on", "off"],
    }
    return Problem(space, compute_cost, compute_noise_free_cost)
