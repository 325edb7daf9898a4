import numpy as np
import pytest

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.sampler import CropSampler


@pytest.fixture
def examples(synthetic_dataset_directory):
    return read_csv_index(synthetic_dataset_directory)[:12]


def test_sampler_excludes_zero_weight_group_from_crops_and_patches(examples):
    config = AugmentationConfig(copy_paste=1, group_weights={"generated-fire": 0})
    sampler = CropSampler(examples, 128, config, seed=0)
    assert not any(sampler.sample(index, 64).target.any() for index in range(20))


@pytest.mark.parametrize(("instances", "channel_count"), [(False, 2), (True, 4)])
def test_sampler_applies_all_augmentations_to_small_crops(examples, instances, channel_count):
    config = AugmentationConfig(harsh=1, spot_fires=1, plumes=1, inlays=1, tilt_deg=30, seasons=1, smear=1, erase=0.5)
    sampler = CropSampler(examples, 64, config, seed=0, instances=instances)
    for index in range(40):
        image, target = sampler.sample(index, 66)
        assert image.shape == (66, 66, 3)
        assert target.shape == (17, 17, channel_count)
        assert np.isfinite(target).all()
