"""The base class of the swarm optimizers: an asynchronous ask/tell interface on the unit cube."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firenet_tf.tuning.optimizers.gaussian_process import MAX_TRAINING_POINTS, GaussianProcess
from firenet_tf.tuning.optimizers.mutation import mutate_discrete
from firenet_tf.tuning.optimizers.pareto import scalarize_chebyshev
from firenet_tf.tuning.optimizers.state import Individual, PendingEvaluation, SwarmState
from firenet_tf.utils.typing import BoolArray, FloatArray

MIN_POPULATION = 3
CANDIDATE_COUNT = 200
"""The number of candidate moves sampled for each proposal."""
INITIAL_CANDIDATE_COUNT = 4
"""An initial point is the one of this many random points that is farthest from the points already proposed."""
INITIAL_DESIGN_FRACTION = 0.25
MAX_INITIAL_DESIGN_SIZE = 8
"""With a surrogate, `INITIAL_DESIGN_FRACTION` of the budget, up to this many points, precedes the first move."""
CENTRAL_REGION_WIDTH = 0.3
"""With a surrogate, the first point is in a central cube of this width, since ranges tend to surround good values."""
MIN_STEP_DECAY_BUDGET = 100
"""With a surrogate, step sizes decay over at least this many proposals. It can select a short step when one is best."""
PROBABILITY_OF_IMPROVEMENT_RATE = 0.2
"""The fraction of proposals ranked by probability of improvement. The others use the lower confidence bound."""
RETRY_NOISE_SCALES = (0.0, 0.03, 0.1, 0.3, 1.0)
"""The standard deviation of the noise added to the candidates on each attempt, while none of them is allowed."""
DIRICHLET_CONCENTRATION = 0.7
"""The concentration of the distribution from which each proposal's objective weights are sampled."""


class Proposal(NamedTuple):
    """A `point` (dimensions,) to evaluate, and the `ticket` that identifies it in `SwarmOptimizer.tell`."""

    ticket: int
    point: FloatArray


class SwarmSnapshot(NamedTuple):
    """The inputs to the move of one individual."""

    individual: Individual
    position: FloatArray
    """(dimensions,), the position of `individual`."""
    ranked_positions: FloatArray
    """(individuals, dimensions), the positions of all initialized individuals, lowest cost first."""
    rank: int
    """The number of individuals with a lower cost than `individual`."""
    progress: float
    """The elapsed fraction of the decay of step sizes, in [0, 1]."""


