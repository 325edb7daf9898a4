import numpy as np

from firenet_tf.data.augmentation.copy_paste import apply_copy_paste
from tests.data.helpers import build_flame_patch, build_negative_sample, pool_to_target_size


def test_copy_paste_labels_flames_but_not_distractors(rng):
    flame = build_flame_patch((255, 0, 0))
    flame_count = 0
    distractor_count = 0
    for _ in range(30):
        sample = build_negative_sample(np.zeros((128, 128, 3)))
        apply_copy_paste(sample, [flame], rng)
        red = pool_to_target_size(sample.image[..., 0]) / 255
        blue = pool_to_target_size(sample.image[..., 2]) / 255
        assert (sample.get_target("fire")[red > 0.7] > 0.5).all()
        assert not sample.target[red < 0.05].any()
        assert not sample.get_target("smoke").any()
        flame_count += (red > 0.7).any()
        distractor_count += (blue > 0.7).any()
    assert flame_count > distractor_count > 0
