"""Custom layers: synchronized batch normalization, 2× downsampling, and padding, cropping and resizing to a stride."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import Tensor

type Shape = tuple[int | None, ...]

PIXELS_PER_GROUP = 8
"""`Halve` folds this many adjacent pixels into the channel axis, since 3 channels leave most SIMD lanes unused."""


@keras.saving.register_keras_serializable("firenet")
class SyncNorm(keras.layers.BatchNormalization):
    """Synchronized batch normalization of (N, H, W, C) inputs.

    A single replica has nothing to synchronize, so it trains with TensorFlow's fused kernel, which takes about a third
    of the time on a CPU. Keras synchronizes only on TensorFlow; on other backends this is plain batch normalization.
    """

    def __init__(self, momentum: float = 0.95, synchronized: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum=momentum, synchronized=synchronized and _uses_tensorflow(), **kwargs)
        self._is_sync_requested = synchronized

    def get_config(self) -> dict[str, Any]:
        # A model that is saved on another backend must still synchronize on TensorFlow.
        return super().get_config() | {"synchronized": self._is_sync_requested}

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor | None = None) -> Tensor:
        if not (training and self.trainable and _uses_tensorflow()):
            return super().call(inputs, training=training, mask=mask)
        import tensorflow as tf

        if tf.distribute.get_strategy().num_replicas_in_sync > 1:
            return super().call(inputs, training=training, mask=mask)
        outputs, mean, unbiased_variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        # Keras tracks the biased variance, so undo the fused kernel's Bessel correction.
        sample_count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:-1]), tf.float32)
        variance = unbiased_variance * (sample_count - 1) / sample_count
        self.moving_mean.assign(self.moving_mean * self.momentum + mean * (1 - self.momentum))
        self.moving_variance.assign(self.moving_variance * self.momentum + variance * (1 - self.momentum))
        return outputs


@keras.saving.register_keras_serializable("firenet")
class Halve(keras.Layer):
    """2×2 average pooling from (N, H, W, C) to (N, H/2, W/2, C). W must be a multiple of `PIXELS_PER_GROUP`.

    It is a convolution with a constant kernel: XNNPACK has no int8 average pooling, and LiteRT's built-in kernel would
    take a third of the model's latency.
    """

    def call(self, inputs: KerasTensor) -> KerasTensor:
        _, height, width, _ = ops.shape(inputs)
        channels = inputs.shape[-1]
        pair_sum_matrix = np.repeat(np.eye(PIXELS_PER_GROUP // 2), 2, axis=0)
        row_kernel = np.kron(pair_sum_matrix, np.eye(channels)) / 4
        kernel = ops.convert_to_tensor(np.tile(row_kernel, (2, 1, 1, 1)), inputs.dtype)
        grouped = ops.reshape(inputs, (-1, height, width // PIXELS_PER_GROUP, PIXELS_PER_GROUP * channels))
        pooled = ops.conv(grouped, kernel, strides=(2, 1))
        return ops.reshape(pooled, (-1, height // 2, width // 2, channels))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch_size, height, width, channels = input_shape
        output_height = None if height is None else height // 2
        output_width = None if width is None else width // 2
        return batch_size, output_height, output_width, channels


@keras.saving.register_keras_serializable("firenet")
class PadTo(keras.Layer):
    """Zero-pad the bottom and right of (N, H, W, C) images to a multiple of `stride` pixels."""

    def __init__(self, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stride = stride

    def call(self, images: KerasTensor) -> KerasTensor:
        _, height, width, _ = ops.shape(images)
        bottom_padding = -height % self.stride
        right_padding = -width % self.stride
        # Keep a no-op PAD out of the exported graph.
        if _is_static(height, width) and bottom_padding == right_padding == 0:
            return images
        return ops.pad(images, ((0, 0), (0, bottom_padding), (0, right_padding), (0, 0)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], None, None, input_shape[3]


@keras.saving.register_keras_serializable("firenet")
class CropToQuarter(keras.Layer):
    """Undo `PadTo`: crop stride-4 `features` to (N, ⌈H/4⌉, ⌈W/4⌉, C), for unpadded `images` (N, H, W, 3)."""

    def call(self, features: KerasTensor, images: KerasTensor) -> KerasTensor:
        _, height, width, _ = ops.shape(images)
        output_height = (height + OUTPUT_STRIDE - 1) // OUTPUT_STRIDE
        output_width = (width + OUTPUT_STRIDE - 1) // OUTPUT_STRIDE
        # Keep a no-op slice out of the exported graph.
        if _is_static(height, width) and (output_height, output_width) == tuple(features.shape[1:3]):
            return features
        return features[:, :output_height, :output_width]

    def compute_output_shape(self, features_shape: Shape) -> Shape:
        return features_shape


@keras.saving.register_keras_serializable("firenet")
class ResizeToStride(keras.Layer):
    """Resize `features` bilinearly to (N, H / `stride`, W / `stride`, C), for `images` (N, H, W, 3)."""

    def __init__(self, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stride = stride

    def call(self, features: KerasTensor, images: KerasTensor) -> KerasTensor:
        _, height, width, _ = ops.shape(images)
        output_size = (height // self.stride, width // self.stride)
        # Keep a no-op resize out of the exported graph.
        if _is_static(height, width) and output_size == tuple(features.shape[1:3]):
            return features
        return ops.image.resize(features, output_size)

    def compute_output_shape(self, features_shape: Shape) -> Shape:
        return features_shape[0], None, None, features_shape[3]


def _uses_tensorflow() -> bool:
    return keras.backend.backend() == "tensorflow"


def _is_static(*dimensions: int | KerasTensor) -> bool:
    """Return whether all `dimensions`, from `ops.shape`, are known at trace time."""
    return all(isinstance(dimension, int) for dimension in dimensions)
