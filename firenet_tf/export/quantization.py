"""Post-training int8 quantization with minimum-MSE activation ranges.

The converter's own calibration uses each tensor's minimum and maximum. A few outliers then leave only a few of the 256
levels for all other values, and faint smoke is lost.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from tensorflow.lite.python.convert import mlir_quantize

from firenet_tf.export.graph_rewrites import optimize_graph
from firenet_tf.utils.console import suppress_native_stderr
from firenet_tf.utils.typing import FloatArray, ImageArray

INPUT_RANGE = (0.0, 255.0)
SAMPLES_PER_IMAGE = 4096
"""The number of values sampled from each tensor for each calibration image."""
SIGMOID_SATURATION = 8.0
"""Beyond this magnitude, a sigmoid is constant to within one step of its int8 output."""
RANGE_SCALES = 0.8 ** np.arange(14)
"""The candidate bounds of a range, as fractions of the observed minimum or maximum."""


def quantize_model(
    float_flatbuffer: bytes, calibration_images: Sequence[ImageArray], float_layers: Sequence[str] = ()
) -> bytes:
    """Optimize a float32 model's graph and quantize it to int8.

    The model's input and output stay float32, which is also faster: XNNPACK quantizes a float input on all threads,
    whereas a uint8 input is converted outside XNNPACK, on one.

    Args:
        float_flatbuffer: The output of `convert_to_litert`.
        calibration_images: RGB images (H, W, 3) at the model's input size.
        float_layers: The name prefixes of the Keras layers to leave in float32.
    """
    float_flatbuffer = optimize_graph(float_flatbuffer)
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(float_flatbuffer))
    subgraph = model.subgraphs[0]
    float_tensors = _find_layer_outputs(subgraph, float_layers)
    calibrated_tensors = _select_tensors_to_calibrate(subgraph, float_tensors)
    consumer_opcodes = _get_consumer_opcodes(model)

    ranges = {subgraph.inputs[0]: INPUT_RANGE}
    for index, values in _sample_activations(float_flatbuffer, calibrated_tensors, calibration_images).items():
        if schema.BuiltinOperator.LOGISTIC in consumer_opcodes[index]:
            # With another consumer, the sigmoid is part of a SiLU, which saturates only for negative inputs.
            upper_bound = SIGMOID_SATURATION if len(consumer_opcodes[index]) == 1 else None
            values = values.clip(-SIGMOID_SATURATION, upper_bound)
        ranges[index] = find_min_mse_range(values)
    for index, (low, high) in ranges.items():
        subgraph.tensors[index].quantization = schema.QuantizationParametersT(min=[low], max=[high])

    calibrated_flatbuffer = bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    float_tensor_names = [subgraph.tensors[index].name.decode() for index in float_tensors]
    with suppress_native_stderr():
        return bytes(mlir_quantize(calibrated_flatbuffer, denylisted_nodes=float_tensor_names))


def find_min_mse_range(values: FloatArray) -> tuple[float, float]:
    """Return the 8-bit range (low, high), containing 0, with the least squared clipping and rounding error."""
    lows = values.min(initial=0) * RANGE_SCALES
    highs = values.max(initial=0) * RANGE_SCALES
    low_clipping_errors = np.array([((low - values[values < low]) ** 2).sum() for low in lows])
    high_clipping_errors = np.array([((values[values > high] - high) ** 2).sum() for high in highs])
    # Uniform rounding noise has variance step² / 12. Zero is represented exactly.
    step_sizes = (highs - lows[:, None]) / 255
    rounding_errors = np.count_nonzero(values) * step_sizes**2 / 12
    total_errors = low_clipping_errors[:, None] + high_clipping_errors + rounding_errors
    low_index, high_index = np.unravel_index(total_errors.argmin(), total_errors.shape)
    return float(lows[low_index]), float(highs[high_index])


def _find_layer_outputs(subgraph: schema.SubGraphT, layer_prefixes: Sequence[str]) -> set[int]:
    """Return the indices of the tensors computed by the Keras layers whose names start with one of `layer_prefixes`."""
    patterns = [f"/{prefix}".encode() for prefix in layer_prefixes]
    indices = {
        index
        for op in subgraph.operators
        for index in op.outputs
        if any(pattern in subgraph.tensors[index].name for pattern in patterns)
    }
    if indices:
        # The converter renames the model's outputs, so they match no layer name.
        indices.update(subgraph.outputs)
    return indices


def _select_tensors_to_calibrate(subgraph: schema.SubGraphT, float_tensors: set[int]) -> list[int]:
    """Return the indices of the used float32 activations that an int8 op produces or consumes, in execution order."""
    used_tensors = {index for op in subgraph.operators for index in op.inputs}.union(subgraph.outputs)
    int8_op_inputs = {index for op in subgraph.operators if float_tensors.isdisjoint(op.outputs) for index in op.inputs}
    # A tensor between two float ops gets no range, since the quantizer would then round it to 256 levels.
    candidates = used_tensors - (float_tensors - int8_op_inputs)
    return [
        index
        for op in subgraph.operators
        for index in op.outputs
        if index in candidates and subgraph.tensors[index].type == schema.TensorType.FLOAT32
    ]


def _get_consumer_opcodes(model: schema.ModelT) -> defaultdict[int, set[int]]:
    """Return the `BuiltinOperator` codes of the consumers of each tensor, by tensor index."""
    opcodes = defaultdict(set)
    for op in model.subgraphs[0].operators:
        for index in op.inputs:
            opcodes[index].add(model.operatorCodes[op.opcodeIndex].builtinCode)
    return opcodes


def _sample_activations(
    flatbuffer: bytes, tensor_indices: Sequence[int], images: Sequence[ImageArray]
) -> dict[int, FloatArray]:
    """Run the model on `images`, and return `SAMPLES_PER_IMAGE` random values per image of each tensor, by index."""
    with warnings.catch_warnings(action="ignore"):  # LiteRT warns that preserving all tensors uses more memory.
        interpreter = Interpreter(model_content=flatbuffer, experimental_preserve_all_tensors=True)
    with suppress_native_stderr():  # LiteRT logs the creation of its XNNPACK delegate.
        interpreter.allocate_tensors()
    input_index = interpreter.get_input_details()[0]["index"]
    rng = np.random.default_rng(0)
    samples = defaultdict(list)
    for image in images:
        interpreter.set_tensor(input_index, image[None].astype(np.float32))
        interpreter.invoke()
        for index in tensor_indices:
            values = interpreter.get_tensor(index).ravel()
            samples[index].append(values[rng.integers(values.size, size=SAMPLES_PER_IMAGE)])
    return {index: np.concatenate(image_samples) for index, image_samples in samples.items()}
