"""Compares the firefly and waterwheel oracles with Optuna's and Keras Tuner's, on the same problems and seeds.

pip install -e ".[train,benchmarks]"
python experiments/benchmarks/tuning.py [6d] [20d] [mixed] [development] [held-out] [time]
"""

import re
import warnings
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from experiments.benchmarks.tuning_methods import METHODS
from experiments.benchmarks.tuning_problems import (
    TEST_FUNCTIONS,
    Problem,
    build_mixed_problem,
    build_shifted_problem,
)
from experiments.benchmarks.tuning_regret import TRIAL_COUNT, format_task_table
from experiments.benchmarks.tuning_tasks import DEVELOPMENT_TASKS, HELD_OUT_TASKS
from experiments.benchmarks.utils import format_markdown_table


class Suite(NamedTuple):
    """The trial budget of each search, and for each problem a function that builds it from a seed."""

    trial_count: int
    problem_builders: dict[str, Callable[[int], Problem]]


SUITES = {
    "6d": Suite(100, {name: partial(build_shifted_problem, name, 6) for name in TEST_FUNCTIONS}),
    "20d": Suite(100, {name: partial(build_shifted_problem, name, 20) for name in TEST_FUNCTIONS}),
    "mixed": Suite(100, {"noisy mixed": build_mixed_problem}),
}
TASK_SETS = {"development": DEVELOPMENT_TASKS, "held-out": HELD_OUT_TASKS}
Section = StrEnum("Section", ["6d", "20d", "mixed", "development", "held-out", "time"])
MIN_REGRET = 1e-3
"""Regret is clipped to this, so that extra precision on one easy function cannot dominate the geometric mean."""
TIMED_METHODS = ("firefly", "waterwheel", "Optuna TPE")
TIMED_DIMENSION_COUNTS = (6, 20)
TIMED_TRIAL_COUNTS = (100, 1000)
TIMED_PROPOSAL_COUNT = 20


def compute_regret(method: str, problem: Problem, trial_count: int, seed: int) -> float:
    """Run one search, and return the noise-free cost of the trial with the lowest observed cost."""
    best_trial = min(METHODS[method](problem, trial_count, seed), key=lambda trial: trial.cost)
    regret = problem.noise_free_cost(best_trial.values) if problem.noise_free_cost else best_trial.cost
    return max(regret, MIN_REGRET)


def format_geometric_mean(log_values: np.ndarray) -> str:
    """Format the geometric mean with three significant digits, and with no exponent for values up to a million."""
    rounded_mean = float(f"{np.exp(log_values.mean()):.3g}")
    return f"{rounded_mean:g}"


def format_regret_table(suite: Suite, methods: Sequence[str], seed_count: int) -> str:
    """Run each of `methods` on each problem of `suite` with `seed_count` seeds, and return the table of regrets."""
    problem_titles = list(suite.problem_builders) if len(suite.problem_builders) > 1 else []
    rows = []
    for method in methods:
        log_regrets = np.empty((seed_count, len(suite.problem_builders)))
        for seed in range(seed_count):
            for index, build_problem in enumerate(suite.problem_builders.values()):
                log_regrets[seed, index] = np.log(compute_regret(method, build_problem(seed), suite.trial_count, seed))
        problem_cells = [format_geometric_mean(log_regrets[:, index]) for index in range(len(problem_titles))]
        standard_error = "–"
        if seed_count > 1:
            standard_error = f"{log_regrets.mean(axis=1).std(ddof=1) / seed_count**0.5:.0%}"
        rows.append((method, seed_count, *problem_cells, format_geometric_mean(log_regrets), standard_error))
    return format_markdown_table(("tuner", "seeds", *problem_titles, "geometric mean", "standard error"), rows)


def format_proposal_time_table() -> str:
    """Run searches on the Rosenbrock function, and return the table of the times of their last proposals."""
    rows = []
    for method, dimension_count in product(TIMED_METHODS, TIMED_DIMENSION_COUNTS):
        problem = build_shifted_problem("Rosenbrock", dimension_count, seed=0)
        cells = []
        for trial_count in TIMED_TRIAL_COUNTS:
            last_trials = METHODS[method](problem, trial_count, 0)[-TIMED_PROPOSAL_COUNT:]
            times_ms = [1000 * trial.proposal_s for trial in last_trials]
            cells.append(f"{median(times_ms):.1f}, {max(times_ms):.1f}")
        rows.append((method, dimension_count, *cells))
    header = ("tuner", "dimensions", *(f"at {trial_count:,} trials" for trial_count in TIMED_TRIAL_COUNTS))
    return format_markdown_table(header, rows)


def main(
    sections: Annotated[list[Section] | None, typer.Argument(show_default="all")] = None,
    seed_count: Annotated[int, typer.Option("--seeds", min=1)] = 8,
    name_patterns: Annotated[
        list[str] | None, typer.Option("--only", help="Run only the tuners whose name matches this regular expression.")
    ] = None,
    cache_directory: Annotated[
        Path, typer.Option("--cache", help="Where finished searches on the scikit-learn tasks are stored.")
    ] = Path("results/tuning"),
) -> None:
    warnings.simplefilter("ignore")
    methods = [name for name in METHODS if any(re.search(pattern, name) for pattern in name_patterns or [""])]
    for section in sections or Section:
        if section == "time":
            print(f"ms to propose a trial: the median and the maximum of the last {TIMED_PROPOSAL_COUNT}\n")
            print(format_proposal_time_table(), flush=True)
        elif section in TASK_SETS:
            if seed_count < 2:
                raise typer.BadParameter(f"a standard error needs --seeds of at least 2, got {seed_count}")
            print(f"{section} tasks, {TRIAL_COUNT} trials, {seed_count} seeds\n")
            with threadpool_limits(1):
                print(format_task_table(TASK_SETS[section], methods, seed_count, cache_directory), flush=True)
        else:
            print(f"{section}, {SUITES[section].trial_count} trials\n")
            with threadpool_limits(1):
                print(format_regret_table(SUITES[section], methods, seed_count), flush=True)


if __name__ == "__main__":
    typer.run(main)
