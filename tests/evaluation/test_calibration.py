import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from firenet_tf.evaluation.calibration import ScoredRegion, compute_calibration_error, fit_platt_scaling
from firenet_tf.metadata import Thresholds

PROBABILITIES = st.floats(0, 1)


def build_regions(scores, targets):
    return [ScoredRegion(score, target) for score, target in zip(scores, targets, strict=True)]


def test_calibration_error_matches_manual_calculation():
    regions = build_regions([0.75, 0.75, 0.99, 0.97], [True, False, True, True])
    assert compute_calibration_error(regions) == pytest.approx((2 * 0.25 + 2 * 0.02) / 4)


def test_calibration_error_is_undefined_without_regions():
    assert compute_calibration_error([]) is None


def test_platt_scaling_recovers_known_parameters(rng):
    logits = rng.uniform(1, 5.5, 20_000)
    raw_scores = expit(logits)
    targets = rng.random(len(logits)) < expit(0.8 * logits - 1.5)

    slope, offset = fit_platt_scaling(build_regions(raw_scores, targets))

    assert (slope, offset) == pytest.approx((0.8, -1.5), abs=0.15)
    calibrated_scores = map(Thresholds(slope=slope, offset=offset).calibrate_score, raw_scores)
    assert compute_calibration_error(build_regions(raw_scores, targets)) > 0.1
    assert compute_calibration_error(build_regions(calibrated_scores, targets)) < 0.02


def test_platt_scaling_is_identity_without_regions():
    slope, offset = fit_platt_scaling([])
    assert (slope, offset) == (1, 0)
    assert Thresholds(slope=slope, offset=offset).calibrate_score(0.8) == pytest.approx(0.8)


@given(st.lists(st.builds(ScoredRegion, PROBABILITIES, st.booleans()), max_size=20), PROBABILITIES, PROBABILITIES)
def test_platt_scaling_preserves_score_order(regions, first_score, second_score):
    slope, offset = fit_platt_scaling(regions)
    calibrate = Thresholds(slope=slope, offset=offset).calibrate_score
    lower_score = calibrate(min(first_score, second_score))
    higher_score = calibrate(max(first_score, second_score))
    assert 0 <= lower_score <= higher_score + 1e-12 <= 1 + 1e-9
