"""The Matplotlib figures of the training reports. Each has one panel, and is legible at the width of a phone.

Each function returns its figures by caption.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from firenet_tf.evaluation.classification import compute_roc_curve, compute_wilson_interval
from firenet_tf.utils.typing import FloatArray

FIGURE_SIZE_INCHES = (4, 2.8)
INTEGER_AXES = ("step", "trial", "epoch", "feature")
MAX_MARKED_POINTS = 30
"""A curve with fewer points has a marker on each."""
RELIABILITY_BIN_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)


def plot_history(history: Mapping[str, Sequence[tuple[int, float]]]) -> dict[str, Figure]:
    """Plot the loss, learning rate and validation metrics in `history`, which holds (step, value) points by name."""
    figures: dict[str, Figure] = {}
    training_axes = {
        "loss": _add_figure(figures, "Training loss", "step"),
        "learning_rate": _add_figure(figures, "Learning rate", "step"),
    }
    validation_axes = _add_figure(figures, "Validation, at default thresholds", "step")
    for name, points in history.items():
        axes = training_axes.get(name, validation_axes)
        steps = [step for step, _ in points]
        values = [value for _, value in points]
        marker = "." if len(points) < MAX_MARKED_POINTS else None
        axes.plot(steps, values, marker=marker, label=name.removeprefix("val_").replace("_", " "))
    validation_axes.set(xlim=training_axes["loss"].get_xlim(), ylim=(-0.03, 1.03))
    validation_axes.legend()
    return figures


def plot_roc_and_reliability(targets: FloatArray, scores: FloatArray) -> dict[str, Figure]:
    """Plot the ROC curve, its upper left corner and the reliability diagram of `scores` (N,) for binary `targets`."""
    figures: dict[str, Figure] = {}
    false_positive_rates, true_positive_rates = compute_roc_curve(targets, scores)
    roc_caption = "ROC, only one class"
    if 0 < targets.mean() < 1:
        roc_caption = f"ROC, AUC {np.trapezoid(true_positive_rates, false_positive_rates):.4f}"
    roc_axes = _add_figure(figures, roc_caption, "false positive rate", "recall")
    zoomed_axes = _add_figure(figures, "ROC, upper left corner", "false positive rate", "recall")
    for axes in roc_axes, zoomed_axes:
        axes.plot(false_positive_rates, true_positive_rates)
    zoomed_axes.set(xlim=(-0.005, 0.1), ylim=(0.9, 1.005))
    reliability_axes = _add_figure(figures, "Calibration, with 95% intervals", "mean score", "fraction of positives")
    _draw_reliability_diagram(reliability_axes, targets, scores)
    return figures


def _draw_reliability_diagram(axes: Axes, targets: FloatArray, scores: FloatArray) -> None:
    bin_indices = np.digitize(scores, RELIABILITY_BIN_EDGES)
    bin_masks = [bin_indices == index for index in np.unique(bin_indices)]
    mean_scores = [scores[mask].mean() for mask in bin_masks]
    positive_rates = np.array([targets[mask].mean() for mask in bin_masks])
    intervals = np.array([compute_wilson_interval(int(targets[mask].sum()), int(mask.sum())) for mask in bin_masks])
    axes.plot((0, 1), (0, 1), color="gray", linestyle=":")
    axes.errorbar(mean_scores, positive_rates, np.abs(intervals.T - positive_rates), fmt="o-")


def plot_stage_losses(
    firefly_losses: Sequence[float], vae_gan_losses: Mapping[str, Sequence[float]]
) -> dict[str, Figure]:
    """Plot the running minimum of `firefly_losses` by trial, and each of `vae_gan_losses` by epoch."""
    figures: dict[str, Figure] = {}
    firefly_axes = _add_figure(figures, "Firefly search over the LSTM's weights", "trial", "best validation loss")
    firefly_axes.plot(np.minimum.accumulate(firefly_losses))
    vae_gan_axes = _add_figure(figures, "Losses of the selected VAE-GAN", "epoch")
    for name, losses in vae_gan_losses.items():
        vae_gan_axes.semilogy(range(1, len(losses) + 1), losses, label=name)
    vae_gan_axes.legend()
    return figures


def plot_reconstructions(features: FloatArray, reconstructions: FloatArray) -> dict[str, Figure]:
    """Plot each vector of `features` (N, D) with its row of `reconstructions` (N, D)."""
    figures: dict[str, Figure] = {}
    for number, (vector, reconstruction) in enumerate(zip(features, reconstructions, strict=True), start=1):
        axes = _add_figure(figures, f"Image {number}", "feature")
        axes.bar(range(len(vector)), vector, color="silver")
        axes.plot(reconstruction, ".")
    return figures


def _add_figure(figures: dict[str, Figure], caption: str, x_label: str, y_label: str = "") -> Axes:
    """Add an empty figure to `figures` under `caption`, and return its axes."""
    figures[caption] = Figure(FIGURE_SIZE_INCHES, layout="constrained")
    axes = figures[caption].subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=x_label in INTEGER_AXES, min_n_ticks=1))
    axes.grid(alpha=0.3)
    return axes
