import numpy as np
import pytest

from firenet_tf import Detections, Region
from firenet_tf.tracking.camera_motion import OrbFeatures
from firenet_tf.tracking.growth import compute_level
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import Tracker
from tests.helpers.flight_data import generate_ground_image


@pytest.mark.parametrize(
    ("is_burning", "area_m2", "area_fraction", "is_growing", "expected"),
    [(False, None, 0.5, False, 1), (True, 9, 0.5, False, 2), (True, 10, 0, False, 3), (True, None, 0.2, True, 5)],
)
def test_compute_level_follows_area_and_growth(is_burning, area_m2, area_fraction, is_growing, expected):
    assert compute_level(is_burning, area_m2, area_fraction, is_growing) == expected


@pytest.mark.parametrize(("flame_px", "expected_labels"), [(20, ["fire"]), (4, ["smoke", "fire"])])
def test_tracker_joins_flames_to_a_plume_unless_it_is_far_larger(flame_px, expected_labels):
    tracker = Tracker()
    features = OrbFeatures(generate_ground_image(320, 240))
    smoke = Region("smoke", 1, (50, 20, 80, 80), np.ones((80, 80), bool))
    fire = Region("fire", 1, (80, 100, flame_px, flame_px), np.ones((flame_px, flame_px), bool))
    for index in range(40):
        regions = (smoke, fire) if index > 15 else (smoke,)
        frame_time = FrameTime("a", index / 10, None)
        tracker.update(features, Detections(320, 240, regions), [None] * len(regions), frame_time, None, is_photo=False)
    assert [event.label for event in tracker.events] == expected_labels
