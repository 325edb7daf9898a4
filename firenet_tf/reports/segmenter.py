"""The HTML report of a segmenter's training run."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR
from firenet_tf.evaluation.segmentation import ImageResult, compute_dice
from firenet_tf.imaging.html import encode_image_uri
from firenet_tf.inference.detector import Detector
from firenet_tf.reports.error_sheet import draw_comparison
from firenet_tf.reports.run import History, TrainingSummary, write_run_report
from firenet_tf.reports.tables import format_segmentation_metrics

MAX_GALLERY_IMAGES = 8
IMAGE_SIZE_PX = 1024
"""The longest side of an embedded example, which is seen at full size when it is enlarged."""


def write_segmenter_report(
    path: Path,
    summary: TrainingSummary,
    history: History,
    config_json: str,
    results: Sequence[ImageResult],
    detector: Detector,
) -> None:
    """Write a self-contained report to `path`. `results` are those of `detector` on the evaluation split."""
    galleries = {
        title: [
            (encode_image_uri(draw_comparison(example, detector), IMAGE_SIZE_PX), example, caption)
            for example, caption in entries[:MAX_GALLERY_IMAGES]
        ]
        for title, entries in _select_gallery_entries(results).items()
        if entries
    }
    write_run_report(
        path,
        "segmenter.html",
        summary,
        history,
        config_json,
        SEGMENTATION_EVALUATOR,
        format_segmentation_metrics,
        galleries=galleries,
    )


def _select_gallery_entries(results: Sequence[ImageResult]) -> dict[str, list[tuple[Example, str]]]:
    """Return the examples and captions of each gallery, by title."""
    dice_scores = []
    for result in results:
        dice = compute_dice(result.pixel_counts.values())
        if dice is not None:
            dice_scores.append((result.example, dice))
    worst_first = [(example, f"Dice {dice:.2f}") for example, dice in sorted(dice_scores, key=itemgetter(1))]
    median_index = len(worst_first) // 2
    return {
        "Best masks": worst_first[median_index:][::-1],
        "Worst masks": worst_first[:median_index],
        "False positives": [(result.example, "no fire") for result in results if result.is_false_positive],
        "False negatives": [(result.example, "missed") for result in results if result.is_false_negative],
    }
