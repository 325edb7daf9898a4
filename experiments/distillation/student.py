"""Runs the graph of a Keras segmenter in PyTorch, with weights that convert back exactly."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

WeightArrays = dict[str, Any]
"""The content of an `.npz` file from `keras_weights.dump_model`."""

GRAPH_KEY = "graph"
KERNEL_PERMUTATIONS = {"Conv2D": (3, 2, 0, 1), "Conv2DTranspose": (3, 2, 0, 1), "DepthwiseConv2D": (2, 3, 0, 1)}
"""The axis permutation from Keras's kernel layout to PyTorch's."""
BATCH_NORM_NAMES = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}
BATCH_NORM_MOMENTUM = 0.02
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "relu": torch.relu,
    "Relu": torch.relu,
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "Add": torch.add,
    "Multiply": torch.mul,
    "Concatenate": lambda *inputs: torch.cat(inputs, 1),
    "Halve": lambda x: functional.avg_pool2d(x, 2),
    "MaxPooling2D": lambda x: functional.max_pool2d(x, 2),
    "GlobalAveragePooling2D": lambda x: x.mean((2, 3), keepdim=True),
    "UpSampling2D": lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear").to(x.dtype),
    # Padding and cropping do nothing when the input size is a multiple of the network's stride.
    **dict.fromkeys(
        ("linear", "InputLayer", "Activation", "Identity", "SpatialDropout2D", "PadTo", "CropToQuarter"),
        lambda x, *_: x,
    ),
}


class Convolution(nn.Module):
    """A Keras convolution layer, with TensorFlow's padding."""

    def __init__(self, node: dict[str, Any], kernel: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.permutation = KERNEL_PERMUTATIONS[node["type"]]
        self.kernel = nn.Parameter(kernel.permute(self.permutation).contiguous())
        self.bias = None if bias is None else nn.Parameter(bias)
        self.stride = node["strides"][0]
        self.is_transposed = node["type"] == "Conv2DTranspose"
        self.groups = len(self.kernel) if node["type"] == "DepthwiseConv2D" else 1
        self.padding = len(kernel) // 2 if node["padding"] == "same" else 0
        self.batch_norm: nn.BatchNorm2d | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.is_transposed:
            return functional.conv_transpose2d(x, self.kernel, self.bias, self.stride)
        x, padding = self.pad_input(x)
        x = functional.conv2d(x, self.kernel, self.bias, self.stride, padding, groups=self.groups)
        return x if self.batch_norm is None else self.batch_norm(x)

    def pad_input(self, x: Tensor) -> tuple[Tensor, int]:
        """Return `x` with any asymmetric padding applied, and the symmetric padding that is left to the convolution."""
        if self.padding and self.stride > 1:
            return functional.pad(x, (self.padding - 1, self.padding) * 2), 0
        return x, self.padding

    @torch.no_grad()
    def unfold_batch_norm(self, outputs: Tensor) -> None:
        """Replace the bias with a batch norm that gives the same `outputs`, and scale each filter to unit length."""
        variance, mean = torch.var_mean(outputs, (0, 2, 3))
        length = self.kernel.flatten(1).norm(dim=1).clamp_min(1e-8)
        norm = nn.BatchNorm2d(len(mean), momentum=BATCH_NORM_MOMENTUM, device=mean.device).train(self.training)
        norm.running_mean.copy_((mean - self.bias) / length)
        norm.running_var.copy_(variance / length**2)
        norm.weight.copy_(length * (norm.running_var + norm.eps).sqrt())
        norm.bias.copy_(mean)
        self.kernel /= length.view(-1, 1, 1, 1)
        self.bias = None
        self.batch_norm = norm

    def get_keras_weights(self) -> dict[str, Tensor]:
        kernel, bias = self.kernel, self.bias
        if norm := self.batch_norm:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            kernel = kernel * scale.view(-1, 1, 1, 1)
            bias = norm.bias - scale * norm.running_mean
        weights = {"kernel": kernel.permute(np.argsort(self.permutation).tolist())}
        return weights if bias is None else weights | {"bias": bias}


def read_nodes(arrays: WeightArrays) -> list[dict[str, Any]]:
    """Return the graph's nodes in execution order, up to the logits."""
    return [node for node in json.loads(str(arrays[GRAPH_KEY])) if node["name"] != "probabilities"]


def apply_node(node: dict[str, Any], layer: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    operation = OPERATIONS[node["type"]] if isinstance(layer, nn.Identity) else layer
    return OPERATIONS[node.get("activation", "linear")](operation(*inputs))


class Student(nn.Module):
    """Maps N×3×H×W RGB in 0..255 to N×2×H/4×W/4 logits. H and W must be multiples of the network's stride."""

    def __init__(self, arrays: WeightArrays) -> None:
        super().__init__()
        self.nodes = read_nodes(arrays)
        weights = {name: torch.tensor(array) for name, array in arrays.items() if name != GRAPH_KEY}
        self.layers = nn.ModuleList()
        for node in self.nodes:
            prefix = f"{node['name']}/"
            layer: nn.Module = nn.Identity()
            if node["type"] in KERNEL_PERMUTATIONS:
                layer = Convolution(node, weights[f"{prefix}kernel"], weights.get(f"{prefix}bias"))
            elif node["type"] == "SyncNorm":
                layer = nn.BatchNorm2d(len(weights[f"{prefix}gamma"]), node["epsilon"], BATCH_NORM_MOMENTUM)
                layer.load_state_dict({name: weights[prefix + key] for key, name in BATCH_NORM_NAMES.items()})
            self.layers.append(layer)

    def forward(self, images: Tensor) -> Tensor:
        return self.compute_activations(images)["logits"]

    def compute_activations(self, images: Tensor) -> dict[str, Tensor]:
        """Return the output of every node, by name."""
        outputs: dict[str, Tensor] = {}
        for node, layer in zip(self.nodes, self.layers, strict=True):
            outputs[node["name"]] = apply_node(node, layer, [outputs[name] for name in node["inputs"]] or [images])
        return outputs

    @torch.no_grad()
    def unfold_batch_norms(self, images: Tensor) -> None:
        """Give batch norms back to the encoder's folded convolutions, so that one learning rate suits all layers."""
        hooks = [
            layer.register_forward_hook(lambda layer, _, outputs: layer.unfold_batch_norm(outputs))
            for node, layer in zip(self.nodes, self.layers, strict=True)
            if node["name"].startswith(("conv_stem", "blocks"))
            and isinstance(layer, Convolution)
            and layer.bias is not None
        ]
        self.eval()(images)
        for hook in hooks:
            hook.remove()

    def get_keras_weights(self) -> WeightArrays:
        arrays: WeightArrays = {}
        for node, layer in zip(self.nodes, self.layers, strict=True):
            weights = layer.get_keras_weights() if isinstance(layer, Convolution) else {}
            if isinstance(layer, nn.BatchNorm2d):
                weights = {key: getattr(layer, name) for key, name in BATCH_NORM_NAMES.items()}
            arrays |= {f"{node['name']}/{key}": value.detach().cpu().numpy() for key, value in weights.items()}
        return arrays

    def save_keras_weights(self, path: Path) -> None:
        np.savez(path, **self.get_keras_weights())
