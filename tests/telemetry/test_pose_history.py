import math

import numpy as np
import pytest

from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import FlatGround
from firenet_tf.geo.rotation import build_rotation
from firenet_tf.telemetry.pose_history import AttitudeSample, PoseHistory, PositionSample
from tests.helpers.flight_data import lat_lon_to_offset, offset_to_lat_lon

HEIGHT_M = 80
SPEED_M_S = 10
STEP_S = 0.05


def simulate_survey():
    """Return the north, east and heading at each step of legs of 8 s, joined by turns at 30°/s."""
    turn_rates = np.tile(np.repeat([0, 30, 0, -30], [160, 120, 160, 120]), 2)
    headings = np.cumsum(turn_rates) * STEP_S
    positions = np.cumsum(SPEED_M_S * STEP_S * np.exp(1j * np.radians(headings)))
    return positions.real, positions.imag, headings


def add_sample(history, time_s, north_m=0, east_m=0, yaw=0, pitch=-90):
    history.add_position(PositionSample(time_s, *offset_to_lat_lon(north_m, east_m), HEIGHT_M, None))
    history.add_attitude(AttitudeSample(time_s, build_rotation(yaw, pitch, 0), 70))


def measure_coverage(lag_s, max_lag_s, sample_interval_s, pitch):
    """Return the fraction of frames whose center lies within its stated error, with only past telemetry."""
    norths_m, easts_m, headings = simulate_survey()
    history = PoseHistory((-0.2, max_lag_s), max_age_s=5)
    is_inside = []
    for step in range(len(headings)):
        if step % round(sample_interval_s / STEP_S) == 0:
            add_sample(history, step * STEP_S, norths_m[step], easts_m[step], headings[step], pitch)
        if step > 100 and step % 7 == 0:
            shown = step - round(lag_s / STEP_S)
            range_m = HEIGHT_M / math.tan(math.radians(-pitch))
            expected = complex(norths_m[shown], easts_m[shown]) + range_m * np.exp(1j * math.radians(headings[shown]))
            location = Geolocator(history.interpolate_pose(step * STEP_S), 640, 480, FlatGround()).locate(319.5, 239.5)
            is_inside.append(
                abs(complex(*lat_lon_to_offset(location.lat, location.lon)) - expected) <= location.error_m
            )
    return np.mean(is_inside)


@pytest.mark.parametrize("pitch", [-90, -40])
@pytest.mark.parametrize(("lag_s", "sample_interval_s"), [(0, 0.1), (1, 0.1), (2, 0.1), (0.3, 2), (1, 2)])
def test_pose_error_covers_the_video_lag_in_turns(lag_s, sample_interval_s, pitch):
    assert measure_coverage(lag_s, 2, sample_interval_s, pitch) >= 0.95


def test_pose_error_does_not_cover_a_lag_beyond_its_range():
    assert measure_coverage(2, 0, 0.1, -90) < 0.5


def test_pose_error_is_not_inflated_in_a_hover():
    history = PoseHistory((-0.2, 2), max_age_s=3)
    for step in range(50):
        add_sample(history, step / 10)
    pose = history.interpolate_pose(5)
    assert (pose.position_error_m, pose.yaw_error, pose.pitch_error) == pytest.approx((3, 4, 1.5), abs=0.01)


def test_pose_history_gives_no_pose_when_stale_and_no_angles_when_only_the_gimbal_is():
    history = PoseHistory((0, 1), max_age_s=3)
    for time_s in range(3):
        add_sample(history, time_s)
    assert history.interpolate_pose(4.9)
    assert history.interpolate_pose(5.1) is None
    for time_s in range(3, 8):
        history.add_position(PositionSample(time_s, *offset_to_lat_lon(0, 0), HEIGHT_M, None))
    assert history.interpolate_pose(7).yaw is None
