"""The modified firefly algorithm (MFFA). docs/papers.md lists the differences from the paper."""

import numpy as np

from firenet_tf.tuning.optimizers.base import SwarmOptimizer, SwarmSnapshot
from firenet_tf.utils.typing import FloatArray

LIGHT_ABSORPTION = 1.0
"""γ, the decay rate of attraction with squared distance."""
ATTRACTIVENESS_RANGE = (0.5, 1.3)
"""The bounds of the uniform distribution of β₀."""
INITIAL_STEP_SIZE = 1.1
FINAL_STEP_SIZE = 0.18
"""The maximum random step size α decays exponentially from `INITIAL_STEP_SIZE` to this over the budget."""
MAX_STEP_DIVISOR = 10
"""Each move divides the maximum α by a log-uniform factor between 1 and this."""


class Firefly(SwarmOptimizer):
    """Each individual moves toward every better one, x += β₀·exp(-γr²)·(xⱼ - x), then randomly, x += α·(u - ½).

    The modification: the best individual takes only the random step, and accepts it only if it is an improvement.
    See `SwarmOptimizer` for the arguments.
    """

    def sample_moves(self, snapshot: SwarmSnapshot, count: int) -> FloatArray:
        positions = np.tile(snapshot.position, (count, 1))
        for better_position in snapshot.ranked_positions[: snapshot.rank][::-1]:
            offsets = better_position - positions
            mean_squared_distance = (offsets**2).mean(axis=1, keepdims=True)
            attractiveness = self.rng.uniform(*ATTRACTIVENESS_RANGE, size=(count, 1))
            positions += attractiveness * np.exp(-LIGHT_ABSORPTION * mean_squared_distance) * offsets

        max_step_size = INITIAL_STEP_SIZE * (FINAL_STEP_SIZE / INITIAL_STEP_SIZE) ** snapshot.progress
        step_sizes = max_step_size / MAX_STEP_DIVISOR ** self.rng.random((count, 1))
        random_steps = step_sizes * (self.rng.random(positions.shape) - 0.5)
        return positions + random_steps * self.sample_coordinate_mask(count)

    def should_accept_move(self, is_improvement: bool, is_best: bool) -> bool:
        return is_improvement or not is_best
