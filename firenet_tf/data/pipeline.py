"""The `tf.data` pipeline of training batches."""

import numpy as np
import tensorflow as tf

from firenet_tf.data.sampler import CropSampler
from firenet_tf.utils.typing import FloatArray, ImageArray


def build_batch_dataset(
    sampler: CropSampler,
    crop_px: int,
    batch_size: int,
    start_index: int = 0,
    shard_index: int = 0,
    shard_count: int = 1,
) -> tf.data.Dataset:
    """Return an infinite dataset of uint8 images (N, `crop_px`, `crop_px`, 3) and their float32 targets.

    Args:
        sampler: The source of the samples.
        crop_px: The width and height of a sample.
        batch_size: The global batch size. N is `batch_size // shard_count`.
        start_index: The index of the first sample, for resuming a run.
        shard_index: Which slice of each global batch this worker generates.
        shard_count: The number of workers.
    """
    shard_size = batch_size // shard_count
    first_sample = sampler.sample(start_index, crop_px)
    image_shape = (shard_size, *first_sample.image.shape)
    target_shape = (shard_size, *first_sample.target.shape)

    def sample_batch(first_index: int) -> tuple[ImageArray, FloatArray]:
        samples = [sampler.sample(int(first_index) + offset, crop_px) for offset in range(shard_size)]
        return np.stack([sample.image for sample in samples]), np.stack([sample.target for sample in samples])

    def load_batch(first_index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images, targets = tf.numpy_function(sample_batch, [first_index], (tf.uint8, tf.float32), stateful=False)
        return tf.ensure_shape(images, image_shape), tf.ensure_shape(targets, target_shape)

    first_indices = tf.data.Dataset.counter(start_index + shard_index * shard_size, batch_size)
    return first_indices.map(load_batch, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)
