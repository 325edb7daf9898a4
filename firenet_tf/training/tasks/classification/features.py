"""Encoder feature maps, which are computed once for all the stages that follow gradient training."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from firenet_tf.data.dataset import Example
from firenet_tf.data.pipeline import build_batch_dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.export.exporter import load_resized_images
from firenet_tf.training.tasks.classification.targets import compute_crop_labels
from firenet_tf.utils.typing import FloatArray

BATCH_SIZE = 32


class LabeledFeatures(NamedTuple):
    """Features with their labels."""

    values: FloatArray
    """Feature maps (N, H, W, C) or feature vectors (N, D)."""
    labels: FloatArray
    """(N,), each 1, 0 or `UNLABELED`."""


def concatenate_features(*parts: LabeledFeatures) -> LabeledFeatures:
    """Concatenate the values and the labels of `parts` along the batch axis."""
    return LabeledFeatures(
        np.concatenate([part.values for part in parts]), np.concatenate([part.labels for part in parts])
    )


class FeatureExtractor:
    """Computes the feature maps that `model` passes to its LSTM, for square inputs of size `input_px`."""

    def __init__(self, model: keras.Model, input_px: int) -> None:
        encoder = keras.Model(model.input, model.get_layer("cells").output)
        signature = [tf.TensorSpec((None, input_px, input_px, 3), tf.uint8)]
        self._encode = tf.function(lambda images: encoder(tf.cast(images, tf.float32)), input_signature=signature)
        self._input_px = input_px

    def extract_from_images(self, examples: Sequence[Example]) -> LabeledFeatures:
        """Return the feature maps of the full images of `examples`, resized as at inference."""
        batches = (load_resized_images(self._input_px, batch) for batch in batched(examples, BATCH_SIZE, strict=False))
        feature_maps = np.concatenate([self._encode(np.stack(images)) for images in batches])
        return LabeledFeatures(feature_maps, np.array([not example.is_negative for example in examples], np.float32))

    def extract_from_crops(self, sampler: CropSampler, count: int) -> LabeledFeatures:
        """Return the feature maps of `count` crops from `sampler`, rounded up to a multiple of `BATCH_SIZE`."""
        batches = build_batch_dataset(sampler, self._input_px, BATCH_SIZE).take(math.ceil(count / BATCH_SIZE))
        return concatenate_features(
            *(LabeledFeatures(self._encode(images), compute_crop_labels(targets)) for images, targets in batches)
        )
