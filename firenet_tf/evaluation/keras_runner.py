"""Runs a Keras model inside a `Detector` or `Classifier`, so that it is evaluated by the same code as its exports."""

from pathlib import Path

import keras
import tensorflow as tf

from firenet_tf.inference.runtime import check_finite
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models.loading import load_model_with_metadata
from firenet_tf.utils.typing import FloatArray, ImageArray


class KerasRunner:
    """A `ModelRunner` for the Keras `model`, whose input size and thresholds are in `metadata`."""

    def __init__(self, model: keras.Model, metadata: ModelMetadata) -> None:
        self.metadata = metadata

        @tf.function
        def predict_image(image: tf.Tensor) -> tf.Tensor:
            batch = tf.cast(image[None], tf.float32)
            return model(batch, training=False)[0]

        self._predict_image = predict_image

    @classmethod
    def load(cls, path: Path) -> KerasRunner:
        """Load the model and its metadata from the `.keras` file at `path`."""
        return cls(*load_model_with_metadata(path))

    def __call__(self, image: ImageArray) -> FloatArray:
        """Return the model's output for the uint8 RGB `image` (H, W, 3), without a batch axis."""
        return check_finite(self._predict_image(image).numpy())
