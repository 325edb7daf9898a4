"""`tf.data` datasets for training a segmenter with `model.fit`."""

import atexit
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike, fspath

import numpy as np
import tensorflow as tf

from firenet_tf.classes import LABELS
from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.augmentation.geometric import Sample, sample_random_crop
from firenet_tf.data.formats import DataFormat
from firenet_tf.data.loading import get_local_data_directory, open_dataset
from firenet_tf.data.pipeline import build_batch_dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.imaging.io import read_image
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.training.splits import read_splits

FULL_IMAGE = AugmentationConfig(scale_range=(1, 1), max_log_aspect_ratio=0, horizontal_flip=0)


def load_datasets(
    data: str | PathLike[str],
    input_px: int = 512,
    batch_size: int = 8,
    augmentation: AugmentationConfig | None = None,
    seed: int = 0,
    data_format: DataFormat | None = None,
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Return an infinite dataset of augmented training crops, and a finite one of the whole validation images.

    Each element is uint8 images (N, `input_px`, `input_px`, 3) and targets at a quarter of that size, which are
    negative where a class has no mask. `SegmentationLoss`, `Dice` and `IoU` take them as they are.

    Args:
        data: What `--data` takes: a directory of labeled images, "sample" or "public".
        input_px: The images' height and width, a multiple of 4.
        batch_size: N.
        augmentation: The probabilities of the augmentations; by default, those of `AugmentationConfig`.
        seed: The seed of the training crops.
        data_format: What `--data-format` takes. If None, the format is detected.
    """
    stack = ExitStack()
    atexit.register(stack.close)  # The generated sample's files must outlive this call.
    dataset = stack.enter_context(
        open_dataset(fspath(data), get_local_data_directory(), for_training=True, data_format=data_format)
    )
    splits = read_splits("A Keras model", dataset)
    sampler = CropSampler(splits.train, input_px, augmentation or AugmentationConfig(), seed)

    def generate_validation_samples() -> Iterator[Sample]:
        rng = np.random.default_rng(0)
        for example in splits.val:
            image = read_image(example.image, input_px)
            yield sample_random_crop(example, image, example.read_masks(), input_px, input_px, FULL_IMAGE, rng)

    output_px = input_px // OUTPUT_STRIDE
    signature = tf.TensorSpec((input_px, input_px, 3), tf.uint8), tf.TensorSpec((output_px, output_px, len(LABELS)))
    validation = tf.data.Dataset.from_generator(
        lambda: map(tuple, generate_validation_samples()), output_signature=signature
    )
    validation = validation.apply(tf.data.experimental.assert_cardinality(len(splits.val)))
    return build_batch_dataset(sampler, input_px, batch_size), validation.batch(batch_size).prefetch(2)
