"""`FireflyOracle` and `WaterwheelOracle`: the swarm optimizers as Keras Tuner oracles."""

import math
import secrets
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from keras_tuner import HyperParameters
from keras_tuner.src.engine.trial import Trial, TrialStatus

from firenet_tf.tuning.optimizers.base import SwarmOptimizer
from firenet_tf.tuning.optimizers.firefly import Firefly
from firenet_tf.tuning.optimizers.waterwheel import Waterwheel
from firenet_tf.tuning.oracles.fault_tolerant import FaultTolerantOracle
from firenet_tf.tuning.oracles.objectives import get_costs, get_pareto_trials, get_results
from firenet_tf.tuning.oracles.report import write_search_report
from firenet_tf.tuning.oracles.search_space import SearchSpace, get_cardinality, get_default_coordinate, is_categorical
from firenet_tf.utils.typing import FloatArray

DEFAULT_BUDGET = 200
"""The number of trials over which step sizes decay if `max_trials` is None."""


class SwarmOracle(FaultTolerantOracle):
    """Adapts a `SwarmOptimizer` to Keras Tuner. The positional arguments are those of Keras Tuner's own oracles.

    Args:
        surrogate: Whether a Gaussian process selects among the algorithm's candidate moves.
        population: The number of individuals. The default depends on `max_trials`; see `SwarmOptimizer`.
        patience_s: The minimum worker timeout in seconds, after which its trial is reassigned.
    """

    optimizer_class: ClassVar[type[SwarmOptimizer]]

    def __init__(
        self,
        objective: Any = None,
        max_trials: int | None = 10,
        seed: int | None = None,
        hyperparameters: HyperParameters | None = None,
        allow_new_entries: bool = True,
        tune_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int = 10,
        *,
        surrogate: bool = True,
        population: int | None = None,
        patience_s: float = 20,
    ) -> None:
        super().__init__(
            objective,
            min_worker_timeout_s=patience_s,
            max_trials=max_trials,
            hyperparameters=hyperparameters,
            allow_new_entries=allow_new_entries,
            tune_new_entries=tune_new_entries,
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
        )
        # Set here, because the base class treats a seed of 0 as None.
        self.seed = secrets.randbits(32) if seed is None else int(seed)
        self._optimizer = self.optimizer_class(
            dimensions=0,
            budget=max_trials or DEFAULT_BUDGET,
            seed=self.seed,
            population=population,
            surrogate=surrogate,
        )
        self._tickets_by_trial_id: dict[str, int] = {}
        self._search_space = SearchSpace([])
        self._proposed_keys: set[str] = set()
        self._synced_hyperparameter_count: int | None = None

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        self._sync_search_space()
        space = self._search_space

        def is_untried(point: FloatArray) -> bool:
            return space.get_trial_key(space.decode_point(point)) not in self._proposed_keys

        proposal = self._optimizer.ask_filtered(is_untried, space.encode_features)
        if proposal is None:
            # The space is nearly exhausted, so enumerate the remaining points.
            point = next(filter(is_untried, space.generate_grid()), None)
            if point is None:
                return {"status": TrialStatus.STOPPED, "values": None}
            proposal = self._optimizer.register_point(point)
        values = space.decode_point(proposal.point)
        self._tickets_by_trial_id[trial_id] = proposal.ticket
        self._proposed_keys.add(space.get_trial_key(values))
        return {"status": TrialStatus.RUNNING, "values": values}

    def on_trial_finished(self, trial: Trial) -> None:
        self._sync_search_space()
        cost = get_costs(trial, self.objective) if trial.status == TrialStatus.COMPLETED else math.nan
        self._optimizer.tell(self._tickets_by_trial_id.pop(trial.trial_id), cost)

    def pareto_front(self) -> list[dict[str, Any]]:
        """Return the non-dominated trials, best in the first objective first.

        Each is `{"trial_id": ..., "values": {hyperparameter: value}, "results": {objective: value}}`.
        """
        return [
            {
                "trial_id": trial.trial_id,
                "values": dict(trial.hyperparameters.values),
                "results": get_results(trial, self.objective),
            }
            for trial in get_pareto_trials(self.trials.values(), self.objective)
        ]

    def write_report(self, path: str | PathLike[str], notice: str = "", *, is_running: bool = False) -> None:
        """Write a self-contained HTML report of the trials so far to `path`, with the text `notice` at the top.

        If `is_running`, the page reloads itself periodically.
        """
        write_search_report(
            Path(path),
            [self.trials[trial_id] for trial_id in self.start_order],
            self.hyperparameters.space,
            self.objective,
            title=f"{self.optimizer_class.__name__} search: {self._project_name}",
            notice=notice,
            planned_count=self.max_trials,
            is_running=is_running,
        )

    def get_search_signature(self) -> dict[str, Any]:
        return {**super().get_search_signature(), "algorithm": self.optimizer_class.__name__}

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "swarm": self._optimizer.get_state(), "tickets": self._tickets_by_trial_id}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._optimizer.set_state(state["swarm"])
        self._tickets_by_trial_id = dict(state["tickets"])
        self._synced_hyperparameter_count = None

    def _sync_search_space(self) -> None:
        """Add the hyperparameters declared since the last call to the search space and the optimizer."""
        hyperparameters = self.hyperparameters.space
        if self._synced_hyperparameter_count == len(hyperparameters):
            return
        self._synced_hyperparameter_count = len(hyperparameters)
        self._search_space = SearchSpace(hyperparameters)
        for hp in self._search_space.tunable[self._optimizer.dimensions :]:
            self._optimizer.add_dimension(get_default_coordinate(hp), get_cardinality(hp), is_categorical(hp))
        self._proposed_keys = {
            self._search_space.get_trial_key(trial.hyperparameters.values) for trial in self.trials.values()
        }


class FireflyOracle(SwarmOracle):
    """The modified firefly algorithm. See `SwarmOracle` for the arguments."""

    optimizer_class = Firefly


class WaterwheelOracle(SwarmOracle):
    """The waterwheel plant algorithm. See `SwarmOracle` for the arguments."""

    optimizer_class = Waterwheel
