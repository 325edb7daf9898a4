"""The Gaussian process surrogate that ranks an optimizer's candidate moves. It proposes no points itself."""

from typing import NamedTuple

import numpy as np

from firenet_tf.utils.typing import FloatArray

MAX_TRAINING_POINTS = 120
"""Bounds the time of a proposal, however long the search is."""
FIT_STEPS = 5
LCB_KAPPA = 4.0
"""The initial exploration weight of the lower confidence bound, in posterior standard deviations."""
IMPROVEMENT_MARGIN = 0.6
"""The initial margin of the probability of improvement, in standard deviations of the normalized costs."""
LOG_LENGTH_SCALE_STDDEV = 0.6
"""The prior standard deviation of the log length scales around their mean."""
LOG_LENGTH_SCALE_PRIOR_VARIANCE = 4
"""The prior variance of each log length scale around its initial value."""
LOG_NOISE_PRIOR_MEAN = -5.0
LOG_NOISE_PRIOR_VARIANCE = 16
LOG_NOISE_BOUNDS = (-14.0, 0.0)
WARP_SCALE = 3
"""Costs are compressed logarithmically from about this many times the median excess over the lowest cost."""


class Posterior(NamedTuple):
    """The solution on N training points, where K is the correlation matrix plus noise."""

    inverse_kernel: FloatArray
    """K⁻¹, (N, N)."""
    weights: FloatArray
    """K⁻¹(y - `constant_mean`), (N,)."""
    constant_mean: float
    """The maximum-likelihood estimate of the mean function."""
    signal_variance: float
    """The maximum-likelihood estimate of the kernel's amplitude."""
    kernel_derivative: FloatArray
    """(N, N); see `_compute_matern_kernel`."""


