"""Transfers pretrained weights to a backbone with fewer blocks, another activation or no squeeze-and-excitation.

Copying the weights would destroy the features, since each layer was trained on the outputs of the removed parts.
Instead, each convolution in turn is calibrated on a few images to reproduce the pretrained activations. Projection
kernels are refitted by ridge regression; all convolutions are then matched in per-channel mean and variance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np
from keras import KerasTensor, ops

from firenet_tf.models.backbones.blocks import get_stage_index
from firenet_tf.utils.typing import FloatArray, ImageArray

RIDGE_WEIGHT = 0.01
"""The L2 penalty on a projection's distance from its pretrained kernel, relative to its input's mean variance."""
MAX_SAMPLE_COUNT = 40_000
"""The maximum number of feature map pixels in a regression or a statistic."""
BATCH_SIZE = 32


class Activations(NamedTuple):
    """A symbolic `tensor` of a functional model, and its `values` (N, H, W, C) on the calibration images."""

    tensor: KerasTensor
    values: FloatArray

    def propagate_to(self, output: KerasTensor) -> Activations:
        """Run the layers between `tensor` and `output` in inference mode."""
        if output is self.tensor:
            return self
        submodel = keras.Model(self.tensor, output)
        batches = [
            ops.convert_to_numpy(submodel(self.values[start : start + BATCH_SIZE], training=False))
            for start in range(0, len(self.values), BATCH_SIZE)
        ]
        return Activations(output, np.concatenate(batches))


def transfer_weights(source_model: keras.Model, model: keras.Model, images: ImageArray) -> None:
    """Set the backbone weights of `model` in place, so that its features approximate those of `source_model`.

    Args:
        source_model: The pretrained backbone, with batch normalization folded.
        model: A model that contains the modified backbone.
        images: Calibration images (N, H, W, 3) in [0, 255], at the backbone's input resolution.
    """
    layers_by_name = {layer.name: layer for layer in model.layers}
    float_images = images.astype(np.float32)
    block_input = Activations(layers_by_name["conv_stem"].input, float_images)
    source_input = Activations(source_model.input, float_images)

    for output_layer, source_output_layer in _pair_block_outputs(source_model, model):
        block_name = output_layer.name.rpartition(".")[0]
        source_output = source_input.propagate_to(source_output_layer.output)
        for layer in model.layers:
            if layer.name.startswith(f"{block_name}.se."):
                layer.set_weights(source_model.get_layer(layer.name).get_weights())
            is_in_block = block_name in (layer.name, layer.name.rpartition(".")[0])
            if not (is_in_block and hasattr(layer, "kernel")):
                continue
            source_conv = source_model.get_layer(layer.name)
            kernel = source_conv.kernel.numpy()
            inputs = block_input.propagate_to(layer.input).values
            if layer.name.endswith("conv_pwl"):
                is_residual = isinstance(output_layer, keras.layers.Add)
                targets = source_output.values - block_input.values if is_residual else source_output.values
                kernel = _fit_projection(inputs, targets, kernel)
            else:
                targets = source_input.propagate_to(source_conv.output).values
            _set_calibrated_weights(layer, layers_by_name.get(f"{layer.name}.norm"), kernel, inputs, targets)
        block_input = block_input.propagate_to(output_layer.output)
        source_input = source_output


def _pair_block_outputs(source_model: keras.Model, model: keras.Model) -> Iterator[tuple[keras.Layer, keras.Layer]]:
    """Yield the output layer of the stem and of each block in `model`, with the source layer that it should match.

    The last block of a truncated stage matches the output of the full stage, which the next stage was trained on. The
    final stage has no successor, so each of its blocks matches the source block of the same name.
    """
    layer_names = {layer.name for layer in model.layers}
    source_names = ["conv_stem.activation"]
    source_names += [layer.name for layer in source_model.layers if layer.name.endswith(".out")]
    for name in source_names:
        if name not in layer_names:
            continue
        stage_names = [other for other in source_names if get_stage_index(other) == get_stage_index(name)]
        kept_names = [other for other in stage_names if other in layer_names]
        is_final_stage = stage_names[-1] == source_names[-1]
        source_name = stage_names[-1] if name == kept_names[-1] and not is_final_stage else name
        yield model.get_layer(name), source_model.get_layer(source_name)


def _sample_activations(feature_maps: FloatArray) -> FloatArray:
    """Return up to `MAX_SAMPLE_COUNT` evenly spaced pixels of `feature_maps` (N, H, W, C), with shape (samples, C)."""
    pixels = feature_maps.reshape(-1, feature_maps.shape[-1])
    indices = np.linspace(0, len(pixels) - 1, min(len(pixels), MAX_SAMPLE_COUNT)).astype(int)
    return pixels[indices]


def _fit_projection(inputs: FloatArray, targets: FloatArray, pretrained_kernel: FloatArray) -> FloatArray:
    """Fit a kernel (1, 1, C, D) from `inputs` (N, H, W, C) to `targets` (N, H, W, D) by ridge regression."""
    x = _sample_activations(inputs)
    y = _sample_activations(targets)
    x = x - x.mean(axis=0)
    y = y - y.mean(axis=0)
    gram = (x.T @ x).astype(float)
    cross_covariance = (x.T @ y).astype(float)
    # The prior is the pretrained kernel times its least-squares gain: the mean attenuation by squeeze-and-excitation.
    prior = pretrained_kernel[0, 0]
    prior = prior * (prior * cross_covariance).sum() / ((prior * (gram @ prior)).sum() + 1e-12)
    penalty = RIDGE_WEIGHT * np.trace(gram) / len(gram) + 1e-6
    return np.linalg.solve(gram + penalty * np.eye(len(gram)), cross_covariance + penalty * prior)[None, None]


def _set_calibrated_weights(
    conv: keras.Layer, batch_norm: keras.Layer | None, kernel: FloatArray, inputs: FloatArray, targets: FloatArray
) -> None:
    """Assign `kernel` to `conv`, and match its output on `inputs` to the per-channel mean and variance of `targets`.

    The scale and shift are stored in `batch_norm`, or folded into the kernel and bias if that is None.
    """
    output_channels = targets.shape[-1]
    channel_shape = (-1, 1) if isinstance(conv, keras.layers.DepthwiseConv2D) else (-1,)
    # Batch normalization is invariant to a filter's norm. With unit norms, one learning rate suits every channel.
    filter_norms = np.linalg.norm(kernel.reshape(-1, output_channels), axis=0)
    kernel = kernel / (filter_norms + 1e-12).reshape(channel_shape)
    conv.set_weights([kernel, np.zeros(output_channels)] if conv.use_bias else [kernel])

    actual = _sample_activations(Activations(conv.input, inputs).propagate_to(conv.output).values)
    expected = _sample_activations(targets)
    if batch_norm is not None:
        # The order is gamma, beta, moving mean, moving variance.
        batch_norm.set_weights([expected.std(axis=0), expected.mean(axis=0), actual.mean(axis=0), actual.var(axis=0)])
    else:
        scale = expected.std(axis=0) / np.sqrt(actual.var(axis=0) + 1e-6)
        bias = expected.mean(axis=0) - actual.mean(axis=0) * scale
        conv.set_weights([kernel * scale.reshape(channel_shape), bias])
