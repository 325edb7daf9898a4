"""Each tuner with its default settings, as a function that runs one search on a `Problem`."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import keras_tuner
import optuna

from experiments.benchmarks.tuning_problems import Problem, SearchSpace, Values
from experiments.benchmarks.utils import Timer
from firenet_tf.tuning import FireflyOracle, WaterwheelOracle


class TrialResult(NamedTuple):
    """A trial's hyperparameter values, its observed cost, and the seconds that the tuner took to propose it."""

    values: Values
    cost: float
    proposal_s: float


def build_hyperparameters(space: SearchSpace) -> keras_tuner.HyperParameters:
    hyperparameters = keras_tuner.HyperParameters()
    for name, domain in space.items():
        if isinstance(domain, list):
            hyperparameters.Choice(name, domain)
        elif domain.is_integer:
            hyperparameters.Int(name, domain.low, domain.high)
        else:
            hyperparameters.Float(name, domain.low, domain.high, sampling="log" if domain.is_log else "linear")
    return hyperparameters


def run_oracle_search(
    create_oracle: Callable[..., keras_tuner.Oracle], problem: Problem, trial_count: int, seed: int
) -> list[TrialResult]:
    """Call a Keras Tuner oracle as a tuner would, so that each proposal's time includes saving the search."""
    # Keras Tuner treats seed 0 as no seed, and its random oracle increments the seed for each sample.
    oracle_seed = 1 + 10_000 * seed
    objective = keras_tuner.Objective("cost", "min")
    hyperparameters = build_hyperparameters(problem.space)
    oracle = create_oracle(objective, trial_count, seed=oracle_seed, hyperparameters=hyperparameters)
    oracle.verbose = 0
    timer = Timer()
    results = []
    with TemporaryDirectory() as project_directory:
        oracle._set_project_dir(project_directory, "search")
        for _ in range(trial_count):
            with timer:
                trial = oracle.create_trial("tuner")
            values = trial.hyperparameters.values
            cost = problem.cost(values)
            oracle.update_trial(trial.trial_id, {"cost": cost})
            trial.status = "COMPLETED"
            oracle.end_trial(trial)
            results.append(TrialResult(values, cost, timer.durations_s[-1]))
    return results


def suggest_values(trial: optuna.Trial, space: SearchSpace) -> None:
    for name, domain in space.items():
        if isinstance(domain, list):
            trial.suggest_categorical(name, domain)
        elif domain.is_integer:
            trial.suggest_int(name, domain.low, domain.high)
        else:
            trial.suggest_float(name, domain.low, domain.high, log=domain.is_log)


def run_optuna_search(
    create_sampler: Callable[..., Any], problem: Problem, trial_count: int, seed: int
) -> list[TrialResult]:
    """Run an in-memory Optuna study through its ask-and-tell interface."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=create_sampler(seed=seed))
    timer = Timer()
    results = []
    for _ in range(trial_count):
        with timer:
            trial = study.ask()
            suggest_values(trial, problem.space)
        cost = problem.cost(trial.params)
        study.tell(trial, cost)
        results.append(TrialResult(trial.params, cost, timer.durations_s[-1]))
    return results


METHODS: dict[str, Callable[[Problem, int, int], list[TrialResult]]] = {
    "firefly": partial(run_oracle_search, FireflyOracle),
    "waterwheel": partial(run_oracle_search, WaterwheelOracle),
    "firefly, no surrogate": partial(run_oracle_search, partial(FireflyOracle, surrogate=False)),
    "waterwheel, no surrogate": partial(run_oracle_search, partial(WaterwheelOracle, surrogate=False)),
    "Optuna TPE": partial(run_optuna_search, optuna.samplers.TPESampler),
    "Keras Tuner random": partial(run_oracle_search, keras_tuner.oracles.RandomSearchOracle),
    "Optuna GP": partial(run_optuna_search, optuna.samplers.GPSampler),
    "Keras Tuner Bayesian": partial(run_oracle_search, keras_tuner.oracles.BayesianOptimizationOracle),
}
"""Each takes the problem, the number of trials and the seed."""
