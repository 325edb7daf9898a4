"""ResNet with bottleneck blocks (He et al., 2016)."""

from keras import KerasTensor, layers

from firenet_tf.config.models import EncoderConfig
from firenet_tf.models.backbones.blocks import apply_conv_bn_act

STEM_FILTERS = 64
EXPANSION = 4
"""The ratio of a block's output channels to its bottleneck channels."""


def apply_resnet(images: KerasTensor, config: EncoderConfig) -> list[KerasTensor]:
    """Return the feature maps of `images` (N, H, W, 3) at strides 4, 8, 16 and 32."""
    x = apply_conv_bn_act(images, config, "conv_stem", STEM_FILTERS, kernel_size=7, strides=2)
    x = layers.ZeroPadding2D(1)(x)
    x = layers.MaxPooling2D(3, strides=2)(x)
    stage_outputs = []
    for stage_index, depth in enumerate(config.depths):
        for block_index in range(depth):
            x = _apply_bottleneck_block(
                x,
                config,
                filters=STEM_FILTERS * 2**stage_index,
                strides=2 if stage_index > 0 and block_index == 0 else 1,
                conv_shortcut=block_index == 0,
                name=f"blocks.{stage_index}.{block_index}",
            )
        stage_outputs.append(x)
    return stage_outputs


def _apply_bottleneck_block(
    x: KerasTensor, config: EncoderConfig, filters: int, strides: int, conv_shortcut: bool, name: str
) -> KerasTensor:
    """Apply a residual block with `EXPANSION * filters` output channels. `conv_shortcut` projects `x` to that shape."""
    output_filters = EXPANSION * filters
    branch = apply_conv_bn_act(x, config, f"{name}.conv1", filters)
    branch = apply_conv_bn_act(branch, config, f"{name}.conv2", filters, kernel_size=3, strides=strides)
    branch = apply_conv_bn_act(branch, config, f"{name}.conv3", output_filters, use_activation=False)
    if conv_shortcut:
        x = apply_conv_bn_act(x, config, f"{name}.downsample", output_filters, strides=strides, use_activation=False)
    return layers.Activation("relu", name=f"{name}.out")(x + branch)
