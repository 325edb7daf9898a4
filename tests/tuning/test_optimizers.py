import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from firenet_tf.tuning import Firefly, Waterwheel
from firenet_tf.tuning.optimizers.base import SwarmSnapshot
from firenet_tf.tuning.optimizers.pareto import find_non_dominated
from firenet_tf.tuning.optimizers.state import Individual

parametrize_optimizers = pytest.mark.parametrize("optimizer_class", [Firefly, Waterwheel])
OPTIMUM = np.array([0.83, 0.21, 0.7, 0.12])
VERSION_1_STATES_PATH = Path(__file__).with_name("swarm_states_v1.json")
"""By optimizer name: a `state` that release 0.4.0 saved."""


def shifted_sphere(point):
    return ((point - OPTIMUM) ** 2).sum()


def run_optimizer(optimizer, cost_function, trial_count):
    for _ in range(trial_count):
        ticket, point = optimizer.ask()
        optimizer.tell(ticket, cost_function(point))
    return optimizer


@parametrize_optimizers
@pytest.mark.parametrize(("surrogate", "min_improvement_factor"), [(False, 2), (True, 100)])
def test_optimizer_beats_random_search(optimizer_class, surrogate, min_improvement_factor, rng):
    optimizers = [optimizer_class(4, budget=80, seed=seed, surrogate=surrogate) for seed in range(5)]
    best_costs = [run_optimizer(optimizer, shifted_sphere, 80).best[1] for optimizer in optimizers]
    random_search_costs = [min(map(shifted_sphere, rng.random((80, 4)))) for _ in range(50)]
    assert np.median(best_costs) < np.median(random_search_costs) / min_improvement_factor


@parametrize_optimizers
@settings(max_examples=20)
@given(
    seed=st.integers(0, 99),
    dimensions=st.integers(1, 5),
    costs=st.lists(st.one_of(st.none(), st.floats(-1e12, 1e12), st.just(math.nan)), max_size=30),
)
def test_proposals_stay_in_unit_cube_for_any_costs_in_any_order(optimizer_class, seed, dimensions, costs):
    optimizer = optimizer_class(dimensions, budget=20, seed=seed)
    pending_tickets = []
    for cost in costs:
        ticket, point = optimizer.ask()
        pending_tickets.append(ticket)
        assert point.shape == (dimensions,)
        assert point.min() >= 0
        assert point.max() <= 1
        if cost is not None:
            optimizer.tell(pending_tickets.pop(seed % len(pending_tickets)), cost)


@pytest.mark.parametrize(("argument", "value"), [("dimensions", -1), ("budget", 0), ("population", 2)])
def test_optimizer_rejects_invalid_argument(argument, value):
    with pytest.raises(ValueError, match=f"{argument} must be .*, got {value}"):
        Firefly(**{"dimensions": 2, argument: value})


@parametrize_optimizers
def test_optimizer_resumes_exactly_from_json_state(optimizer_class):
    original = run_optimizer(optimizer_class(4, budget=40, seed=0), shifted_sphere, 15)
    pending_ticket, _ = original.ask()
    restored = optimizer_class(4, budget=40, seed=1)
    restored.set_state(json.loads(json.dumps(original.get_state(), allow_nan=False)))
    for optimizer in original, restored:
        optimizer.tell(pending_ticket, 0.5)
        run_optimizer(optimizer, shifted_sphere, 10)
    np.testing.assert_array_equal(restored.points, original.points)


@parametrize_optimizers
def test_optimizer_resumes_from_format_version_1_state(optimizer_class):
    stored = json.loads(VERSION_1_STATES_PATH.read_text())[optimizer_class.__name__]
    optimizer = optimizer_class(0, budget=20)
    optimizer.set_state(stored["state"])
    assert optimizer.get_state() == stored["state"]

    stored_count = len(optimizer.costs)
    lowest_stored_cost = optimizer.best[1]
    run_optimizer(optimizer, lambda _: lowest_stored_cost - 1, 3)
    assert optimizer.points[:stored_count].tolist() == stored["state"]["points"]
    assert optimizer.best[1] == lowest_stored_cost - 1


