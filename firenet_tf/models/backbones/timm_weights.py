"""Loads timm's ImageNet checkpoints into equivalent Keras backbones."""

from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from firenet_tf.config.models import ENCODER_DEPTHS, EncoderConfig, EncoderName
from firenet_tf.errors import InputError
from firenet_tf.models.backbones import apply_encoder
from firenet_tf.utils.typing import FloatArray

type StateDict = Mapping[str, FloatArray]


class TimmPreset(NamedTuple):
    """A Hugging Face Hub repository, and its model's input normalization (of RGB in [0, 1]) and batch norm epsilon."""

    repository: str
    revision: str = "main"
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    bn_epsilon: float = 1e-3


TIMM_PRESETS: dict[EncoderName, TimmPreset] = {
    "b0": TimmPreset("timm/tf_efficientnetv2_b0.in1k", "30b1df5883752d711e047538d9b01db797782818"),
    "s": TimmPreset(
        "timm/tf_efficientnetv2_s.in21k_ft_in1k",
        "ea9abc143ea2b9d8e1ec1de277bce02149b9cf0e",
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
    "b4": TimmPreset("timm/tf_efficientnet_b4.ns_jft_in1k"),
    "resnet101": TimmPreset("timm/resnet101.a1_in1k", bn_epsilon=1e-5),
}


def download_state_dict(name: EncoderName) -> dict[str, FloatArray]:
    """Return timm's state dict for the backbone `name`, from the Hugging Face Hub or its local cache."""
    repository, revision, *_ = TIMM_PRESETS[name]
    try:
        return load_file(hf_hub_download(repository, "model.safetensors", revision=revision))
    except OSError as error:
        raise InputError(
            f"cannot download {repository} ({error}); connect to the internet, or pass --set start_from=scratch"
        ) from error


def build_pretrained_encoder(
    name: EncoderName, state_dict: StateDict, depths: tuple[int, ...] | None = None
) -> keras.Model:
    """Build timm's unmodified backbone, with batch normalization and input normalization folded into its convolutions.

    Args:
        name: The architecture.
        state_dict: timm's tensors by name, with kernels in (output, input, height, width) layout.
        depths: The number of blocks in each stage, or None for the architecture's own.

    Returns:
        A model from RGB images (N, H, W, 3) in [0, 255] to feature maps at strides 4, 8, 16 and 32.
    """
    config = EncoderConfig(name=name, blocks=depths, bn_folded_stages=len(ENCODER_DEPTHS[name]), squeeze_excite=True)
    images = keras.Input((None, None, 3))
    model = keras.Model(images, apply_encoder(images, config))
    for layer in model.layers:
        if layer.weights:
            kernel, bias = _load_conv_weights(name, layer.name, state_dict)
            # The reshape swaps the last two axes of a depthwise kernel, one of which has length 1.
            layer.set_weights([kernel.transpose(2, 3, 1, 0).reshape(layer.kernel.shape), bias])
    return model


def _load_conv_weights(name: EncoderName, layer_name: str, state_dict: StateDict) -> tuple[FloatArray, FloatArray]:
    """Return the folded kernel, in timm's layout, and the bias of the convolution `layer_name`."""
    if ".se." in layer_name:
        return state_dict[f"{layer_name}.weight"], state_dict[f"{layer_name}.bias"]

    preset = TIMM_PRESETS[name]
    if name == "resnet101":
        conv_key, bn_key = _get_resnet_keys(layer_name)
    else:
        conv_key, bn_key = _get_efficientnet_keys(layer_name, state_dict)
    scale = state_dict[f"{bn_key}.weight"] / np.sqrt(state_dict[f"{bn_key}.running_var"] + preset.bn_epsilon)
    kernel = state_dict[f"{conv_key}.weight"] * scale[:, None, None, None]
    bias = state_dict[f"{bn_key}.bias"] - state_dict[f"{bn_key}.running_mean"] * scale
    if layer_name == "conv_stem":
        kernel = kernel / (255 * np.reshape(preset.std, (3, 1, 1)))
        bias = bias - (kernel * 255 * np.reshape(preset.mean, (3, 1, 1))).sum(axis=(1, 2, 3))
    return kernel, bias


def _get_efficientnet_keys(layer_name: str, state_dict: StateDict) -> tuple[str, str]:
    """Return timm's key prefixes for the convolution `layer_name` and for its batch normalization."""
    if layer_name == "conv_stem":
        return layer_name, "bn1"
    block_name, _, conv_name = layer_name.rpartition(".")
    # timm numbers a block's batch normalizations from 1, in the order of its convolutions.
    bn_count = 3 if f"{block_name}.bn3.weight" in state_dict else 2
    bn_number = {"conv_dw": bn_count - 1, "conv_pwl": bn_count}.get(conv_name, 1)
    # In a block without expansion, timm names the projection "conv_pw".
    conv_key = layer_name if f"{layer_name}.weight" in state_dict else f"{block_name}.conv_pw"
    return conv_key, f"{block_name}.bn{bn_number}"


def _get_resnet_keys(layer_name: str) -> tuple[str, str]:
    """Return timm's key prefixes for the convolution `layer_name` and for its batch normalization."""
    if layer_name == "conv_stem":
        return "conv1", "bn1"
    _, stage_index, block_index, conv_name = layer_name.split(".")
    block_key = f"layer{int(stage_index) + 1}.{block_index}"
    if conv_name == "downsample":
        return f"{block_key}.downsample.0", f"{block_key}.downsample.1"
    return f"{block_key}.{conv_name}", f"{block_key}.bn{conv_name[-1]}"
