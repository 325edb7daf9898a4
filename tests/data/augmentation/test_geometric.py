from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE, IMAGE_LEVEL_POSITIVE, sample_random_crop
from firenet_tf.data.dataset import Example, Masks
from tests.data.helpers import build_identity_config, pool_to_target_size

MASKED_EXAMPLE = Example(Path(), "", None, {"fire": "mask"})


def convert_mask_to_image(mask):
    return np.repeat(mask[..., None], 3, 2) * np.uint8(255)


def compute_alignment_error(sample):
    return np.abs(sample.get_target("fire") - pool_to_target_size(sample.image[..., 0]) / 255).max()


@given(seed=st.integers(0, 10**6), height=st.integers(30, 700), width=st.integers(30, 700))
def test_random_crop_aligns_target_under_zoom_padding_and_flip(seed, height, width):
    mask = np.zeros((height, width), bool)
    mask[height // 3 :, : width // 2] = True
    image = convert_mask_to_image(mask)
    rng = np.random.default_rng(seed)
    sample = sample_random_crop(MASKED_EXAMPLE, image, Masks(fire=mask), 256, 192, AugmentationConfig(), rng)
    assert compute_alignment_error(sample) < 0.01
    assert (sample.get_target("smoke") == IGNORE_VALUE).all()


def test_random_crop_aligns_target_under_rotation(rng):
    mask = np.zeros((128, 128), bool)
    mask[20:44, 10:110] = True
    image = convert_mask_to_image(mask)
    config = build_identity_config(tilt_deg=40)
    samples = [sample_random_crop(MASKED_EXAMPLE, image, Masks(fire=mask), 128, 128, config, rng) for _ in range(20)]
    unrotated_count = sum(np.array_equal(sample.image, image) for sample in samples)
    assert 0 < unrotated_count < len(samples)
    assert max(map(compute_alignment_error, samples)) < 0.02


def test_random_crop_fills_target_from_image_level_labels(fire_image, rng):
    example = Example(Path(), "", None, {"fire": "yes", "smoke": "no"})
    sample = sample_random_crop(example, fire_image, Masks(), 128, 64, AugmentationConfig(), rng)
    assert (sample.target == (IMAGE_LEVEL_POSITIVE, 0)).all()
