"""The HTML report of a search."""

from collections.abc import Sequence
from datetime import datetime
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from keras_tuner import Objective
from keras_tuner.engine.hyperparameters import Boolean, Choice, Fixed, HyperParameter
from keras_tuner.src.engine.trial import Trial, TrialStatus

from firenet_tf.imaging.html import encode_figure_uri, write_html_page
from firenet_tf.tuning.oracles import plots
from firenet_tf.tuning.oracles.columns import MIN_EFFECT_TRIAL_COUNT, Column, compute_significant_effects
from firenet_tf.tuning.oracles.objectives import get_objectives, get_pareto_trials, get_results, rank_completed_trials

REFRESH_INTERVAL_S = 5
LOG_SCALE_RATIO = 100
"""A positive objective is plotted on a log scale if the ratio of its maximum to its minimum exceeds this."""


def write_search_report(
    path: Path,
    trials: Sequence[Trial],
    space: Sequence[HyperParameter],
    objective: Objective,
    *,
    title: str,
    notice: str,
    planned_count: int | None,
    is_running: bool,
) -> None:
    """Write a self-contained HTML report to `path`.

    Args:
        path: The output file.
        trials: All trials, in start order.
        space: The hyperparameters of the search. `Fixed` ones are omitted.
        objective: The single or multi-objective of the search.
        title: The page title.
        notice: Text to show at the top, or "".
        planned_count: The maximum number of trials, or None if there is no limit.
        is_running: Whether the page reloads itself every `REFRESH_INTERVAL_S`.
    """
    completed_trials = [trial for trial in trials if trial.status == TrialStatus.COMPLETED]
    other_trials = [trial for trial in trials if trial.status != TrialStatus.COMPLETED]
    ranked_trials = rank_completed_trials(trials, objective) + other_trials
    pareto_trials = get_pareto_trials(trials, objective)

    parameter_names = list(dict.fromkeys(hp.name for hp in space if not isinstance(hp, Fixed)))
    parameter_columns = [_build_parameter_column(name, space, completed_trials) for name in parameter_names]
    objective_columns = [
        _build_objective_column(component, completed_trials) for component in get_objectives(objective)
    ]
    results = {}
    if completed_trials:
        active_columns = [column for column in parameter_columns if any(value is not None for value in column.values)]
        results = {
            "best_trial": _describe_trial(pareto_trials[0], objective, parameter_names),
            **_render_plots(active_columns, objective_columns, completed_trials, pareto_trials),
        }

    write_html_page(
        path,
        "search.html",
        title=title,
        notice=notice,
        refresh_interval_s=REFRESH_INTERVAL_S if is_running else None,
        update_time=f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %Z}",
        objectives=objective_columns,
        planned_count=planned_count,
        completed_count=len(completed_trials),
        failed_count=sum(trial.status == TrialStatus.FAILED for trial in trials),
        min_effect_trial_count=MIN_EFFECT_TRIAL_COUNT,
        header=["trial", *(column.name for column in objective_columns), *parameter_names, "status"],
        pareto_rows=[_format_row(trial, objective, parameter_names) for trial in pareto_trials],
        trial_rows=[_format_row(trial, objective, parameter_names) for trial in ranked_trials],
        **results,
    )


def _describe_trial(trial: Trial, objective: Objective, parameter_names: Sequence[str]) -> dict[str, Any]:
    """Return the ID and the formatted results and active hyperparameters of `trial`."""
    values = trial.hyperparameters.values
    return {
        "id": trial.trial_id,
        "results": {name: _format_value(value) for name, value in get_results(trial, objective).items()},
        "settings": {name: _format_value(values[name], digit_count=6) for name in parameter_names if name in values},
    }


def _render_plots(
    parameters: Sequence[Column],
    objectives: Sequence[Column],
    completed_trials: Sequence[Trial],
    pareto_trials: Sequence[Trial],
) -> dict[str, dict[str, str]]:
    """Return each section's plots by the section's name in the template, as data URIs by caption."""
    trial_ids = [int(trial.trial_id) for trial in completed_trials]
    is_on_front = np.array([trial in pareto_trials for trial in completed_trials])
    effects = compute_significant_effects(parameters, objectives[0])

    def format_caption(parameter: Column) -> str:
        if parameter.name in effects:
            return f"{parameter.name}: effect size {effects[parameter.name]:.2f}"
        return parameter.name

    sections = {
        "pareto_plots": {
            f"{y_objective.name} against {x_objective.name}": plots.plot_pareto_front(
                x_objective, y_objective, is_on_front
            )
            for y_objective, x_objective in combinations(objectives, 2)
        },
        "progress_plots": {objective.name: plots.plot_best_so_far(objective, trial_ids) for objective in objectives},
        "parallel_plots": {"All completed trials": plots.plot_parallel_coordinates(parameters, objectives)},
        "parameter_plots": {
            format_caption(parameter): plots.plot_parameter(parameter, objectives[0])
            for parameter in sorted(parameters, key=lambda parameter: -effects.get(parameter.name, 0))
        },
    }
    return {
        name: {caption: encode_figure_uri(figure) for caption, figure in figures.items()}
        for name, figures in sections.items()
    }


def _build_objective_column(objective: Objective, trials: Sequence[Trial]) -> Column:
    values = [get_results(trial, objective)[objective.name] for trial in trials]
    is_log_scale = 0 < min(values, default=0) < max(values, default=0) / LOG_SCALE_RATIO
    return Column(objective.name, values, is_log_scale, direction=objective.direction)


def _build_parameter_column(name: str, space: Sequence[HyperParameter], trials: Sequence[Trial]) -> Column:
    """Return one column for all hyperparameters called `name`; conditional ones may share a name."""
    hyperparameters = [hp for hp in space if hp.name == name]
    values = [trial.hyperparameters.values.get(name) for trial in trials]
    if not any(isinstance(hp, Choice | Boolean | Fixed) for hp in hyperparameters):
        return Column(name, values, is_log_scale=all(hp.sampling == "log" for hp in hyperparameters))
    declared_values = [value for hp in hyperparameters if isinstance(hp, Choice | Boolean) for value in hp.values]
    categories = [value for value in dict.fromkeys(declared_values + values) if value is not None]
    return Column(name, values, categories=categories)


def _format_row(trial: Trial, objective: Objective, parameter_names: Sequence[str]) -> list[str]:
    """Return the table cells of `trial`: its ID, objective values, hyperparameter values and status."""
    results = get_results(trial, objective) if trial.status == TrialStatus.COMPLETED else {}
    values = [results.get(component.name) for component in get_objectives(objective)]
    values += [trial.hyperparameters.values.get(name) for name in parameter_names]
    status = trial.status.lower()
    # The message is a traceback, whose last line is the exception.
    error_line = (trial.message or "").strip().rpartition("\n")[2]
    if trial.status == TrialStatus.FAILED and error_line:
        status = f"{status}: {error_line}"
    return [trial.trial_id, *map(_format_value, values), status]


def _format_value(value: Any, digit_count: int = 4) -> str:
    if value is None:
        return "–"
    return f"{value:.{digit_count}g}" if isinstance(value, float) else str(value)
