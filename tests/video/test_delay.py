import pytest

from firenet_tf.video.delay import DelayEstimator

STEADY_FRAMES = [(index / 10, 100 + index / 10) for index in range(11)]


def estimate_delays(frames):
    """Return the delay and the staleness of each of `frames`, which follow a steady second."""
    estimator = DelayEstimator()
    results = []
    for arrival_s, timestamp_s in [*STEADY_FRAMES, *frames]:
        estimator.update(arrival_s, timestamp_s)
        results.append((estimator.delay_s, estimator.is_stale))
    return zip(*results[len(STEADY_FRAMES) :], strict=True)


@pytest.mark.parametrize(
    ("frames", "expected_delays_s", "expected_staleness"),
    [
        ([(5, 101.1), (5.01, 101.2), (5.02, 105)], [3.9, 3.8, 0], (True, True, False)),
        ([(6, 101.1), (11, 101.2)], [4.9, 9.8], (True, True)),
        ([(3, 103), (5, 105)], [0, 0], (False, False)),
        ([(5, 0), (5.1, 0.1)], [0, 0], (False, False)),
        ([(3, 101.1), (3.6, 101.7)], [1.9, 1.9], (True, False)),
    ],
    ids=["outage", "timeouts", "low frame rate", "clock restart", "lasting delay"],
)
def test_delay_estimator_marks_only_frames_held_through_a_stall(frames, expected_delays_s, expected_staleness):
    delays_s, staleness = estimate_delays(frames)
    assert delays_s == pytest.approx(expected_delays_s, abs=0.15)
    assert staleness == expected_staleness
