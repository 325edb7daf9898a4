import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from keras import layers

from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.graph import Graph
from firenet_tf.export.graph_rewrites import optimize_graph
from tests.helpers.random_models import build_random_model


def optimize_and_verify(model, rng):
    """Return the optimized graph of `model`, after asserting that its output equals that of Keras."""
    input_size = model.input_shape[1]
    flatbuffer = optimize_graph(convert_to_litert(model, input_size))
    images = rng.random((1, input_size, input_size, 3), np.float32)
    interpreter = Interpreter(model_content=flatbuffer)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], images)
    interpreter.invoke()
    actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(actual, model(images), atol=1e-3)
    return Graph(flatbuffer)


@pytest.mark.parametrize(
    ("kernel_size", "stride", "padding", "input_size", "expected_channels"),
    [
        (3, 2, "same", 16, 6),
        (4, 4, "valid", 16, 12),
        (3, 2, "same", 15, 3),
        (3, 2, "valid", 16, 3),
        (7, 2, "same", 16, 3),
    ],
)
def test_optimize_graph_folds_width_only_if_aligned(kernel_size, stride, padding, input_size, expected_channels, rng):
    model = build_random_model(layers.Conv2D(5, kernel_size, stride, padding), input_size, rng)
    graph = optimize_and_verify(model, rng)
    (conv,) = graph.find_ops("CONV_2D")
    assert graph.get_shape(conv.inputs[0])[-1] == expected_channels


@pytest.mark.parametrize(("kernel_size", "expected_count"), [(2, 0), (3, 1)])
def test_optimize_graph_replaces_only_non_overlapping_transpose_conv(kernel_size, expected_count, rng):
    model = build_random_model(layers.Conv2DTranspose(5, kernel_size, strides=2), 8, rng)
    assert len(optimize_and_verify(model, rng).find_ops("TRANSPOSE_CONV")) == expected_count


def test_optimize_graph_replaces_batch_norm_after_sum_with_conv(rng):
    def apply_layers(x):
        x = x + layers.Conv2D(3, 1)(x)
        return layers.ReLU()(layers.BatchNormalization()(x))

    graph = optimize_and_verify(build_random_model(apply_layers, 8, rng), rng)
    assert graph.find_ops("MUL") == []
    assert len(graph.find_ops("CONV_2D")) == 2
