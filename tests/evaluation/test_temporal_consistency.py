import numpy as np
import pytest

from firenet_tf import Detections, Region
from firenet_tf.evaluation.temporal_consistency import compute_temporal_consistency


def build_detections(x):
    """Return a frame with one fire region of 4 × 1 px, whose left edge is at `x`."""
    return Detections(20, 5, (Region("fire", 1, (x, 0, 4, 1), np.ones((1, 4), bool)),))


def test_temporal_consistency_matches_manual_calculation():
    empty = Detections(20, 5, ())
    metrics = compute_temporal_consistency([empty, empty, build_detections(x=0), build_detections(x=2)])
    assert metrics == {"iou": pytest.approx((0 + 2 / 6) / 2), "flicker": 0.5}
