"""Compares tuners on the scikit-learn tasks by normalized regret. Finished searches are cached on disk."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import firenet_tf.tuning
from experiments.benchmarks import tuning_tasks
from experiments.benchmarks.tuning_methods import METHODS
from experiments.benchmarks.tuning_tasks import Task
from experiments.benchmarks.utils import format_markdown_table
from firenet_tf.utils.files import write_json
from firenet_tf.utils.typing import FloatArray

TRIAL_COUNT = 30
BASELINE_METHOD = "Optuna GP"
RANDOM_METHOD = "Keras Tuner random"


@cache
def compute_cache_key(method: str) -> str:
    """Return a digest of the code and library versions that determine the results of `method`."""
    source_paths = [Path(tuning_tasks.__file__)]
    if method.startswith(("firefly", "waterwheel")):
        tuning_directory = Path(firenet_tf.tuning.__file__).parent
        source_paths += [
            *sorted(tuning_directory.glob("optimizers/*.py")),
            tuning_directory / "oracles/search_space.py",
        ]
    parts = [path.read_text(encoding="utf-8") for path in source_paths]
    parts += [version(package) for package in ("scikit-learn", "optuna", "keras-tuner")]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]


def run_or_load_search(method: str, task_name: str, task: Task, seed: int, cache_directory: Path) -> dict[str, Any]:
    """Return a search's `values` and `costs` by trial, and the `mean_loss` of the trial with the lowest cost."""
    path = cache_directory / f"{method} {compute_cache_key(method)}" / f"{task_name} {seed}.json"
    if not path.exists():
        trials = METHODS[method](task.build_problem(seed), TRIAL_COUNT, seed)
        best_trial = min(trials, key=lambda trial: trial.cost)
        search = {
            "values": [dict(trial.values) for trial in trials],
            "costs": [trial.cost for trial in trials],
            "mean_loss": task.compute_mean_loss(best_trial.values),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, search)
    return json.loads(path.read_bytes())


def compute_mean_and_error(regrets: FloatArray) -> tuple[float, float]:
    """Return the mean of `regrets` (tasks, seeds), and its standard error over seeds with the tasks fixed."""
    task_count, seed_count = regrets.shape
    return float(regrets.mean()), float(np.sqrt(regrets.var(axis=1, ddof=1).sum() / seed_count) / task_count)


def format_ratio(regrets: FloatArray, baseline_regrets: FloatArray) -> str:
    """Format the ratio of the means of two independent (tasks, seeds) arrays, with its delta-method standard error."""
    mean, error = compute_mean_and_error(regrets)
    baseline_mean, baseline_error = compute_mean_and_error(baseline_regrets)
    ratio = mean / baseline_mean
    return f"{ratio:.2f} ± {np.hypot(error, ratio * baseline_error) / baseline_mean:.2f}"


def format_task_table(tasks: Mapping[str, Task], methods: Sequence[str], seed_count: int, cache_directory: Path) -> str:
    """Run `methods` and the two reference tuners on `tasks`, and return the table of normalized regrets.

    A normalized regret is 0 at the lowest mean loss that any of the searches found, and 1 at the median loss of the
    random search's trials.
    """
    searches = {
        method: [
            [run_or_load_search(method, name, task, seed, cache_directory) for seed in range(seed_count)]
            for name, task in tasks.items()
        ]
        for method in dict.fromkeys([*methods, BASELINE_METHOD, RANDOM_METHOD])
    }
    losses = {
        method: np.array([[search["mean_loss"] for search in task_searches] for task_searches in method_searches])
        for method, method_searches in searches.items()
    }
    lowest_losses = np.min(list(losses.values()), axis=(0, 2))
    median_losses = np.array(
        [np.median([search["costs"] for search in task_searches]) for task_searches in searches[RANDOM_METHOD]]
    )
    loss_ranges = median_losses - lowest_losses
    regrets = {method: (values - lowest_losses[:, None]) / loss_ranges[:, None] for method, values in losses.items()}

    rows = []
    for method, method_regrets in regrets.items():
        task_cells = [f"{regret:.3f}" for regret in method_regrets.mean(axis=1)]
        mean, error = compute_mean_and_error(method_regrets)
        ratio = "1" if method == BASELINE_METHOD else format_ratio(method_regrets, regrets[BASELINE_METHOD])
        rows.append((method, *task_cells, f"{mean:.3f} ± {error:.3f}", ratio))
    rows.append(("loss at regret 0", *(f"{loss:.3g}" for loss in lowest_losses), "", ""))
    rows.append(("loss at regret 1", *(f"{loss:.3g}" for loss in median_losses), "", ""))
    return format_markdown_table(("tuner", *tasks, "mean", f"ratio to {BASELINE_METHOD}"), rows)