class GaussianProcess:
    """A Matérn 5/2 kernel with one length scale per feature. Each call warm-starts from the last hyperparameters."""

    def __init__(self) -> None:
        self.log_hyperparameters: FloatArray = np.empty(0)
        """The log of each length scale, followed by the log ratio of noise variance to signal variance."""

    def compute_acquisition(
        self,
        features: FloatArray,
        costs: FloatArray,
        candidates: FloatArray,
        remaining_fraction: float,
        use_probability_of_improvement: bool,
    ) -> FloatArray:
        """Fit the process, and return an acquisition value (M,) for each candidate. Lower is better.

        Args:
            features: The training points (N, F).
            costs: Their costs (N,).
            candidates: The points (M, F) to rank.
            remaining_fraction: The unused fraction of the budget, which scales exploration.
            use_probability_of_improvement: Rank by the probability of a large improvement, which escapes local optima,
                instead of the lower confidence bound, which refines good results.
        """
        targets = _normalize_costs(costs)
        self._fit(features, targets)
        length_scales = np.exp(self.log_hyperparameters[:-1])
        posterior = self._solve(features / length_scales, targets)
        cross_kernel, _ = _compute_matern_kernel(candidates / length_scales, features / length_scales)
        mean = posterior.constant_mean + cross_kernel @ posterior.weights
        relative_variance = np.maximum(1 - ((cross_kernel @ posterior.inverse_kernel) * cross_kernel).sum(axis=1), 0)
        stddev = np.sqrt(posterior.signal_variance * relative_variance + 1e-12)
        if use_probability_of_improvement:
            best_denoised_cost = (targets - self._noise_ratio * posterior.weights).min()
            margin = IMPROVEMENT_MARGIN * (remaining_fraction + 0.03)
            return (mean - best_denoised_cost + margin) / stddev
        return mean - LCB_KAPPA * remaining_fraction * stddev

    @property
    def _noise_ratio(self) -> float:
        return np.exp(self.log_hyperparameters[-1])

    def _solve(self, scaled_features: FloatArray, targets: FloatArray) -> Posterior:
        """Condition on `targets` (N,) at `scaled_features` (N, F), which are divided by the length scales."""
        kernel, kernel_derivative = _compute_matern_kernel(scaled_features, scaled_features)
        inverse_kernel = np.linalg.inv(kernel + self._noise_ratio * np.eye(len(targets)))
        constant_mean = float(inverse_kernel.sum(axis=0) @ targets / inverse_kernel.sum())
        weights = inverse_kernel @ (targets - constant_mean)
        signal_variance = max(float((targets - constant_mean) @ weights) / len(targets), 1e-12)
        return Posterior(inverse_kernel, weights, constant_mean, signal_variance, kernel_derivative)

    def _fit(self, features: FloatArray, targets: FloatArray) -> None:
        """Take `FIT_STEPS` Rprop steps toward the maximum a posteriori hyperparameters."""
        feature_count = features.shape[1]
        prior_log_length_scale = np.log(0.3 * np.sqrt(feature_count))
        if len(self.log_hyperparameters) != feature_count + 1:
            self.log_hyperparameters = np.append(np.full(feature_count, prior_log_length_scale), LOG_NOISE_PRIOR_MEAN)
        step_sizes = np.append(np.full(feature_count, 0.15), 0.5)
        previous_signs = np.zeros_like(self.log_hyperparameters)
        for _ in range(FIT_STEPS):
            signs = np.sign(self._compute_gradient(features, targets, prior_log_length_scale))
            step_sizes *= np.where(signs * previous_signs < 0, 0.5, 1.2)
            self.log_hyperparameters = self.log_hyperparameters + step_sizes * signs
            self.log_hyperparameters[-1] = np.clip(self.log_hyperparameters[-1], *LOG_NOISE_BOUNDS)
            previous_signs = signs

    def _compute_gradient(self, features: FloatArray, targets: FloatArray, prior_log_length_scale: float) -> FloatArray:
        """Return the gradient of the log marginal likelihood plus log prior with respect to `log_hyperparameters`."""
        log_length_scales = self.log_hyperparameters[:-1]
        scaled = features / np.exp(log_length_scales)
        posterior = self._solve(scaled, targets)
        # Twice the gradient of the log likelihood with respect to K.
        kernel_gradient = np.outer(posterior.weights, posterior.weights) / posterior.signal_variance
        kernel_gradient -= posterior.inverse_kernel

        pair_gradient = kernel_gradient * posterior.kernel_derivative
        length_gradient = pair_gradient.sum(axis=0) @ scaled**2 - ((pair_gradient @ scaled) * scaled).sum(axis=0)
        spread_penalty = (log_length_scales - log_length_scales.mean()) / LOG_LENGTH_SCALE_STDDEV**2
        magnitude_penalty = (log_length_scales - prior_log_length_scale) / LOG_LENGTH_SCALE_PRIOR_VARIANCE
        length_gradient -= spread_penalty + magnitude_penalty

        noise_gradient = np.trace(kernel_gradient) * self._noise_ratio / 2
        noise_gradient -= (self.log_hyperparameters[-1] - LOG_NOISE_PRIOR_MEAN) / LOG_NOISE_PRIOR_VARIANCE
        return np.append(length_gradient, noise_gradient)


def _normalize_costs(costs: FloatArray) -> FloatArray:
    """Standardize `costs` after a warp that is linear near the best and logarithmic for outliers (diverged trials)."""
    excess = costs - costs.min()
    warped = np.log1p(excess / (WARP_SCALE * (np.median(excess) or excess.max() or 1)))
    return (warped - warped.mean()) / (warped.std() or 1)


def _compute_matern_kernel(points_a: FloatArray, points_b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the Matérn 5/2 kernel (A, B) of two point sets, and -2 times its derivative by the squared distance."""
    squared_distances = (points_a**2).sum(axis=1)[:, None] + (points_b**2).sum(axis=1) - 2 * points_a @ points_b.T
    radius = np.sqrt(5 * np.maximum(squared_distances, 0))
    decay = np.exp(-radius)
    return (1 + radius + radius**2 / 3) * decay, 5 / 3 * (1 + radius) * decay
