import keras
import numpy as np
import pytest
from keras import layers, ops

from firenet_tf.export.channel_removal import remove_unused_channels
from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.graph import Graph
from firenet_tf.models import load_preset
from tests.helpers.random_models import build_random_model


def zero_input_channels(conv, channels):
    kernel, *others = conv.get_weights()
    np.moveaxis(kernel, 3 if isinstance(conv, layers.Conv2DTranspose) else 2, 0)[channels] = 0
    conv.set_weights([kernel, *others])


def remove_and_verify(model, rng):
    """Return the filter count of each named convolution after removal, which must not change the output."""
    images = rng.random((2, 8, 8, 3), np.float32)
    expected = np.array(model(images))
    narrow_model = remove_unused_channels(model)
    np.testing.assert_allclose(narrow_model(images), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(model(images), expected)
    return {layer.name: layer.filters for layer in narrow_model.layers if layer.name in ("first", "second")}


@pytest.mark.parametrize("consumer_class", [layers.Conv2D, layers.Conv2DTranspose])
def test_removes_channels_through_channelwise_layers(consumer_class, rng):
    consumer = consumer_class(4, 2, strides=2)

    def apply_layers(x):
        x = layers.BatchNormalization()(layers.Conv2D(8, 1, name="first")(x))
        x = layers.DepthwiseConv2D(3, padding="same")(layers.Activation("silu")(x))
        attention = layers.Conv2D(1, 1, activation="sigmoid")(layers.Conv2D(2, 1, name="gate")(x))
        return consumer(layers.UpSampling2D()(layers.MaxPooling2D()(ops.relu(x) * attention)))

    model = build_random_model(apply_layers, 8, rng)
    zero_input_channels(consumer, [0, 2, 3, 7])
    zero_input_channels(model.get_layer("gate"), [2, 3, 5, 7])
    assert remove_and_verify(model, rng) == {"first": 5}


@pytest.mark.parametrize(
    ("merge_class", "zeroed_channels", "expected"),
    [
        (layers.Add, [1, 2], {"first": 2, "second": 2}),
        (layers.Concatenate, [1, 4, 5, 7], {"first": 3, "second": 1}),
        (layers.Concatenate, [4, 5, 6, 7], {"first": 4, "second": 1}),
    ],
)
def test_removes_channels_through_merges(merge_class, zeroed_channels, expected, rng):
    consumer = layers.Conv2D(2, 3)
    model = build_random_model(
        lambda x: consumer(merge_class()([layers.Conv2D(4, 1, name=name)(x) for name in ("first", "second")])), 8, rng
    )
    zero_input_channels(consumer, zeroed_channels)
    assert remove_and_verify(model, rng) == expected


def apply_twice(x):
    shared_layer = layers.BatchNormalization()
    return shared_layer(shared_layer(x))


@pytest.mark.parametrize(
    "apply_barrier",
    [
        lambda x: layers.Activation("softmax")(x),
        lambda x: layers.LayerNormalization()(x),
        lambda x: layers.Conv2D(4, 1, groups=2)(x),
        lambda x: layers.Concatenate(axis=1)([x, x]),
        lambda x: keras.Sequential([layers.Conv2D(4, 1)])(x),
        lambda x: x + np.arange(4, dtype=np.float32),
        apply_twice,
    ],
)
def test_keeps_channels_before_unsupported_operation(apply_barrier, rng):
    consumer = layers.Conv2D(2, 1)
    model = build_random_model(lambda x: consumer(apply_barrier(layers.Conv2D(4, 1, name="first")(x))), 8, rng)
    zero_input_channels(consumer, [1])
    assert remove_and_verify(model, rng) == {"first": 4}


def test_keeps_channels_of_input_and_output(rng):
    first, consumer = layers.Conv2D(4, 1, name="first"), layers.Conv2D(4, 1)
    model = build_random_model(lambda x: (hidden := first(x)) + consumer(hidden), 8, rng)
    zero_input_channels(first, [0])
    zero_input_channels(consumer, [1])
    assert remove_and_verify(model, rng) == {"first": 4}


def test_returns_unpruned_and_sequential_models_unchanged(rng):
    sequential_model = keras.Sequential([keras.Input((8, 8, 3)), layers.Conv2D(2, 1, kernel_initializer="zeros")])
    for model in build_random_model(layers.Conv2D(2, 1), 8, rng), sequential_model:
        assert remove_unused_channels(model) is model


@pytest.mark.parametrize("float16", [False, True])
def test_convert_to_litert_omits_unused_channels(float16, rng):
    consumer = layers.Conv2D(2, 3)
    model = build_random_model(lambda x: consumer(layers.Conv2D(8, 1, activation="relu")(x)), 8, rng)
    zero_input_channels(consumer, [0, 2, 3])
    graph = Graph(convert_to_litert(model, 8, float16))
    assert graph.get_shape(graph.find_ops("CONV_2D")[0].outputs[0])[-1] == 5


def test_pruned_channels_of_preset_stay_unused_after_fine_tuning(rng):
    model = load_preset("seg_512")
    parameter_count = remove_unused_channels(model).count_params()
    assert parameter_count < model.count_params()
    kernel_before = model.get_layer("blocks.4.0.conv_pw").kernel.numpy()
    model.compile(keras.optimizers.AdamW(), "binary_crossentropy", jit_compile=False, run_eagerly=True)
    for _ in range(2):
        model.train_on_batch(rng.uniform(0, 255, (2, 128, 128, 3)), rng.random((2, 32, 32, 2)))
    assert not np.array_equal(model.get_layer("blocks.4.0.conv_pw").kernel.numpy(), kernel_before)
    assert remove_unused_channels(model).count_params() == parameter_count
