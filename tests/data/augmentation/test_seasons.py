import numpy as np

from firenet_tf.data.augmentation.seasons import apply_season_shift
from tests.data.helpers import generate_forest_sample


def test_season_shift_adds_autumn_colors_or_snow(rng):
    autumn_count = 0
    snow_count = 0
    for _ in range(30):
        sample = generate_forest_sample(rng)
        apply_season_shift(sample, rng)
        assert not sample.target.any()
        autumn_count += (sample.image[..., 0].astype(int) > sample.image[..., 1] + 12).any()
        snow_count += (sample.image.min(-1) > 150).any()
    assert autumn_count > 12
    assert snow_count > 3


def test_season_shift_skips_positive_sample(rng):
    sample = generate_forest_sample(rng)
    sample.get_target("smoke")[0, 0] = 1
    original_image = sample.image.copy()
    for _ in range(10):
        apply_season_shift(sample, rng)
    assert np.array_equal(sample.image, original_image)
