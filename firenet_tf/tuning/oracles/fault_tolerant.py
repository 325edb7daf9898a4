"""A Keras Tuner oracle that recovers from failed trials, killed workers and its own termination."""

import inspect
import json
import math
import os
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import keras_tuner
from keras_tuner.engine.hyperparameters import HyperParameter
from keras_tuner.src.engine.base_tuner import BaseTuner
from keras_tuner.src.engine.metrics_tracking import MetricsTracker
from keras_tuner.src.engine.trial import Trial, TrialStatus

from firenet_tf.errors import InputError
from firenet_tf.tuning.oracles.objectives import get_costs, get_objectives, get_results, parse_objective
from firenet_tf.tuning.oracles.resume_checks import CheckedHyperParameters, SearchMismatchError, check_search_space
from firenet_tf.tuning.oracles.search_space import get_hyperparameter_key
from firenet_tf.tuning.oracles.tensorboard import log_trial
from firenet_tf.tuning.oracles.worker_monitor import WorkerMonitor
from firenet_tf.utils.files import write_json

FORMAT_VERSION = 1
ORACLE_FILE = "oracle.json"
FINAL_STATUSES = (TrialStatus.COMPLETED, TrialStatus.FAILED)
IDLE_POLL_INTERVAL_S = 0.05
"""The delay before an IDLE response, since an idle tuner polls again without one."""


class TooManyFailuresError(InputError, RuntimeError):
    """`max_consecutive_failed_trials` trials failed, which indicates a bug in the program and not bad values."""


