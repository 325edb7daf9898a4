"""The completed trials of a search as columns, and the effect size of one column on another."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import kruskal, rankdata

from firenet_tf.utils.typing import FloatArray

TRIALS_PER_BIN = 6
BIN_COUNT_RANGE = (2, 6)
MIN_EFFECT_TRIAL_COUNT = 20
"""No effect is estimated for a hyperparameter that was active in fewer completed trials."""
SIGNIFICANCE_LEVEL = 0.05


class Column(NamedTuple):
    """The values of one hyperparameter or objective in each completed trial."""

    name: str
    values: Sequence[Any]
    """None where the hyperparameter was inactive."""
    is_log_scale: bool = False
    categories: Sequence[Any] = ()
    """The possible values of a categorical column; empty for a numeric one."""
    direction: str = "min"
    """The direction of an objective: "min" or "max"."""

    @property
    def numeric_values(self) -> FloatArray:
        """`values` as floats: the index in `categories` for a categorical column, and NaN for None."""
        if self.categories:
            indices = {category: index for index, category in enumerate(self.categories)}
            return np.array([indices.get(value, math.nan) for value in self.values], float)
        return np.array([math.nan if value is None else value for value in self.values], float)

    @property
    def costs(self) -> FloatArray:
        """`numeric_values`, negated if the objective is maximized."""
        return -self.numeric_values if self.direction == "max" else self.numeric_values


def compute_significant_effects(parameters: Sequence[Column], objective: Column) -> dict[str, float]:
    """Return the effect size ω², in [0, 1], of each of `parameters` whose effect on `objective` is significant.

    The test is Kruskal-Wallis at `SIGNIFICANCE_LEVEL`, with a Bonferroni correction for the number of `parameters`.
    The keys are the parameters' names.
    """
    effects = {}
    for parameter in parameters:
        groups = _group_ranks(parameter, objective)
        if len(groups) > 1 and kruskal(*groups).pvalue < SIGNIFICANCE_LEVEL / len(parameters):
            effects[parameter.name] = _compute_omega_squared(groups)
    return effects


def _group_ranks(parameter: Column, objective: Column) -> list[FloatArray]:
    """Return the ranks of `objective` by category of `parameter`, or by quantile bin if it is numeric.

    Inactive trials are excluded. The list is empty if too few trials remain, or if they all have the same rank.
    """
    values = parameter.numeric_values
    is_active = ~np.isnan(values)
    ranks = rankdata(objective.costs[is_active])
    trial_count = len(ranks)
    if trial_count < MIN_EFFECT_TRIAL_COUNT or ranks.var() == 0:
        return []
    group_ids = values[is_active]
    if not parameter.categories:
        bin_count = np.clip(trial_count // TRIALS_PER_BIN, *BIN_COUNT_RANGE)
        group_ids = np.ceil(rankdata(group_ids) / trial_count * bin_count)
    return [ranks[group_ids == group_id] for group_id in np.unique(group_ids)]


def _compute_omega_squared(groups: Sequence[FloatArray]) -> float:
    """Return the one-way ANOVA effect size ω² of the values in `groups`."""
    values = np.concatenate(groups)
    total_sum_of_squares = values.var() * len(values)
    within_sum_of_squares = sum(group.var() * len(group) for group in groups)
    within_mean_square = within_sum_of_squares / (len(values) - len(groups))
    explained = total_sum_of_squares - within_sum_of_squares - (len(groups) - 1) * within_mean_square
    return float(max(0, explained / (total_sum_of_squares + within_mean_square)))
