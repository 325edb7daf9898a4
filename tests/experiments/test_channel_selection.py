import numpy as np
import pytest

from experiments.distillation.channel_selection import Sensitivity, select_channels


def test_select_channels_prefers_largest_output_variance():
    # Independent channels contribute 1·3², 4·1² and 9·0² to the variance of the output.
    channels, lost_fraction = select_channels([Sensitivity(np.diag([1.0, 4, 9]), np.diag([9.0, 1, 0]))], 1)
    assert channels == [0]
    assert lost_fraction == pytest.approx(4 / 13)


def test_select_channels_skips_duplicate_channel():
    covariance = np.array([[4.0, 4, 0], [4, 4, 0], [0, 0, 1]])
    channels, lost_fraction = select_channels([Sensitivity(covariance, np.eye(3))], 2)
    assert channels == [0, 2]
    assert lost_fraction == pytest.approx(0, abs=1e-6)


def test_select_channels_sums_gains_of_activations():
    sensitivities = [Sensitivity(np.diag(variances), np.eye(3)) for variances in ([3.0, 2, 0], [0.0, 2, 3])]
    assert select_channels(sensitivities, 1)[0] == [1]
