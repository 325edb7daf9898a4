"""Rewrites a float32 LiteRT graph into an equivalent one that XNNPACK runs faster in int8.

XNNPACK's convolutions are fast, but its per-pixel ops on few channels are slow. Activations are (N, H, W, C), and
kernels are (output channels, height, width, input channels).
"""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from firenet_tf.export.graph import OMITTED_TENSOR, Graph, Operator
from firenet_tf.utils.typing import FloatArray

MAX_POINTWISE_CHANNELS = 64
"""Up to this many channels, a dense 1×1 convolution is faster than a per-channel MUL and ADD."""
SIMD_WIDTH = 8
"""A convolution reads input channels in groups of this size, even if it has fewer."""


def optimize_graph(flatbuffer: bytes) -> bytes:
    """Apply every rewrite to each op of the float32 model `flatbuffer` that it matches."""
    graph = Graph(flatbuffer)
    for op_type, rewrite in (
        ("CONV_2D", _fold_width_into_channels),
        ("MUL", _replace_batch_norm_with_conv),
        ("TRANSPOSE_CONV", _replace_transpose_conv),
    ):
        for op in graph.find_ops(op_type):
            rewrite(graph, op)
    return graph.to_bytes()


def _fold_width_into_channels(graph: Graph, conv: Operator) -> None:
    """Reshape the input of a strided convolution on few channels to (N, H, W / stride, C · stride), for stride 1."""
    input_index, kernel_index, bias_index = conv.inputs
    batch_size, height, width, channels = graph.get_shape(input_index)
    kernel = graph.get_constant(kernel_index)
    stride = conv.builtinOptions.strideW
    if kernel is None or channels >= SIMD_WIDTH or stride == 1 or width % stride != 0:
        return
    # Any other kernel width needs left padding, which would misalign the groups of pixels.
    filters, kernel_height, kernel_width, _ = kernel.shape
    is_same_padding = conv.builtinOptions.padding == schema.Padding.SAME
    if not (kernel_width == stride or (is_same_padding and kernel_width == stride + 1)):
        return

    folded_shape = [batch_size, height, width // stride, channels * stride]
    folded_input = graph.add_intermediate_tensor(conv, folded_shape)
    reshape = graph.create_op("RESHAPE", [input_index, graph.add_constant(np.array(folded_shape))], folded_input)
    graph.replace_op(conv, [reshape, conv])

    padded_kernel = np.pad(kernel, ((0, 0), (0, 0), (0, -kernel_width % stride), (0, 0)))
    folded_kernel = padded_kernel.reshape(filters, kernel_height, -1, channels * stride)
    conv.inputs = [folded_input, graph.add_constant(folded_kernel), bias_index]
    conv.builtinOptions.strideW = 1


def _replace_batch_norm_with_conv(graph: Graph, multiply: Operator) -> None:
    """Replace a per-channel MUL and ADD with a diagonal 1×1 convolution.

    The converter leaves that pair for a batch normalization that follows a sum, and so has no convolution to fold into.
    """
    input_index, scale_index = multiply.inputs
    shape = graph.get_shape(input_index)
    add = graph.get_single_consumer(multiply, "ADD")
    if add is None or len(shape) != 4 or shape[-1] > MAX_POINTWISE_CHANNELS:
        return
    if multiply.builtinOptions.fusedActivationFunction != schema.ActivationFunctionType.NONE:
        return
    scale = graph.get_constant(scale_index)
    shift = graph.get_constant(add.inputs[1])
    if scale is None or shift is None or not (scale.shape == shift.shape == (shape[-1],)):
        return

    activation = add.builtinOptions.fusedActivationFunction
    conv = _create_pointwise_conv(graph, input_index, np.diag(scale), shift, add.outputs[0], activation)
    graph.replace_op(multiply, [])
    graph.replace_op(add, [conv])


def _replace_transpose_conv(graph: Graph, transpose_conv: Operator) -> None:
    """Replace a transposed convolution whose kernel size equals its stride with a 1×1 one and DEPTH_TO_SPACE."""
    _, kernel_index, input_index, *optional_inputs = transpose_conv.inputs
    kernel = graph.get_constant(kernel_index)
    bias = graph.get_constant(optional_inputs[0] if optional_inputs else OMITTED_TENSOR)
    options = transpose_conv.builtinOptions
    stride = options.strideW
    if kernel is None or bias is None or options.strideH != stride or kernel.shape[1:3] != (stride, stride):
        return

    weights = kernel.transpose(1, 2, 0, 3).reshape(-1, kernel.shape[-1])
    batch_size, height, width, _ = graph.get_shape(input_index)
    conv_output = graph.add_intermediate_tensor(transpose_conv, [batch_size, height, width, len(weights)])
    conv = _create_pointwise_conv(
        graph, input_index, weights, np.tile(bias, stride**2), conv_output, options.fusedActivationFunction
    )
    depth_to_space = graph.create_op(
        "DEPTH_TO_SPACE", [conv_output], transpose_conv.outputs[0], schema.DepthToSpaceOptionsT(blockSize=stride)
    )
    graph.replace_op(transpose_conv, [conv, depth_to_space])


def _create_pointwise_conv(
    graph: Graph, input_index: int, weights: FloatArray, bias: FloatArray, output_index: int, activation: int
) -> Operator:
    """Return a 1×1 convolution with `weights` (output channels, input channels) and a fused `activation`."""
    options = schema.Conv2DOptionsT(strideW=1, strideH=1, fusedActivationFunction=activation)
    inputs = [input_index, graph.add_constant(weights[:, None, None]), graph.add_constant(bias)]
    return graph.create_op("CONV_2D", inputs, output_index, options)
