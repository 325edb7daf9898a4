import numpy as np

from firenet_tf.data.augmentation.geometric import IGNORE_VALUE, IMAGE_LEVEL_POSITIVE, Sample
from firenet_tf.data.augmentation.mosaic import apply_mosaic
from tests.data.helpers import pool_to_target_size


def test_mosaic_copies_inset_target_and_drops_image_level_label(rng):
    sample = Sample(np.zeros((64, 64, 3), np.uint8), np.full((16, 16, 2), IMAGE_LEVEL_POSITIVE))
    inset = Sample(np.full((16, 16, 3), 9, np.uint8), np.ones((4, 4, 2)))
    apply_mosaic(sample, inset, rng)
    is_inset = pool_to_target_size(sample.image[..., 0]) == 9
    assert is_inset.sum() == 4 * 4
    assert np.array_equal(sample.get_target("fire"), np.where(is_inset, 1, IGNORE_VALUE))
