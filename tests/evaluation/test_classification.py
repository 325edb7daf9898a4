from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, mannwhitneyu

from firenet_tf import Verdict
from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.classification import (
    ClassificationResult,
    compute_classification_metrics,
    compute_roc_curve,
    compute_wilson_interval,
)


def build_results(count, *, is_positive, is_predicted):
    example = Example(Path(), "all", None, {})
    return [ClassificationResult(example, is_positive, Verdict(is_predicted, float(is_predicted)))] * count


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("accuracy", 17 / 20), ("precision", 8 / 9), ("recall", 8 / 10), ("f1", 16 / 19), ("specificity", 9 / 10)],
)
def test_classification_metrics_match_manual_calculation(metric, expected):
    results = [
        *build_results(8, is_positive=True, is_predicted=True),
        *build_results(2, is_positive=True, is_predicted=False),
        *build_results(1, is_positive=False, is_predicted=True),
        *build_results(9, is_positive=False, is_predicted=False),
    ]
    metrics = compute_classification_metrics(results)
    low, high = metrics["intervals"][metric]
    assert metrics[metric] == pytest.approx(expected)
    assert low < expected < high


def test_classification_metrics_are_undefined_without_positives():
    results = [
        *build_results(3, is_positive=False, is_predicted=False),
        *build_results(1, is_positive=False, is_predicted=True),
    ]
    metrics = compute_classification_metrics(results)
    expected = {"accuracy": 0.75, "precision": None, "recall": None, "f1": None, "specificity": 0.75}
    assert {key: metrics[key] for key in expected} == expected


@given(st.integers(0, 400), st.integers(1, 400))
def test_wilson_interval_matches_scipy(success_count, failure_count):
    trial_count = success_count + failure_count
    expected = binomtest(success_count, trial_count).proportion_ci(method="wilson")
    assert compute_wilson_interval(success_count, trial_count) == pytest.approx(expected)


def test_roc_curve_area_matches_mann_whitney_statistic_with_ties(rng):
    targets = np.arange(200.0) % 2
    scores = (targets + rng.normal(size=200)).round(1)
    false_positive_rates, true_positive_rates = compute_roc_curve(targets, scores)
    expected_area = mannwhitneyu(scores[targets == 1], scores[targets == 0]).statistic / 100**2
    assert np.trapezoid(true_positive_rates, false_positive_rates) == pytest.approx(expected_area)
