import keras
import numpy as np
import pytest
import tensorflow as tf

from firenet_tf.models.layers import CropToQuarter, Halve, PadTo, SyncNorm


def test_sync_norm_matches_keras_batch_normalization_in_training(rng):
    inputs = rng.normal(3, 2, (2, 3, 3, 4)).astype(np.float32)
    layer = SyncNorm(momentum=0.5)
    reference = keras.layers.BatchNormalization(momentum=0.5)
    np.testing.assert_allclose(layer(inputs, training=True), reference(inputs, training=True), atol=1e-4)
    np.testing.assert_allclose(layer.get_weights(), reference.get_weights(), atol=1e-4)


@pytest.mark.parametrize(("height", "width", "channels"), [(6, 8, 3), (4, 24, 1)])
def test_halve_equals_average_pooling(height, width, channels, rng):
    images = rng.random((2, height, width, channels), np.float32)
    expected = images.reshape(2, height // 2, 2, width // 2, 2, channels).mean(axis=(2, 4))
    np.testing.assert_allclose(Halve()(images), expected, atol=1e-6)


@pytest.mark.parametrize("is_shape_static", [True, False])
@pytest.mark.parametrize(
    ("size", "padded_size", "output_size"), [((9, 16), (16, 16), (3, 4)), ((8, 8), (8, 8), (2, 2))]
)
def test_pad_and_crop_layers_handle_any_input_size(size, padded_size, output_size, is_shape_static):
    images = np.ones((1, *size, 3), np.float32)
    pad = PadTo(8)
    crop = CropToQuarter()
    input_spec = tf.TensorSpec(images.shape if is_shape_static else (1, None, None, 3))

    @tf.function(input_signature=[input_spec], autograph=False)
    def pad_and_crop(images):
        padded = pad(images)
        return padded, crop(padded[:, ::4, ::4], images)

    padded, cropped = pad_and_crop(images)
    expected = np.zeros((1, *padded_size, 3))
    expected[:, : size[0], : size[1]] = 1
    np.testing.assert_array_equal(padded, expected)
    np.testing.assert_array_equal(cropped, np.ones((1, *output_size, 3)))
