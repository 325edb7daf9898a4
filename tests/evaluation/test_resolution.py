import pytest

from firenet_tf import Detector
from firenet_tf.evaluation.resolution import compute_dice_by_resolution
from tests.helpers.stubs import StubRunner


def test_dice_by_resolution_falls_at_low_resolution(two_flame_example):
    dice_by_size = compute_dice_by_resolution(Detector(StubRunner()), [two_flame_example])
    expected_dice = 2 * 200**2 / (2 * 200**2 + 20**2)
    assert dice_by_size[512]["mean"] == pytest.approx(expected_dice, abs=0.005)
    assert dice_by_size[28]["mean"] < dice_by_size[512]["mean"]
