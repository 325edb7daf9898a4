from firenet_tf.data.augmentation.spot_fires import add_spot_fires
from tests.data.helpers import build_flame_patch, generate_forest_sample, pool_to_target_size


def test_add_spot_fires_labels_flames_but_not_distractors(rng):
    flame = build_flame_patch((255, 90, 0))
    flame_count = 0
    distractor_count = 0
    for _ in range(40):
        sample = generate_forest_sample(rng)
        add_spot_fires(sample, [flame], [], rng)
        red_minus_blue = pool_to_target_size(sample.image[..., 0].astype(int) - sample.image[..., 2])
        fire_target = sample.get_target("fire")
        assert (red_minus_blue[fire_target > 0.9] > 15).all()
        flame_count += (fire_target > 0.5).any()
        distractor_count += (fire_target[red_minus_blue > 100] == 0).any()
    assert flame_count > 25
    assert distractor_count > 5
