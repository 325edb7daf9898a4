"""EfficientNetV2-B0 and -S (Tan and Le, 2021), and EfficientNet-B4 (Tan and Le, 2019)."""

from typing import NamedTuple

from keras import KerasTensor, layers

from firenet_tf.config.models import EncoderConfig
from firenet_tf.models.backbones.blocks import apply_conv_bn_act


class StageConfig(NamedTuple):
    """The blocks of one stage. `strides` applies to the first block only; `fused` selects Fused-MBConv."""

    filters: int
    expand_ratio: int
    strides: int
    fused: bool = False
    kernel_size: int = 3


STEM_FILTERS = {"b0": 32, "s": 24, "b4": 48}
STAGES = {
    "b0": (
        StageConfig(filters=16, expand_ratio=1, strides=1, fused=True),
        StageConfig(filters=32, expand_ratio=4, strides=2, fused=True),
        StageConfig(filters=48, expand_ratio=4, strides=2, fused=True),
        StageConfig(filters=96, expand_ratio=4, strides=2),
        StageConfig(filters=112, expand_ratio=6, strides=1),
        StageConfig(filters=192, expand_ratio=6, strides=2),
    ),
    "s": (
        StageConfig(filters=24, expand_ratio=1, strides=1, fused=True),
        StageConfig(filters=48, expand_ratio=4, strides=2, fused=True),
        StageConfig(filters=64, expand_ratio=4, strides=2, fused=True),
        StageConfig(filters=128, expand_ratio=4, strides=2),
        StageConfig(filters=160, expand_ratio=6, strides=1),
        StageConfig(filters=256, expand_ratio=6, strides=2),
    ),
    "b4": (
        StageConfig(filters=24, expand_ratio=1, strides=1),
        StageConfig(filters=32, expand_ratio=6, strides=2),
        StageConfig(filters=56, expand_ratio=6, strides=2, kernel_size=5),
        StageConfig(filters=112, expand_ratio=6, strides=2),
        StageConfig(filters=160, expand_ratio=6, strides=1, kernel_size=5),
        StageConfig(filters=272, expand_ratio=6, strides=2, kernel_size=5),
        StageConfig(filters=448, expand_ratio=6, strides=1),
    ),
}
OUTPUT_STAGES = (1, 2, 4, -1)
"""The indices of the last stages at strides 4, 8, 16 and 32."""
SQUEEZE_EXCITE_REDUCTION = 4
"""The ratio of a block's input channels to the channels of its squeeze-and-excitation bottleneck."""


def apply_efficientnet(images: KerasTensor, config: EncoderConfig) -> list[KerasTensor]:
    """Return the feature maps of `images` (N, H, W, 3) at strides 4, 8, 16 and 32."""
    x = apply_conv_bn_act(images, config, "conv_stem", STEM_FILTERS[config.name], kernel_size=3, strides=2)
    stage_outputs = []
    for stage_index, (stage, depth) in enumerate(zip(STAGES[config.name], config.depths, strict=True)):
        for block_index in range(depth):
            strides = stage.strides if block_index == 0 else 1
            x = _apply_block(x, config, stage, strides, name=f"blocks.{stage_index}.{block_index}")
        stage_outputs.append(x)
    return [stage_outputs[stage_index] for stage_index in OUTPUT_STAGES]


def _apply_block(x: KerasTensor, config: EncoderConfig, stage: StageConfig, strides: int, name: str) -> KerasTensor:
    """Apply one block of `stage`, with a residual connection if it preserves the shape of `x`."""
    apply_branch = _apply_fused_mbconv if stage.fused else _apply_mbconv
    branch = apply_branch(x, config, stage, strides, name)
    if strides == 1 and x.shape[-1] == stage.filters:
        return layers.Add(name=f"{name}.out")([x, branch])
    # `transfer_weights` finds the output of each block by this layer name.
    return layers.Identity(name=f"{name}.out")(branch)


def _apply_mbconv(x: KerasTensor, config: EncoderConfig, stage: StageConfig, strides: int, name: str) -> KerasTensor:
    """Apply 1×1 expansion, depthwise convolution, optional squeeze-and-excitation and linear 1×1 projection."""
    input_channels = x.shape[-1]
    if stage.expand_ratio > 1:
        x = apply_conv_bn_act(x, config, f"{name}.conv_pw", input_channels * stage.expand_ratio)
    x = apply_conv_bn_act(x, config, f"{name}.conv_dw", filters=None, kernel_size=stage.kernel_size, strides=strides)
    if config.squeeze_excite:
        x = _apply_squeeze_excite(x, input_channels // SQUEEZE_EXCITE_REDUCTION, f"{name}.se")
    return apply_conv_bn_act(x, config, f"{name}.conv_pwl", stage.filters, use_activation=False)


def _apply_fused_mbconv(
    x: KerasTensor, config: EncoderConfig, stage: StageConfig, strides: int, name: str
) -> KerasTensor:
    """Apply a dense expansion convolution and linear 1×1 projection, or a single convolution without expansion."""
    if stage.expand_ratio == 1:
        return apply_conv_bn_act(x, config, f"{name}.conv", stage.filters, stage.kernel_size, strides)
    x = apply_conv_bn_act(x, config, f"{name}.conv_exp", x.shape[-1] * stage.expand_ratio, stage.kernel_size, strides)
    return apply_conv_bn_act(x, config, f"{name}.conv_pwl", stage.filters, use_activation=False)


def _apply_squeeze_excite(x: KerasTensor, bottleneck_filters: int, name: str) -> KerasTensor:
    """Scale each channel of `x` (N, H, W, C) by a gate computed from its global average."""
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = layers.Conv2D(bottleneck_filters, 1, activation="silu", name=f"{name}.conv_reduce")(gate)
    gate = layers.Conv2D(x.shape[-1], 1, activation="sigmoid", name=f"{name}.conv_expand")(gate)
    return x * gate
