import numpy as np

from firenet_tf.data.augmentation.synthetic_smoke import add_synthetic_smoke
from tests.data.helpers import build_negative_sample, generate_forest_sample, pool_to_target_size


def test_add_synthetic_smoke_draws_and_labels_plume(rng):
    plume_count = 0
    for _ in range(40):
        sample = generate_forest_sample(rng)
        original_image = sample.image.copy()
        add_synthetic_smoke(sample, rng)
        difference = pool_to_target_size(np.abs(sample.image.astype(int) - original_image).mean(-1))
        smoke_target = sample.get_target("smoke")
        assert smoke_target.any() == (difference.max() > 1)
        assert (difference[smoke_target > 0.5] > 3).all()
        assert not sample.get_target("fire").any()
        plume_count += (smoke_target > 0.5).any()
    assert plume_count >= 35


def test_add_synthetic_smoke_skips_sky(rng):
    sky = build_negative_sample(rng.integers((90, 140, 220), (110, 160, 240), (96, 96, 3)))
    for _ in range(20):
        add_synthetic_smoke(sky, rng)
    assert not sky.target.any()
