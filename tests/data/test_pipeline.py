import numpy as np

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.pipeline import build_batch_dataset
from firenet_tf.data.sampler import CropSampler


def test_batch_dataset_resumes_at_start_index(synthetic_dataset_directory):
    sampler = CropSampler(read_csv_index(synthetic_dataset_directory)[:12], 128, AugmentationConfig(), seed=0)
    first_batch, second_batch = build_batch_dataset(sampler, 64, 3).take(2).as_numpy_iterator()
    (resumed_batch,) = build_batch_dataset(sampler, 64, 3, start_index=3).take(1).as_numpy_iterator()
    np.testing.assert_equal(resumed_batch, second_batch)
    assert not np.array_equal(first_batch[0], second_batch[0])
