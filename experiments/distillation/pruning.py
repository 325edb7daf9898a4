"""Structured pruning: selects the channels that a network's output depends on most, and removes the others.

Channels are selected greedily, by the second-order estimate of the output's error after the removed ones are predicted
from the kept ones.
"""

import fnmatch
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from experiments.distillation.channel_selection import Sensitivity, select_channels
from experiments.distillation.student import GRAPH_KEY, Student, WeightArrays, read_nodes

type KeptChannels = dict[str, list[int]]
"""The indices of the channels to keep in each node's output, by the node's name."""

DENSE_TYPES = ("Conv2D", "Conv2DTranspose")
INPUT_CHANNEL_COUNT = 3
BACKGROUND_WEIGHT = 0.02
"""A logit's squared error has the weight p·(1 − p), plus this times √p so that confident pixels count too."""


def select_kept_channels(model: Student, channel_counts: Mapping[str, int], batches: Sequence[Tensor]) -> KeptChannels:
    """Select channels on the image `batches`. `channel_counts` has the number to keep, by a glob pattern of names."""
    with torch.no_grad():
        widths = {name: value.shape[1] for name, value in model.compute_activations(batches[0]).items()}
    groups = find_channel_groups(model.nodes)
    counts = {
        groups[name]: count for pattern, count in channel_counts.items() for name in fnmatch.filter(groups, pattern)
    }
    consumed_names = {
        name
        for node in model.nodes
        for name in node["inputs"]
        if node["type"] in (*DENSE_TYPES, "Concatenate") and groups.get(name) in counts
    }
    group_sensitivities = defaultdict(list)
    for name, sensitivity in measure_sensitivities(model, sorted(consumed_names), batches).items():
        group_sensitivities[groups[name]].append(sensitivity)
    group_masks = {group: np.ones(widths[group], bool) for group in groups.values()}
    for group, count in counts.items():
        group_masks[group] = np.isin(range(widths[group]), select_channels(group_sensitivities[group], count)[0])
    return _propagate_channel_masks(model.nodes, group_masks)


def find_kept_channels(arrays: WeightArrays) -> KeptChannels:
    """Return the channels that `scatter_weights` did not set to zero in `arrays`."""
    nodes = read_nodes(arrays)
    groups = find_channel_groups(nodes)
    group_masks = {nodes[0]["name"]: np.ones(INPUT_CHANNEL_COUNT, bool)}
    for node in nodes:
        if node["type"] in DENSE_TYPES:
            is_kept = arrays[f"{node['name']}/kernel"].any((0, 1, 2) if node["type"] == "Conv2D" else (0, 1, 3))
            group = groups[node["name"]]
            group_masks[group] = is_kept | group_masks.get(group, False)
    return _propagate_channel_masks(nodes, group_masks)


def _propagate_channel_masks(nodes: Sequence[dict[str, Any]], group_masks: Mapping[str, Any]) -> KeptChannels:
    """Return every node's kept channels, from a boolean mask for each group of `find_channel_groups`."""
    groups = find_channel_groups(nodes)
    masks: dict[str, Any] = {}
    for node in nodes:
        name, inputs = node["name"], node["inputs"]
        if name in groups:
            masks[name] = group_masks[groups[name]]
        elif node["type"] == "Concatenate":
            masks[name] = np.concatenate([masks[input_name] for input_name in inputs])
        else:
            masks[name] = masks[inputs[0]]
    return {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}


def gather_weights(arrays: WeightArrays, kept: KeptChannels) -> WeightArrays:
    """Return the network of `arrays` with only the `kept` channels."""
    return arrays | {key: arrays[key][index] for key, index in _index_weights(arrays, kept).items()}


def scatter_weights(pruned_arrays: WeightArrays, original_arrays: WeightArrays, kept: KeptChannels) -> WeightArrays:
    """Return `pruned_arrays` in the shapes of `original_arrays`, with zeros for the removed channels."""
    arrays = {}
    for key, index in _index_weights(original_arrays, kept).items():
        arrays[key] = np.zeros_like(original_arrays[key])
        arrays[key][index] = pruned_arrays[key]
    return arrays


def _index_weights(arrays: WeightArrays, kept: KeptChannels) -> dict[str, tuple[Any, ...]]:
    """Return the NumPy index of the `kept` channels in each weight of `arrays`."""
    nodes = {node["name"]: node for node in read_nodes(arrays)}
    indices: dict[str, tuple[Any, ...]] = {}
    for key in arrays.keys() - {GRAPH_KEY}:
        node = nodes[key.rpartition("/")[0]]
        input_channels, output_channels = kept[node["inputs"][0]], kept[node["name"]]
        kernel_axes = {
            "Conv2D": (input_channels, output_channels),
            "Conv2DTranspose": (output_channels, input_channels),
            "DepthwiseConv2D": (output_channels, [0]),
        }
        indices[key] = (..., *np.ix_(*kernel_axes[node["type"]])) if key.endswith("kernel") else (output_channels,)
    return indices


def find_channel_groups(nodes: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Map each node to a representative of those that must keep the same channels, such as the terms of a sum.

    A concatenation, and what inherits its channels, is omitted.
    """
    groups: dict[str, str] = {}
    for node in nodes:
        name, inputs = node["name"], node["inputs"]
        if node["type"] in DENSE_TYPES or not inputs:
            groups[name] = name
        elif node["type"] != "Concatenate" and inputs[0] in groups:
            groups[name] = groups[inputs[0]]
            if node["type"] == "Add":
                merged = groups[inputs[1]]
                groups = {other: groups[name] if group == merged else group for other, group in groups.items()}
    return groups


def measure_sensitivities(model: Student, names: Sequence[str], batches: Sequence[Tensor]) -> dict[str, Sensitivity]:
    """Return the statistics of the activations `names`. The curvature is sampled with random output errors."""
    sums: dict[str, Any] = defaultdict(lambda: [0, 0, 0])
    for images in batches:
        activations = model.compute_activations(images)
        logits = activations["logits"]
        probabilities = logits.detach().sigmoid()
        # Errors are correlated between neighboring pixels, so they are drawn at a coarse resolution.
        noise = functional.interpolate(torch.randn(*logits.shape[:2], 16, 16), logits.shape[2:], mode="bilinear")
        errors = noise * (probabilities * (1 - probabilities) + BACKGROUND_WEIGHT * probabilities.sqrt()).sqrt()
        gradients = torch.autograd.grad(logits, [activations[name] for name in names], errors)
        for name, gradient in zip(names, gradients, strict=True):
            pixels = flatten_pixels(activations[name].detach())
            gradient = flatten_pixels(gradient)
            terms = pixels.mean(0), pixels.T @ pixels / len(pixels), gradient.T @ gradient
            sums[name] = [total + term.double() / len(batches) for total, term in zip(sums[name], terms, strict=True)]
    return {
        name: Sensitivity((moment - mean.outer(mean)).numpy(), curvature.numpy())
        for name, (mean, moment, curvature) in sums.items()
    }


def flatten_pixels(activations: Tensor) -> Tensor:
    """Reshape N×C×H×W to N·H·W×C."""
    return activations.permute(0, 2, 3, 1).flatten(0, 2)
