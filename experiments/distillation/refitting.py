"""Refits each dense convolution of a pruned network, by ridge regression on the original network's activations."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.distillation.channel_selection import EPSILON
from experiments.distillation.pruning import DENSE_TYPES, KeptChannels, flatten_pixels
from experiments.distillation.student import Student, apply_node

RIDGE_WEIGHT = 1e-3
"""The L2 penalty on a kernel's distance from the original, relative to the variance of each input channel."""


@torch.no_grad()
def refit_convolutions(pruned: Student, original: Student, kept: KeptChannels, batches: Sequence[Tensor]) -> None:
    """Advance both networks node by node on the image `batches`, so that each layer also corrects earlier errors."""
    last_uses = {name: index for index, node in enumerate(original.nodes) for name in node["inputs"]}
    batch_norms = {
        node["inputs"][0]: layer
        for node, layer in zip(pruned.nodes, pruned.layers, strict=True)
        if isinstance(layer, nn.BatchNorm2d)
    }
    expected = {original.nodes[0]["name"]: list(batches)}
    actual = dict(expected)
    for index, node in list(enumerate(original.nodes))[1:]:
        name, original_layer, layer = node["name"], original.layers[index], pruned.layers[index]
        expected_inputs, actual_inputs = (
            list(zip(*(activations[source] for source in node["inputs"]), strict=True))
            for activations in (expected, actual)
        )
        if node["type"] in DENSE_TYPES:
            samples = (
                (x, original_layer(original_x)[:, kept[name]])
                for (x,), (original_x,) in zip(actual_inputs, expected_inputs, strict=True)
            )
            _refit_convolution(layer, batch_norms.get(name), samples)
        expected[name] = [apply_node(node, original_layer, inputs) for inputs in expected_inputs]
        actual[name] = [apply_node(node, layer, inputs) for inputs in actual_inputs]
        for source in set(node["inputs"]):
            if last_uses[source] == index:
                del expected[source], actual[source]


def _refit_convolution(layer: Any, batch_norm: Any, samples: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Fit `layer` to pairs of inputs and targets. The intercept goes to its bias or to the `batch_norm` after it."""
    kernel_size = layer.kernel.shape[-1]
    moments = []
    for inputs, targets in samples:
        errors = targets - layer(inputs)
        if layer.is_transposed:
            errors = functional.pixel_unshuffle(errors, kernel_size)
        elif kernel_size > 1:
            inputs, padding = layer.pad_input(inputs)
            inputs = functional.unfold(inputs, kernel_size, padding=padding, stride=layer.stride)[..., None]
        x, y = flatten_pixels(inputs), flatten_pixels(errors)
        moments.append((x.mean(0), y.mean(0), x.T @ x / len(x), x.T @ y / len(x)))
    input_mean, error_mean, moment, cross_moment = (
        torch.stack(values).double().mean(0) for values in zip(*moments, strict=True)
    )
    input_mean *= layer.bias is not None or batch_norm is not None
    covariance = moment - input_mean.outer(input_mean)
    penalty = RIDGE_WEIGHT * (covariance.diagonal() + 0.1 * covariance.diagonal().mean()) + EPSILON
    correction = torch.linalg.solve(covariance + penalty.diag(), cross_moment - input_mean.outer(error_mean))
    layer.kernel += (correction if layer.is_transposed else correction.T).reshape(layer.kernel.shape)
    intercept = error_mean - input_mean @ correction
    if layer.bias is not None:
        layer.bias += intercept.view(len(layer.bias), -1).mean(1)
    elif batch_norm is not None:
        batch_norm.running_mean -= intercept
