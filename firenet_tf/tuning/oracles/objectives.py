"""Parses Keras Tuner objectives, and reads their values from trials."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
from keras_tuner import Objective
from keras_tuner.src.engine.objective import MultiObjective, create_objective
from keras_tuner.src.engine.trial import Trial, TrialStatus

from firenet_tf.tuning.optimizers.pareto import find_non_dominated
from firenet_tf.tuning.oracles.directions import infer_direction


class ParetoObjective(MultiObjective):
    """Several objectives that are optimized separately. The first supplies the trial's scalar score.

    `MultiObjective` sums its objectives, so a latency in milliseconds would outweigh a Dice score.
    """

    def __init__(self, objectives: list[Objective]) -> None:
        super().__init__(objectives)
        self.name = objectives[0].name
        self.direction = objectives[0].direction

    def get_value(self, logs: Mapping[str, float]) -> float:
        return logs[self.name]


def parse_objective(objective: Any) -> Objective:
    """Convert an oracle's `objective` argument: a metric name, an `Objective`, a list of either, or None."""
    if isinstance(objective, MultiObjective):
        objective = objective.objectives
    if isinstance(objective, list | tuple):
        return ParetoObjective([parse_objective(component) for component in objective])
    if isinstance(objective, str):
        return Objective(objective, infer_direction(objective))
    return create_objective(objective)


def get_objectives(objective: Objective) -> list[Objective]:
    """Return the components of a multi-objective, or `[objective]` for a single one."""
    return objective.objectives if isinstance(objective, MultiObjective) else [objective]


def get_results(trial: Trial, objective: Objective) -> dict[str, float]:
    """Return each objective's value by name, at the best step of the scored `trial`, or else at its last step."""
    results = {}
    for component in get_objectives(objective):
        history = trial.metrics.get_history(component.name)
        best_observation = next((entry for entry in history if entry.step == trial.best_step), history[-1])
        results[component.name] = float(best_observation.mean())
    return results


def get_costs(trial: Trial, objective: Objective) -> list[float]:
    """Return the values of `get_results`, with maximized objectives negated so that lower is better."""
    results = get_results(trial, objective)
    return [
        results[component.name] * (-1 if component.direction == "max" else 1) for component in get_objectives(objective)
    ]


def rank_completed_trials(trials: Iterable[Trial], objective: Objective) -> list[Trial]:
    """Return the completed `trials`, best in the first objective first."""
    completed_trials = [trial for trial in trials if trial.status == TrialStatus.COMPLETED]
    return sorted(completed_trials, key=lambda trial: get_costs(trial, objective))


def get_pareto_trials(trials: Iterable[Trial], objective: Objective) -> list[Trial]:
    """Return the completed `trials` on the Pareto front, best in the first objective first."""
    ranked_trials = rank_completed_trials(trials, objective)
    costs = np.reshape([get_costs(trial, objective) for trial in ranked_trials], (-1, len(get_objectives(objective))))
    return list(compress(ranked_trials, find_non_dominated(costs)))