class FaultTolerantOracle(keras_tuner.Oracle):
    """Writes every file atomically. On resume, a trial's own file decides whether it finished.

    Args:
        objective: See `parse_objective`.
        min_worker_timeout_s: The minimum idle time before a worker's trial is reassigned.
        **oracle_options: Passed to `keras_tuner.Oracle`.
    """

    trials: dict[str, Trial]
    ongoing_trials: dict[str, Trial]
    _retry_queue: list[str]

    def __init__(self, objective: Any, min_worker_timeout_s: float, **oracle_options: Any) -> None:
        self._worker_monitor = WorkerMonitor(min_worker_timeout_s)
        super().__init__(objective=parse_objective(objective), **oracle_options)
        self.trial_callbacks: list[Callable[[Trial], None]] = []
        """Each is called with a trial that has completed or failed its last retry, after the search is saved."""
        self._tuner: BaseTuner | None = None
        self._initial_keys: list[str] | None = None
        """The keys of the hyperparameters that were declared before the first trial."""
        self._stored_late_keys: set[str] = set()
        """In a resumed search, the keys of the stored hyperparameters that were first declared inside a trial."""
        self._consecutive_failure_count = 0
        self._has_saved_state = False

    def on_trial_finished(self, trial: Trial) -> None:
        """A hook for subclasses, called once per trial, when it has completed or has failed its last retry."""

    def get_search_signature(self) -> dict[str, Any]:
        """Return the JSON-serializable properties that must be unchanged when the search is resumed."""
        return {"objective": [[objective.name, objective.direction] for objective in get_objectives(self.objective)]}

    @property
    def project_directory(self) -> Path:
        """The directory of the search's files."""
        return Path(self._directory, self._project_name)

    @property
    def tuner_ids(self) -> set[str]:
        """The IDs of the active workers. The chief exits when this is empty, so it drops idle ones that timed out."""
        self._tuner_ids -= {
            worker_id
            for worker_id in self._tuner_ids
            if worker_id not in self.ongoing_trials and self._worker_monitor.has_timed_out(worker_id)
        }
        return self._tuner_ids

    @tuner_ids.setter
    def tuner_ids(self, worker_ids: set[str]) -> None:
        self._tuner_ids = worker_ids

    @keras_tuner.synchronized
    def create_trial(self, tuner_id: str) -> Trial:
        self._worker_monitor.record_activity(tuner_id)
        if self._initial_keys is None:
            self._initial_keys = [get_hyperparameter_key(hp) for hp in self.hyperparameters.space]
        trial = super().create_trial(tuner_id)
        if trial.status == TrialStatus.RUNNING:
            # Reset the metrics, or a NaN from an earlier attempt would be averaged into this one.
            trial.metrics = MetricsTracker()
            if self._stored_late_keys:
                trial.hyperparameters = CheckedHyperParameters(
                    trial.hyperparameters, self.project_directory, self._stored_late_keys
                )
        elif trial.status == TrialStatus.STOPPED and self.ongoing_trials:
            # Keep this worker polling: a running trial may still extend the search space, or its worker may time out.
            trial.status = TrialStatus.IDLE
            self.tuner_ids.add(tuner_id)
            self._requeue_timed_out_trials()
            time.sleep(IDLE_POLL_INTERVAL_S)
        return trial

    @keras_tuner.synchronized
    def update_trial(self, trial_id: str, metrics: dict[str, float], step: int = 0) -> Trial:
        if self._has_ended(trial_id):
            # A late report from a worker that timed out.
            return self.trials[trial_id]
        return super().update_trial(trial_id, metrics, step)

    def score_trial(self, trial: Trial) -> None:
        super().score_trial(trial)
        is_finite = math.isfinite(trial.score) and all(map(math.isfinite, get_costs(trial, self.objective)))
        if not is_finite:
            # Keras Tuner fails or retries a trial whose score is NaN.
            trial.score = math.nan
            trial.message = "The objective was not a finite number."

    @keras_tuner.synchronized
    def end_trial(self, trial: Trial) -> None:
        if self._has_ended(trial.trial_id):
            return
        if trial.trial_id in self._retry_queue:
            self._retry_queue.remove(trial.trial_id)
        for worker_id, ongoing_trial in self.ongoing_trials.items():
            if ongoing_trial.trial_id == trial.trial_id:
                self._worker_monitor.record_trial_end(worker_id)
        super().end_trial(trial)
        trial = self.trials[trial.trial_id]
        if trial.status in FINAL_STATUSES:
            for callback in self.trial_callbacks:
                callback(trial)
            self._update_failure_count(trial)

    def save(self) -> None:
        oracle_path = self.project_directory / ORACLE_FILE
        if self._has_saved_state and not oracle_path.exists():
            # A worker with `overwrite=True` deleted the directory, so restore the trials' files.
            for trial in self.trials.values():
                self._save_trial(trial)
                self._log_to_tensorboard(trial)
        write_json(oracle_path, self.get_state())
        self._has_saved_state = True

    def get_state(self) -> dict[str, Any]:
        return {
            **super().get_state(),
            "format_version": FORMAT_VERSION,
            "search": self.get_search_signature(),
            "declared": self._initial_keys,
            "longest_trial_s": self._worker_monitor.longest_trial_s,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._initial_keys = state["declared"]
        self._worker_monitor.longest_trial_s = state["longest_trial_s"]

    def reload(self) -> None:
        state = _read_json(self.project_directory / ORACLE_FILE)
        self._check_search_signature(state)
        if not state["start_order"]:
            self._populate_initial_space()
            return

        stored_space = keras_tuner.HyperParameters.from_config(deepcopy(state["hyperparameters"])).space
        if not self.trials and (initial_space := self._populate_initial_space()):
            check_search_space(self.project_directory, initial_space, stored_space, state["declared"])
        self._stored_late_keys = {get_hyperparameter_key(hp) for hp in stored_space}.difference(state["declared"])
        self.trials = {
            trial_id: Trial.from_state(_read_json(self._get_trial_path(trial_id))) for trial_id in state["start_order"]
        }
        self.set_state(state)
        self._has_saved_state = True
        self._recover_interrupted_trials()

    # Overrides of Keras Tuner's private methods.

    def _retry(self, trial: Trial) -> bool:
        """Also finalize `trial`. This runs between scoring and saving, so the saved state includes the result."""
        if super()._retry(trial):
            return True
        self._finalize_trial(trial)
        return False

    def _check_consecutive_failures(self) -> None:
        """Defer to `_update_failure_count`. The base method raises before saving, and again on every resume."""

    def _record_values(self, trial: Trial) -> None:
        """Only drop inactive values. The base method gives same-name conditional hyperparameters unseeded values."""
        hyperparameters = trial.hyperparameters
        names = {hp.name for hp in hyperparameters.space}
        # Parents first, since dropping a parent's value deactivates its children.
        for name in sorted(names, key=lambda name: len(hyperparameters._hps[name][0].conditions)):
            if not hyperparameters.is_active(name):
                hyperparameters.values.pop(name, None)

    def _set_project_dir(self, directory: str, project_name: str) -> None:
        if "://" in str(directory):
            raise InputError(f"{directory} is not a local directory; mount it and pass the local path")
        super()._set_project_dir(directory, project_name)
        self._tuner = _find_calling_tuner()
        # A tuner writes its own state file after the oracle's, and not atomically. If that file is missing, the tuner
        # restarts and overwrites the finished trials; if it is empty, the tuner crashes.
        tuner_path = self.project_directory / f"{os.environ.get('KERASTUNER_TUNER_ID', 'tuner0')}.json"
        has_tuner_state = tuner_path.exists() and tuner_path.stat().st_size > 0
        if (self.project_directory / ORACLE_FILE).exists() and not has_tuner_state:
            write_json(tuner_path, {})

    def _save_trial(self, trial: Trial) -> None:
        write_json(self._get_trial_path(trial.trial_id), trial.get_state())

    # Helpers.

    def _get_trial_path(self, trial_id: str) -> Path:
        return self.project_directory / f"trial_{trial_id}" / "trial.json"

    def _has_ended(self, trial_id: str) -> bool:
        return trial_id in self.end_order

    def _finalize_trial(self, trial: Trial) -> None:
        self.on_trial_finished(trial)
        self._log_to_tensorboard(trial)

    def _log_to_tensorboard(self, trial: Trial) -> None:
        if trial.status == TrialStatus.COMPLETED:
            results = get_results(trial, self.objective)
            log_trial(self.project_directory, trial.trial_id, trial.hyperparameters.values, results)

    def _update_failure_count(self, trial: Trial) -> None:
        """Raise `TooManyFailuresError` if `trial` is failure number `max_consecutive_failed_trials` in a row."""
        if trial.status == TrialStatus.FAILED:
            self._consecutive_failure_count += 1
        else:
            self._consecutive_failure_count = 0
        if self._consecutive_failure_count == self.max_consecutive_failed_trials:
            cause = trial.message or "see the worker's output"
            raise TooManyFailuresError(f"{self._consecutive_failure_count} trials in a row failed. Last error: {cause}")

    def _requeue_timed_out_trials(self) -> None:
        for worker_id in list(self.ongoing_trials):
            if self._worker_monitor.has_timed_out(worker_id):
                self._retry_queue.append(self.ongoing_trials.pop(worker_id).trial_id)

    def _check_search_signature(self, state: dict[str, Any]) -> None:
        """Raise `SearchMismatchError` unless the stored `state` has this oracle's format version and signature."""
        if state.get("format_version") != FORMAT_VERSION:
            raise SearchMismatchError(self.project_directory, "another oracle class or a newer FireNet wrote it")
        for key, value in self.get_search_signature().items():
            stored_value = state["search"].get(key)
            if stored_value != value:
                raise SearchMismatchError(self.project_directory, f"its {key} is {stored_value}, not {value}")

    def _recover_interrupted_trials(self) -> None:
        """Finalize or requeue each reloaded trial that had not ended when the oracle's state was saved."""
        self.ongoing_trials = {}
        self._retry_queue = []
        for trial_id in sorted(self.trials.keys() - set(self.end_order), key=int):
            trial = self.trials[trial_id]
            if trial.status in FINAL_STATUSES:
                # The process was killed between saving the trial and saving the oracle.
                self.update_space(trial.hyperparameters)
                self._finalize_trial(trial)
                self.end_order.append(trial_id)
            else:
                self._retry_queue.insert(0, trial_id)

    def _populate_initial_space(self) -> list[HyperParameter]:
        """Declare and return the hyperparameters that a new search would have before its first trial."""
        if self._tuner:
            self._tuner._populate_initial_space()
        return self.hyperparameters.space


def _find_calling_tuner() -> BaseTuner | None:
    """Return the nearest tuner on the call stack.

    Only the tuner has the hypermodel that defines the current search space, and it passes the oracle no reference.
    """
    frame = inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self")
        if isinstance(caller, BaseTuner):
            return caller
        frame = frame.f_back
    return None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot resume the search: {path} is missing or corrupt ({error})") from error
