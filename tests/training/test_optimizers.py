import pytest

from firenet_tf.config.experiment import PAPER_SCHEDULE, ScheduleConfig
from firenet_tf.training.optimizers import compute_learning_rate


@pytest.mark.parametrize(
    ("step", "progress", "expected"),
    [
        (0, 0, 0.07 / 3),
        (100, 0.1, 0.07 * 2 / 3),
        (200, 0.2, 0.07),
        (600, 0.6, 0.007),
        (800, 0.8, 7e-4),
        (950, 0.95, 1e-4),
    ],
)
def test_paper_schedule_warms_up_then_decays_in_steps(step, progress, expected):
    assert compute_learning_rate(PAPER_SCHEDULE, step, progress) == pytest.approx(expected)


def test_cosine_schedule_halves_learning_rate_at_midpoint():
    assert compute_learning_rate(ScheduleConfig(rate=0.2), 1000, 0.5) == pytest.approx(0.1)
