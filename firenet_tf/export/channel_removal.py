"""Removes the channels that pruning has zeroed, so that an exported model does not compute them.

A pruned Keras model keeps its original shapes, so every config and checkpoint of its architecture still fits it. A
channel is unused if each convolution that reads it has only zero weights for it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import KerasTensor
from numpy.typing import NDArray

type ChannelMask = NDArray[np.bool_]

KERNEL_AXES = {"Conv2D": (2, 3), "Conv2DTranspose": (3, 2)}
"""The input and output channel axes of each dense convolution's kernel."""
CHANNELWISE_TYPES = frozenset({
    "Activation", "Add", "BatchNormalization", "DepthwiseConv2D", "GlobalAveragePooling2D", "Identity", "LeakyReLU",
    "MaxPooling2D", "Multiply", "Relu", "SpatialDropout2D", "SyncNorm", "UpSampling2D",
})  # fmt: skip
"""The operations that compute each output channel from the same channel of their inputs."""
SUPPORTED_OPTIONS: dict[str, tuple[Any, ...]] = {
    "activation": ("linear", "relu", "sigmoid", "silu"),
    "axis": (-1,),
    "data_format": ("channels_last",),
    "depth_multiplier": (1,),
    "groups": (1,),
}
"""With any other value, an operation may mix channels, so it keeps all of them."""


class _Call(NamedTuple):
    """A supported operation, and the used channels of its first input and of its output."""

    operation: keras.Operation
    input_mask: ChannelMask
    output_mask: ChannelMask


def remove_unused_channels(model: keras.Model) -> keras.Model:
    """Return a model with the outputs of `model` and without its unused channels. It may share layers with `model`."""
    is_functional = isinstance(model, keras.Function)
    if not is_functional or all(_find_read_channels(layer).all() for layer in model.layers if _is_dense(layer)):
        return model
    calls = {call.operation.name: call for call in _trace_used_channels(model)}

    def clone_operation(operation: keras.Operation) -> keras.Operation:
        if operation.name not in calls or not isinstance(operation, keras.Layer):
            return operation
        config = operation.get_config()
        if _is_dense(operation):
            config["filters"] = int(calls[operation.name].output_mask.sum())
        return type(operation).from_config(config)

    narrow_model = keras.models.clone_model(model, clone_function=clone_operation)
    for layer in narrow_model.layers:
        if layer.name in calls:
            layer.set_weights(_select_weights(calls[layer.name]))
    return narrow_model


def _trace_used_channels(model: keras.Model) -> list[_Call]:
    """Return the supported operations of `model`. Any other is assumed to use all its input and output channels."""
    graph: list[tuple[keras.Operation, list[Any], Any]] = []

    def record_call(operation: keras.Operation, *args: Any, **kwargs: Any) -> Any:
        outputs = operation(*args, **kwargs)
        keyword_tensors = [value for value in keras.tree.flatten(kwargs) if isinstance(value, KerasTensor)]
        graph.append((operation, keras.tree.flatten(args) + keyword_tensors, outputs))
        return outputs

    traced_model = keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=record_call)
    call_counts = Counter(operation.name for operation, _, _ in graph)
    masks: dict[int, ChannelMask] = {}

    def get_mask(tensor: KerasTensor) -> ChannelMask:
        return masks.setdefault(id(tensor), np.zeros(tensor.shape[-1], bool))

    calls = []
    links: list[tuple[ChannelMask, ChannelMask]] = []  # Views of the masks that must be equal.
    fixed_tensors = [*traced_model.inputs, *traced_model.outputs]
    for operation, inputs, output in graph:
        if call_counts[operation.name] > 1 or not _is_supported(operation, [*inputs, output]):
            fixed_tensors += [*inputs, *keras.tree.flatten(output)]
            continue
        input_masks = list(map(get_mask, inputs))
        output_mask = get_mask(output)
        calls.append(_Call(operation, input_masks[0], output_mask))
        if _is_dense(operation):
            input_masks[0] |= _find_read_channels(operation)
        elif isinstance(operation, keras.layers.Concatenate):
            boundaries = np.cumsum([len(mask) for mask in input_masks[:-1]])
            links += zip(input_masks, np.split(output_mask, boundaries), strict=True)
        else:  # An input with another width has one channel, which is broadcast.
            links += [(mask, output_mask) for mask in input_masks if len(mask) == len(output_mask)]
    for tensor in fixed_tensors:
        masks.get(id(tensor), np.zeros(0, bool)).fill(True)
    _propagate_masks(links)
    for mask in masks.values():
        mask[0] |= not mask.any()  # A tensor needs at least one channel.
    _propagate_masks(links)
    return calls


def _propagate_masks(links: Sequence[tuple[ChannelMask, ChannelMask]]) -> None:
    while unequal_links := [(first, second) for first, second in links if (first != second).any()]:
        for first, second in unequal_links:
            first |= second
            second |= first


def _is_dense(operation: keras.Operation) -> bool:
    return type(operation).__name__ in KERNEL_AXES


def _is_supported(operation: keras.Operation, tensors: Sequence[Any]) -> bool:
    if type(operation).__name__ not in (*KERNEL_AXES, *CHANNELWISE_TYPES, "Concatenate"):
        return False
    config = operation.get_config()
    are_images = all(isinstance(tensor, KerasTensor) and tensor.ndim == 4 and tensor.shape[-1] for tensor in tensors)
    return are_images and all(config[key] in values for key, values in SUPPORTED_OPTIONS.items() if key in config)


def _find_read_channels(conv: keras.Layer) -> ChannelMask:
    """Return which input channels of the dense convolution `conv` have a nonzero weight."""
    _, output_axis = KERNEL_AXES[type(conv).__name__]
    return np.asarray(keras.ops.convert_to_numpy(conv.kernel).any(axis=(0, 1, output_axis)))


def _select_weights(call: _Call) -> list[NDArray[Any]]:
    """Return the weights of the used channels of `call.operation`, which is a layer."""
    selected = []
    for weight in call.operation.get_weights():
        if weight.ndim == 1:
            selected.append(weight[call.output_mask])
        elif _is_dense(call.operation):
            input_axis, output_axis = KERNEL_AXES[type(call.operation).__name__]
            selected.append(weight.compress(call.input_mask, input_axis).compress(call.output_mask, output_axis))
        else:  # A depthwise kernel.
            selected.append(weight[:, :, call.output_mask])
    return selected
