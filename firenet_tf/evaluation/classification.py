"""Classification metrics: confusion counts, the rates derived from them with confidence intervals, and ROC curves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.aggregation import group_results
from firenet_tf.inference.classifier import Verdict
from firenet_tf.utils.typing import FloatArray

METRIC_TITLES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "specificity": "specificity",
}
"""The display name of each metric, by its JSON key."""
Z_SCORE = NormalDist().inv_cdf(0.975)
"""The normal quantile of a two-sided 95% confidence interval."""


class ClassificationResult(NamedTuple):
    """A classifier's prediction for one example, and the ground truth."""

    example: Example
    is_positive: bool
    verdict: Verdict


def compute_classification_metrics(results: Sequence[ClassificationResult]) -> dict[str, Any]:
    """Return the metrics of all `results`, and under `groups` those of each group.

    Each metric has a 95% interval under `intervals`. An undefined metric is None. The keys of `confusion` are `found`
    (true positives), `missed` (false negatives), `false_alarms` (false positives) and `clear` (true negatives).
    """
    groups = {name: _compute_micro_metrics(members) for name, members in group_results(results).items()}
    return {**_compute_micro_metrics(results), "groups": groups}


def _compute_micro_metrics(results: Sequence[ClassificationResult]) -> dict[str, Any]:
    counts = Counter((result.is_positive, result.verdict.fire) for result in results)
    true_positives = counts[True, True]
    false_negatives = counts[True, False]
    false_positives = counts[False, True]
    true_negatives = counts[False, False]
    positive_count = true_positives + false_negatives
    negative_count = true_negatives + false_positives

    proportions = {
        "accuracy": (true_positives + true_negatives, len(results)),
        "recall": (true_positives, positive_count),
        "specificity": (true_negatives, negative_count),
    }
    # Precision and F1 depend on the class balance, so they are meaningless if only one class is present.
    if positive_count and negative_count:
        proportions["precision"] = (true_positives, true_positives + false_positives)
        proportions["f1"] = (true_positives, positive_count + false_positives)

    values = dict.fromkeys(METRIC_TITLES)
    intervals = dict.fromkeys(METRIC_TITLES)
    for metric, (success_count, trial_count) in proportions.items():
        if not trial_count:
            continue
        value = success_count / trial_count
        low, high = compute_wilson_interval(success_count, trial_count)
        if metric == "f1":
            # F1 is not a binomial proportion, but it is a monotonic function of one: the Jaccard index.
            value, low, high = (2 * jaccard / (1 + jaccard) for jaccard in (value, low, high))
        values[metric] = value
        intervals[metric] = [low, high]

    confusion = {
        "found": true_positives,
        "missed": false_negatives,
        "false_alarms": false_positives,
        "clear": true_negatives,
    }
    return {**values, "intervals": intervals, "confusion": confusion, "pictures": len(results)}


def count_errors(metrics: Mapping[str, Any]) -> int:
    """Return the number of misclassified images, from the `metrics` of `compute_classification_metrics`."""
    return metrics["confusion"]["missed"] + metrics["confusion"]["false_alarms"]


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of `success_count / trial_count`, which is valid at 0 and 1 too."""
    denominator = trial_count + Z_SCORE**2
    center = (success_count + Z_SCORE**2 / 2) / denominator
    variance = success_count * (trial_count - success_count) / trial_count
    half_width = Z_SCORE * (variance + Z_SCORE**2 / 4) ** 0.5 / denominator
    return max(center - half_width, 0), min(center + half_width, 1)


def compute_roc_curve(targets: FloatArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the false and true positive rates at each distinct threshold, from the highest.

    `targets` (N,) are 0 or 1, and `scores` (N,) are the predictions. The rate of an absent class is 0.
    """
    order = np.argsort(-scores, kind="stable")
    is_last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    false_positives = np.append(0, np.cumsum(1 - targets[order])[is_last_of_tie])
    true_positives = np.append(0, np.cumsum(targets[order])[is_last_of_tie])
    return false_positives / max(false_positives[-1], 1), true_positives / max(true_positives[-1], 1)
