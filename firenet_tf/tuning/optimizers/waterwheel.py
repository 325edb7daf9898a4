"""The waterwheel plant algorithm (WWPA). docs/papers.md lists the differences from the paper."""

from firenet_tf.tuning.optimizers.base import SwarmOptimizer, SwarmSnapshot
from firenet_tf.utils.typing import FloatArray

MUTATION_INTERVAL = 3
"""An individual mutates after every this many consecutive moves without improvement."""
FINAL_STEP_SCALE = 0.2
"""The step scale, the paper's K, decays exponentially from 1 to this over the budget."""
BASE_NOISE_RADIUS = 0.3
"""This times K is added to the population's standard deviation, so that a converged population can still move."""


class Waterwheel(SwarmOptimizer):
    """Each individual alternates between exploration and exploitation, and accepts only improvements.

    See `SwarmOptimizer` for the arguments.
    """

    def sample_moves(self, snapshot: SwarmSnapshot, count: int) -> FloatArray:
        step_scale = FINAL_STEP_SCALE**snapshot.progress
        position = snapshot.position
        population = snapshot.ranked_positions
        best_position = population[0]
        first_random, second_random = population[self.rng.integers(len(population), size=(2, count))]
        difference = first_random - second_random
        r1, r2, radius_exponent = self.rng.random((3, count, 1))
        # The paper's W: Gaussian noise on a random subset of the coordinates.
        radius = (population.std(axis=0) + BASE_NOISE_RADIUS * step_scale) * 10**-radius_exponent
        noise = radius * self.rng.standard_normal((count, self.dimensions)) * self.sample_coordinate_mask(count)

        stagnation_count = snapshot.individual.stagnation_count
        if stagnation_count > 0 and stagnation_count % MUTATION_INTERVAL == 0:
            # Mutation (equations 23 and 26).
            return best_position + 2 * noise
        if snapshot.individual.move_count % 2 == 1:
            # Exploration (equations 21 and 22): move toward a random better individual.
            target = population[self.rng.integers(max(snapshot.rank, 1), size=count)]
            return position + 2 * r1 * (target - position) + r2 * difference + noise
        # Exploitation (equations 24 and 25): contract toward the best individual.
        return best_position + step_scale * r1 * (position - best_position) + step_scale * r2 * difference + noise / 2

    def should_accept_move(self, is_improvement: bool, is_best: bool) -> bool:
        return is_improvement
