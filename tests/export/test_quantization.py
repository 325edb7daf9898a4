import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.quantization import find_min_mse_range, quantize_model


def test_min_mse_range_covers_uniform_distribution(rng):
    assert find_min_mse_range(rng.uniform(-1, 3, 1_000_000)) == pytest.approx((-1, 3), abs=0.01)


def test_min_mse_range_clips_rare_outlier(rng):
    _, high = find_min_mse_range(np.append(rng.uniform(-1, 3, 1_000_000), 50))
    assert 3 <= high < 25


@pytest.mark.parametrize(
    ("float_layers", "expected_dtypes"), [((), {4: np.int8, 5: np.int8}), (("head",), {4: np.int8, 5: np.float32})]
)
def test_quantize_model_keeps_only_float_layers_in_float32(float_layers, expected_dtypes, rng):
    inputs = keras.Input((8, 8, 3))
    hidden = keras.layers.Conv2D(4, 3, activation="relu", name="stem")(inputs)
    # The sigmoid keeps the convolution's tensor from being the model's output, which the converter renames.
    model = keras.Model(inputs, keras.layers.Conv2D(5, 3, activation="sigmoid", name="head")(hidden))
    images = list(rng.integers(0, 256, (2, 8, 8, 3), np.uint8))

    flatbuffer = quantize_model(convert_to_litert(model, 8), images, float_layers)

    tensors = Interpreter(model_content=flatbuffer).get_tensor_details()
    kernels = [tensor for tensor in tensors if tensor["shape"][1:3].tolist() == [3, 3]]
    assert {kernel["shape"][0]: kernel["dtype"] for kernel in kernels} == expected_dtypes