class SwarmOptimizer(ABC):
    """Minimizes one or more objectives over the unit cube.

    Individuals move in round-robin order, and each is updated as soon as its cost is reported. Any number of proposals
    may therefore be pending, and one that is never reported blocks nothing.

    Args:
        dimensions: The number of coordinates. `add_dimension` appends more.
        budget: The expected number of evaluations, over which step sizes decay.
        seed: The random seed, or None for a nondeterministic search.
        population: The number of individuals, at least 3. The default is 0.7·√`budget`, clipped to [4, 40].
        surrogate: If True, a Gaussian process selects among `CANDIDATE_COUNT` sampled moves; else the first is used.
    """

    def __init__(
        self,
        dimensions: int,
        budget: int = 100,
        seed: int | None = None,
        population: int | None = None,
        surrogate: bool = True,
    ) -> None:
        if dimensions < 0:
            raise ValueError(f"dimensions must be non-negative, got {dimensions}")
        if budget < 1:
            raise ValueError(f"budget must be at least 1, got {budget}")
        if population is None:
            population = int(np.clip(0.7 * budget**0.5, 4, 40))
        if population < MIN_POPULATION:
            raise ValueError(f"population must be at least {MIN_POPULATION}, got {population}")
        self.budget = budget
        self.rng = np.random.default_rng(seed)
        self.individuals = [Individual() for _ in range(population)]
        self.points: FloatArray = np.empty((0, dimensions))
        """The evaluated points (results, dimensions), in the order of `tell`."""
        self.costs: list[list[float] | None] = []
        """For each of `points`, its cost in each objective, or None if the evaluation failed."""
        self.pending: dict[int, PendingEvaluation] = {}
        """The unreported proposals, by ticket."""
        self._proposal_count = 0
        self._dimension_added_at = [0] * dimensions
        """For each dimension, the value of `_proposal_count` when it was added."""
        self._cardinalities = [0] * dimensions
        self._is_categorical = [False] * dimensions
        self._surrogate = GaussianProcess() if surrogate else None
        design_size = min(int(INITIAL_DESIGN_FRACTION * budget), MAX_INITIAL_DESIGN_SIZE)
        self._initial_design_size = design_size if surrogate else 0
        self._step_decay_budget = max(budget, MIN_STEP_DECAY_BUDGET) if surrogate else budget

    @abstractmethod
    def sample_moves(self, snapshot: SwarmSnapshot, count: int) -> FloatArray:
        """Sample the individual's next position `count` times. The result (count, dimensions) may be out of bounds."""

    @abstractmethod
    def should_accept_move(self, is_improvement: bool, is_best: bool) -> bool:
        """Return whether an individual moves to the point that it evaluated.

        Args:
            is_improvement: The point has a lower cost than the individual's position.
            is_best: No other individual has a lower cost than the individual's position.
        """

    @property
    def dimensions(self) -> int:
        """The current number of coordinates."""
        return self.points.shape[1]

    @property
    def best(self) -> tuple[FloatArray, float]:
        """The evaluated point with the lowest cost in the first objective, and that cost."""
        cost, index = min((costs[0], index) for index, costs in enumerate(self.costs) if costs)
        return self.points[index], cost

    def add_dimension(self, default: float, cardinality: int = 0, is_categorical: bool = False) -> None:
        """Append a coordinate to the search space.

        Args:
            default: Its value in all evaluated and pending points.
            cardinality: The number of discrete values, which divide [0, 1] equally, or 0 if it is continuous.
            is_categorical: Whether the discrete values are unordered.
        """
        self.points = np.column_stack([self.points, np.full(len(self.points), default)])
        for evaluation in self.pending.values():
            evaluation.point.append(default)
        self._dimension_added_at.append(self._proposal_count)
        self._cardinalities.append(cardinality)
        self._is_categorical.append(is_categorical)

    def sample_coordinate_mask(self, count: int) -> BoolArray:
        """Return a mask (count, dimensions) of the coordinates that each step changes: from one of them to all."""
        scores = self.rng.random((count, self.dimensions))
        thresholds = np.maximum(self.rng.random((count, 1)), scores.min(axis=1, keepdims=True))
        return scores <= thresholds

    def ask(self) -> Proposal:
        """Return the next point to evaluate, with the ticket to pass to `tell`."""
        proposal = self.ask_filtered(lambda point: True)
        assert proposal is not None
        return proposal

    def ask_filtered(
        self, is_allowed: Callable[[FloatArray], bool], encode_features: Callable[[FloatArray], FloatArray] = np.asarray
    ) -> Proposal | None:
        """Like `ask`, but return None if no sampled candidate satisfies `is_allowed`.

        `encode_features` maps points (count, dimensions) to the surrogate's inputs (count, features).
        """
        objective_count = next((len(costs) for costs in self.costs if costs), 1)
        objective_weights = self.rng.dirichlet(np.full(objective_count, DIRICHLET_CONCENTRATION))
        costs = self._scalarize_costs(objective_weights)
        if objective_count > 1 and len(costs) >= len(self.individuals):
            # Each proposal targets a different trade-off, so it starts from the best results under its own weights.
            self._move_individuals_to_best_results(costs)
        elif self._proposal_count == self._initial_design_size and sum(map(bool, self.costs)) > len(self.individuals):
            # The initial design is larger than the population, which starts from its best points.
            self._move_individuals_to_best_results(costs)

        snapshot = self._take_snapshot(costs)
        for noise_scale in RETRY_NOISE_SCALES:
            candidates = self._sample_candidates(snapshot, noise_scale)
            if snapshot is not None and self._surrogate is not None:
                training_indices = _select_training_indices(costs)
                acquisition = self._surrogate.compute_acquisition(
                    encode_features(self.points[training_indices]),
                    costs[training_indices],
                    encode_features(candidates),
                    remaining_fraction=max(0, 1 - self._proposal_count / self.budget),
                    use_probability_of_improvement=self.rng.random() < PROBABILITY_OF_IMPROVEMENT_RATE,
                )
                candidates = candidates[np.argsort(acquisition)]
            for candidate in candidates:
                if is_allowed(candidate):
                    return self.register_point(candidate, objective_weights.tolist())
        return None

    def register_point(self, point: FloatArray, objective_weights: Sequence[float] = (1.0,)) -> Proposal:
        """Register `point` (dimensions,) as the pending move of the next individual."""
        ticket = self._proposal_count
        self._proposal_count += 1
        individual_index = ticket % len(self.individuals)
        self.individuals[individual_index].move_count += 1
        self.pending[ticket] = PendingEvaluation(
            individual_index=individual_index, point=point.tolist(), objective_weights=list(objective_weights)
        )
        return Proposal(ticket, point)

    def tell(self, ticket: int, cost: float | Sequence[float]) -> None:
        """Report the `cost` of the proposal `ticket`, or one cost per objective. NaN or infinity marks a failure."""
        evaluation = self.pending.pop(ticket)
        objective_costs = np.atleast_1d(np.asarray(cost, float))
        succeeded = np.isfinite(objective_costs).all()
        result_index = len(self.costs)
        self.points = np.vstack([self.points, evaluation.point])
        self.costs.append(objective_costs.tolist() if succeeded else None)

        individual = self.individuals[evaluation.individual_index]
        if individual.result_index is None:
            if succeeded:
                individual.result_index = result_index
            return
        costs = self._scalarize_costs(np.array(evaluation.objective_weights))
        current_cost = costs[individual.result_index]
        is_improvement = costs[result_index] < current_cost
        is_best = current_cost <= costs[self._get_position_indices()].min()
        individual.stagnation_count = 0 if is_improvement else individual.stagnation_count + 1
        if succeeded and self.should_accept_move(is_improvement, is_best):
            individual.result_index = result_index

    def get_state(self) -> dict[str, Any]:
        """Return a JSON-serializable state, from which `set_state` resumes exactly."""
        return SwarmState(
            rng_state=dict(self.rng.bit_generator.state),
            individuals=self.individuals,
            points=self.points.tolist(),
            costs=self.costs,
            pending=self.pending,
            proposal_count=self._proposal_count,
            dimension_added_at=self._dimension_added_at,
            cardinalities=self._cardinalities,
            is_categorical=self._is_categorical,
            surrogate_log_hyperparameters=self._surrogate.log_hyperparameters.tolist() if self._surrogate else [],
        ).model_dump(mode="json")

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the output of `get_state`."""
        stored = SwarmState.model_validate(state)
        self.rng.bit_generator.state = stored.rng_state
        self.individuals = stored.individuals
        self.points = np.reshape(stored.points, (len(stored.costs), len(stored.dimension_added_at)))
        self.costs = stored.costs
        self.pending = stored.pending
        self._proposal_count = stored.proposal_count
        self._dimension_added_at = stored.dimension_added_at
        self._cardinalities = stored.cardinalities
        self._is_categorical = stored.is_categorical
        if self._surrogate:
            self._surrogate.log_hyperparameters = np.array(stored.surrogate_log_hyperparameters)

    def _scalarize_costs(self, objective_weights: FloatArray) -> FloatArray:
        """Return one cost per result. A failure is assigned the highest cost plus 10% of the range of costs."""
        scalar_costs = np.zeros(len(self.costs))
        success_indices = [index for index, costs in enumerate(self.costs) if costs]
        if success_indices:
            cost_matrix = np.array([self.costs[index] for index in success_indices])
            is_single_objective = cost_matrix.shape[1] == 1
            values = cost_matrix[:, 0] if is_single_objective else scalarize_chebyshev(cost_matrix, objective_weights)
            scalar_costs[:] = values.max() + (0.1 * np.ptp(values) or 1)
            scalar_costs[success_indices] = values
        return scalar_costs

    def _get_position_indices(self) -> NDArray[np.intp]:
        """Return the result index of each initialized individual."""
        indices = [individual.result_index for individual in self.individuals]
        return np.array([index for index in indices if index is not None], np.intp)

    def _move_individuals_to_best_results(self, costs: FloatArray) -> None:
        best_indices = np.argsort(costs)[: len(self.individuals)]
        for individual, result_index in zip(self.individuals, self.rng.permutation(best_indices), strict=True):
            individual.result_index = int(result_index)

    def _take_snapshot(self, costs: FloatArray) -> SwarmSnapshot | None:
        """Return the next individual's snapshot, or None if it needs an initial point.

        It does during the initial design, and until it and `MIN_POPULATION` individuals in all have a position.
        """
        if self._proposal_count < self._initial_design_size:
            return None
        individual = self.individuals[self._proposal_count % len(self.individuals)]
        position_indices = self._get_position_indices()
        if individual.result_index is None or len(position_indices) < MIN_POPULATION or self.dimensions == 0:
            return None
        position_costs = costs[position_indices]
        return SwarmSnapshot(
            individual,
            position=self.points[individual.result_index],
            ranked_positions=self.points[position_indices[np.argsort(position_costs, kind="stable")]],
            rank=int((position_costs < costs[individual.result_index]).sum()),
            progress=min(1, self._proposal_count / self._step_decay_budget),
        )

    def _sample_candidates(self, snapshot: SwarmSnapshot | None, noise_scale: float) -> FloatArray:
        """Return `CANDIDATE_COUNT` points in the unit cube: moves from `snapshot`, or initial points if it is None."""
        if snapshot is None:
            candidates = self._sample_initial_points()
        else:
            candidates = self.sample_moves(snapshot, CANDIDATE_COUNT)
            candidates = mutate_discrete(candidates, self._cardinalities, self._is_categorical, self.rng)
            candidates = self._randomize_new_dimensions(candidates)
        if noise_scale:
            candidates = candidates + self.rng.normal(0, noise_scale, candidates.shape)
        return self._enforce_bounds(candidates)

    def _sample_initial_points(self) -> FloatArray:
        """Return uniform random points. The first is central or, for even coverage, far from the earlier ones."""
        candidates = self.rng.random((CANDIDATE_COUNT, self.dimensions))
        pending_points = [evaluation.point for evaluation in self.pending.values()]
        proposed_points = np.vstack([self.points[-MAX_TRAINING_POINTS:], *pending_points])
        is_first_point = self._proposal_count == min(self._dimension_added_at, default=0)
        if is_first_point and self._surrogate is not None:
            central_point = 0.5 + CENTRAL_REGION_WIDTH * (candidates[0] - 0.5)
            candidates[0] = np.where(self._is_categorical, candidates[0], central_point)
        elif len(proposed_points):
            # The distance is the sum over coordinates of the gap to the nearest proposed value.
            gaps = np.abs(candidates[:INITIAL_CANDIDATE_COUNT, None] - proposed_points).min(axis=1)
            candidates[0] = candidates[gaps.sum(axis=1).argmax()]
        return candidates

    def _randomize_new_dimensions(self, candidates: FloatArray) -> FloatArray:
        """Sample a newly added coordinate uniformly for one round, since all individuals start at its default."""
        added_at = np.array(self._dimension_added_at)
        is_new = (added_at > 0) & (self._proposal_count - added_at < len(self.individuals))
        return np.where(is_new, self.rng.random(candidates.shape), candidates)

    def _enforce_bounds(self, candidates: FloatArray) -> FloatArray:
        """Clip or reflect each coordinate into [0, 1] with equal probability: an optimum may be on or near a bound."""
        reflected = np.abs((candidates + 1) % 2 - 1)
        return np.where(self.rng.random(candidates.shape) < 0.5, reflected, np.clip(candidates, 0, 1))


def _select_training_indices(costs: FloatArray) -> NDArray[np.intp]:
    """Return at most `MAX_TRAINING_POINTS` result indices: a third are the most recent, and the rest the best older."""
    recent_count = MAX_TRAINING_POINTS // 3
    recent_start = max(0, len(costs) - recent_count)
    best_older_indices = np.argsort(costs[:recent_start], kind="stable")[: MAX_TRAINING_POINTS - recent_count]
    return np.concatenate([best_older_indices, np.arange(recent_start, len(costs))])
