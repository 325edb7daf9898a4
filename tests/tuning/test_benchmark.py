import numpy as np
import pytest

pytest.importorskip("optuna")
pytest.importorskip("sklearn")

from experiments.benchmarks import tuning_regret
from experiments.benchmarks.tuning_methods import TrialResult
from experiments.benchmarks.tuning_problems import Problem


class IdentityTask:
    """A task whose loss is its hyperparameter `x`."""

    def build_problem(self, _):
        return Problem({}, self.compute_mean_loss)

    def compute_mean_loss(self, values):
        return values["x"]


def build_method(proposals_by_seed):
    def run_search(problem, _, seed):
        return [TrialResult({"x": x}, problem.cost({"x": x}), 0) for x in proposals_by_seed[seed]]

    return run_search


def test_task_table_normalizes_regret_and_reuses_cached_searches(tmp_path, monkeypatch):
    methods = {
        "firefly": build_method([[1, 50], [3, 50]]),
        "Optuna GP": build_method([[3], [3]]),
        "Keras Tuner random": build_method([[6, 11, 20], [6, 11, 90]]),
    }
    monkeypatch.setattr(tuning_regret, "METHODS", methods)
    table = tuning_regret.format_task_table({"task": IdentityTask()}, ["firefly"], 2, tmp_path)
    # The lowest loss is 1 and the random median is 11, so the firefly's regrets are 0 and 0.2, and the baseline's 0.2.
    assert "| firefly | 0.100 | 0.100 ± 0.100 | 0.50 ± 0.50 |" in table

    methods.clear()
    assert tuning_regret.format_task_table({"task": IdentityTask()}, ["firefly"], 2, tmp_path) == table


def test_standard_error_excludes_differences_between_tasks():
    assert tuning_regret.compute_mean_and_error(np.array([[0.0, 0.0], [1.0, 1.0]])) == (0.5, 0)
