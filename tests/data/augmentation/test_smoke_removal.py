import numpy as np
import pytest

from firenet_tf.data.augmentation.smoke_removal import remove_smoke
from tests.data.helpers import build_negative_sample


@pytest.fixture
def plume_sample():
    sample = build_negative_sample(np.full((128, 128, 3), 50))
    sample.image[40:60, 20:32] = 250
    sample.get_target("smoke")[10:15, 5:8] = 1
    return sample


def test_remove_smoke_makes_negative_sample(plume_sample, rng):
    remove_smoke(plume_sample, rng)
    assert not plume_sample.target.any()
    assert plume_sample.image.max() < 80


def test_remove_smoke_skips_sample_with_fire(plume_sample, rng):
    plume_sample.get_target("fire")[30, 30] = 1
    remove_smoke(plume_sample, rng)
    assert plume_sample.get_target("smoke").sum() == 5 * 3
    assert plume_sample.image.max() == 250
