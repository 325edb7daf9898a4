"""The HTML report of a classifier's training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.classification import ClassificationResult
from firenet_tf.evaluation.evaluators import CLASSIFICATION_EVALUATOR
from firenet_tf.evaluation.formatting import Table
from firenet_tf.imaging.html import encode_image_uri
from firenet_tf.imaging.io import read_image
from firenet_tf.reports.plots import plot_reconstructions, plot_roc_and_reliability, plot_stage_losses
from firenet_tf.reports.run import History, TrainingSummary, encode_figures, write_run_report
from firenet_tf.reports.tables import format_classification_metrics, format_metrics_table
from firenet_tf.utils.typing import FloatArray

MAX_GALLERY_IMAGES = 24
RECONSTRUCTION_COUNT = 6
IMAGE_SIZE_PX = 640
"""The longest side of an embedded example, which is seen at full size when it is enlarged."""


class StageDiagnostics(NamedTuple):
    """The outputs of the training stages that follow gradient descent: the firefly search and the VAE-GAN search."""

    features: FloatArray
    """The LSTM's feature vector for each evaluated image, (N, D)."""
    reconstructions: FloatArray
    """The VAE-GAN's reconstruction of `features`, (N, D)."""
    firefly_losses: Sequence[float]
    """The validation loss of each firefly trial. The first is that of the unchanged LSTM."""
    pareto_trials: Sequence[Mapping[str, Any]]
    """The Pareto front of the VAE-GAN search. The first trial is the selected one."""
    vae_gan_losses: Mapping[str, Sequence[float]]
    """Each loss of the selected VAE-GAN, by epoch."""


def write_classifier_report(
    path: Path,
    summary: TrainingSummary,
    history: History,
    config_json: str,
    results: Sequence[ClassificationResult],
    diagnostics: StageDiagnostics,
) -> None:
    """Write a self-contained report to `path`. `results` are in the order of `diagnostics.features`."""
    targets = np.array([result.is_positive for result in results], float)
    scores = np.array([result.verdict.score for result in results], float)
    sample_indices = np.unique(np.linspace(0, len(results) - 1, RECONSTRUCTION_COUNT).astype(int))
    reconstruction_figures = plot_reconstructions(
        diagnostics.features[sample_indices], diagnostics.reconstructions[sample_indices]
    )
    neighbor_pairs = []
    for index in sample_indices:
        example = results[index].example
        neighbor = results[_find_nearest_neighbor(diagnostics, index)].example
        neighbor_pairs.append((_encode_image(example), _encode_image(neighbor), example))
    write_run_report(
        path,
        "classifier.html",
        summary,
        history,
        config_json,
        CLASSIFICATION_EVALUATOR,
        format_classification_metrics,
        stage_table=_format_stage_table(summary),
        pareto_table=_format_pareto_table(diagnostics.pareto_trials),
        roc_plots=encode_figures(plot_roc_and_reliability(targets, scores)),
        stage_plots=encode_figures(plot_stage_losses(diagnostics.firefly_losses, diagnostics.vae_gan_losses)),
        reconstruction_plots=encode_figures(reconstruction_figures),
        neighbor_pairs=neighbor_pairs,
        galleries=_build_error_galleries(results),
    )


def _encode_image(example: Example) -> str:
    return encode_image_uri(read_image(example.image, IMAGE_SIZE_PX), IMAGE_SIZE_PX)


def _find_nearest_neighbor(diagnostics: StageDiagnostics, index: int) -> int:
    """Return the index of the other image whose feature vector is nearest to the reconstruction of image `index`."""
    distances = np.linalg.norm(diagnostics.features - diagnostics.reconstructions[index], axis=1)
    distances[index] = np.inf
    return int(distances.argmin())


def _build_error_galleries(
    results: Sequence[ClassificationResult],
) -> dict[str, list[tuple[str, ClassificationResult]]]:
    """Return the image URIs and results of the most confident errors of each type, by title."""
    errors = [result for result in results if result.is_positive != result.verdict.fire]
    errors.sort(key=lambda result: abs(result.verdict.score - 0.5), reverse=True)
    errors_by_title = {
        "False negatives": [result for result in errors if result.is_positive],
        "False positives": [result for result in errors if not result.is_positive],
    }
    return {
        title: [(_encode_image(result.example), result) for result in members[:MAX_GALLERY_IMAGES]]
        for title, members in errors_by_title.items()
    }


def _format_stage_table(summary: TrainingSummary) -> Table:
    table = format_metrics_table(format_classification_metrics, f"in Keras, on {summary.split}", summary.stages.items())
    losses = [(f"{metrics['loss']:.4f}", f"{metrics['val_loss']:.4f}") for metrics in summary.stages.values()]
    rows = [(*row, *cells) for row, cells in zip(table.rows, losses, strict=True)]
    return Table((*table.header, "log loss", "log loss on val"), rows)


def _format_pareto_table(trials: Sequence[Mapping[str, Any]]) -> Table:
    """Return a row for each of `trials`, with its objectives and then its hyperparameters."""
    rows = []
    for trial in trials:
        values = [*trial["results"].values(), *trial["values"].values()]
        rows.append((trial["trial_id"], *(f"{value:.3g}" for value in values)))
    return Table(("trial", *trials[0]["results"], *trials[0]["values"]), rows)
