"""The convolution block that all backbones share. Layer names follow timm's, whose pretrained weights they load."""

from keras import KerasTensor, layers

from firenet_tf.config.models import EncoderConfig
from firenet_tf.models.layers import SyncNorm


def get_stage_index(layer_name: str) -> int | None:
    """Return the zero-based backbone stage of `layer_name`, or None outside the backbone. The stem is in stage 0."""
    if layer_name.startswith("conv_stem"):
        return 0
    if layer_name.startswith("blocks."):
        return int(layer_name.split(".")[1])
    return None


def apply_conv_bn_act(
    x: KerasTensor,
    config: EncoderConfig,
    name: str,
    filters: int | None,
    kernel_size: int = 1,
    strides: int = 1,
    use_activation: bool = True,
) -> KerasTensor:
    """Apply convolution, batch normalization and activation to `x` (N, H, W, C).

    Args:
        x: The input feature map.
        config: Selects the activation, and whether a bias replaces batch normalization, for the stage in `name`.
        name: The convolution's layer name, and the prefix of the other layers' names.
        filters: The number of output channels, or None for a depthwise convolution.
        kernel_size: The kernel's height and width.
        strides: The convolution's stride.
        use_activation: False for a linear output.
    """
    stage_index = get_stage_index(name)
    is_bn_folded = stage_index in range(config.bn_folded_stages)
    is_resnet = config.name == "resnet101"

    padding = "same"
    if is_resnet and strides > 1 and kernel_size > 1:
        # The checkpoint was trained with PyTorch's symmetric padding; "same" pads asymmetrically at stride 2.
        x = layers.ZeroPadding2D(kernel_size // 2)(x)
        padding = "valid"
    if filters is None:
        x = layers.DepthwiseConv2D(kernel_size, strides, padding, use_bias=is_bn_folded, name=name)(x)
    else:
        x = layers.Conv2D(filters, kernel_size, strides, padding, use_bias=is_bn_folded, name=name)(x)
    if not is_bn_folded:
        x = SyncNorm(name=f"{name}.norm")(x)
    if not use_activation:
        return x
    activation = "relu" if is_resnet or stage_index in range(config.relu_stages) else "silu"
    return layers.Activation(activation, name=f"{name}.activation")(x)