@parametrize_optimizers
@pytest.mark.parametrize("has_empty_first_trial", [False, True])
def test_first_point_is_central_except_in_categorical_coordinates(optimizer_class, has_empty_first_trial):
    def sample_first_point(seed):
        optimizer = run_optimizer(optimizer_class(0, seed=seed), len, int(has_empty_first_trial))
        optimizer.add_dimension(0)
        optimizer.add_dimension(0, cardinality=5, is_categorical=True)
        return optimizer.ask().point

    continuous_values, categorical_values = np.transpose([sample_first_point(seed) for seed in range(40)])
    assert np.abs(continuous_values - 0.5).max() <= 0.15
    assert set((5 * categorical_values).astype(int)) == {0, 1, 2, 3, 4}


@parametrize_optimizers
def test_population_starts_from_best_points_of_initial_design(optimizer_class):
    costs = iter([1, 2, 3, 7, math.nan, 6, 4])
    optimizer = run_optimizer(optimizer_class(2, budget=30, seed=0), lambda _: next(costs), 7)
    optimizer.ask()
    assert {individual.result_index for individual in optimizer.individuals} == {0, 1, 2, 6}


@parametrize_optimizers
def test_optimizer_avoids_failing_region(optimizer_class):
    def partially_failing_cost(point):
        return math.nan if point[0] < 0.6 else shifted_sphere(point)

    optimizer = run_optimizer(optimizer_class(4, budget=60, seed=0), partially_failing_cost, 60)
    assert optimizer.best[1] < 0.01
    assert optimizer.costs[30:].count(None) < 8


@parametrize_optimizers
@pytest.mark.parametrize(
    "individual", [Individual(move_count=0), Individual(move_count=1), Individual(stagnation_count=3)]
)
def test_sample_moves_is_translation_equivariant(optimizer_class, individual, rng):
    def sample_moves(positions):
        snapshot = SwarmSnapshot(individual, positions[3], positions, rank=3, progress=0.5)
        return optimizer_class(3, seed=0).sample_moves(snapshot, 9)

    positions = rng.random((5, 3))
    np.testing.assert_allclose(sample_moves(positions + 7), sample_moves(positions) + 7)


@pytest.mark.parametrize(
    ("rank", "expected_mean"),
    # The worse individual moves by β₀·exp(-r²)·0.6, where the mean of β₀ is 0.9 and r² is 0.36.
    [(0, 0.8), (1, 0.2 + 0.9 * math.exp(-0.36) * 0.6)],
)
def test_firefly_is_attracted_only_to_better_individuals(rank, expected_mean):
    positions = np.array([[0.8, 0.8], [0.2, 0.2]])
    snapshot = SwarmSnapshot(Individual(), positions[rank], positions, rank, progress=0.5)
    moves = Firefly(2, seed=0).sample_moves(snapshot, 2000)
    assert moves.mean() == pytest.approx(expected_mean, abs=0.01)
    assert moves.std() > 0.01


def test_waterwheel_accepts_only_improvements():
    optimizer = run_optimizer(Waterwheel(4, budget=50, seed=0, population=5, surrogate=False), shifted_sphere, 50)
    for index, individual in enumerate(optimizer.individuals):
        assert optimizer.costs[individual.result_index] == min(optimizer.costs[index::5])


@parametrize_optimizers
def test_optimizer_covers_non_convex_front_with_unequal_objective_scales(optimizer_class):
    def compute_squared_distance_to_front(points):
        return ((points[..., 1:] - OPTIMUM[1:]) ** 2).sum(axis=-1)

    def compute_costs(point):
        return point[0], 1000 * (1 - point[0] ** 2 + 3 * compute_squared_distance_to_front(point))

    points = run_optimizer(optimizer_class(4, budget=100, seed=0), compute_costs, 100).points
    front_points = points[compute_squared_distance_to_front(points) < 0.02]
    counts_per_quarter, _ = np.histogram(front_points[:, 0], bins=4, range=(0, 1))
    assert counts_per_quarter.all()


@given(arrays(float, st.tuples(st.integers(0, 12), st.integers(1, 3)), elements=st.integers(0, 4)))
def test_find_non_dominated_matches_definition(costs):
    expected = [not any((other <= row).all() and (other < row).any() for other in costs) for row in costs]
    assert find_non_dominated(costs).tolist() == expected
