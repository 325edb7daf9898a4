"""Shows a running search's progress, on the terminal and in its HTML report."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from keras_tuner.src.engine.trial import Trial, TrialStatus

from firenet_tf.tuning.oracles.objectives import get_results, rank_completed_trials
from firenet_tf.tuning.oracles.swarm import SwarmOracle
from firenet_tf.utils.console import console


@contextmanager
def report_progress(oracle: SwarmOracle, path: str | PathLike[str], notice: str = "") -> Iterator[None]:
    """In the block, print each finished trial's score, and keep a self-refreshing report of `oracle` at `path`.

    Enter it after creating the tuner, which loads a stored search. On exit, with or without an exception, the report
    is written once more and stops refreshing. `notice` is text for the top of the report.
    """

    def report_trial(trial: Trial) -> None:
        console.print(_format_progress(oracle, trial))
        oracle.write_report(path, notice, is_running=True)

    oracle.write_report(path, notice, is_running=True)
    oracle.trial_callbacks.append(report_trial)
    try:
        yield
    finally:
        oracle.trial_callbacks.remove(report_trial)
        oracle.write_report(path, notice)


def _format_progress(oracle: SwarmOracle, trial: Trial) -> str:
    """Return a line with the result of the finished `trial`, the count of finished trials, and the best trial."""
    outcome = _format_results(oracle, trial) if trial.status == TrialStatus.COMPLETED else "failed"
    planned = f" of {oracle.max_trials}" if oracle.max_trials else ""
    line = f"Trial {trial.trial_id}: {outcome}. {len(oracle.end_order)}{planned} done"
    if ranked_trials := rank_completed_trials(oracle.trials.values(), oracle.objective):
        line += f"; best is trial {ranked_trials[0].trial_id}: {_format_results(oracle, ranked_trials[0])}"
    return line


def _format_results(oracle: SwarmOracle, trial: Trial) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in get_results(trial, oracle.objective).items())
