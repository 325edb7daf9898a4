"""Blocks shared by the FPN, the decoder and the branches. All take and return (N, H, W, C) feature maps."""

from keras import KerasTensor, layers

from firenet_tf.config.models import SegmenterConfig
from firenet_tf.models.layers import SyncNorm


def apply_bn_act(x: KerasTensor, config: SegmenterConfig, name: str) -> KerasTensor:
    """Apply batch normalization, then LeakyReLU, or ReLU if `config.negative_slope` is 0."""
    x = SyncNorm(name=f"{name}_norm")(x)
    if config.negative_slope:
        return layers.LeakyReLU(config.negative_slope)(x)
    return layers.Activation("relu")(x)


def apply_conv3x3(x: KerasTensor, filters: int, config: SegmenterConfig, name: str) -> KerasTensor:
    """Apply a 3×3 convolution without bias, depthwise separable if `config.separable_convs`."""
    if not config.separable_convs:
        return layers.Conv2D(filters, 3, padding="same", use_bias=False, name=f"{name}_conv")(x)
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name=f"{name}_depthwise")(x)
    return layers.Conv2D(filters, 1, padding="same", use_bias=False, name=f"{name}_conv")(x)


def apply_residual_block(x: KerasTensor, config: SegmenterConfig, name: str) -> KerasTensor:
    """Apply a pre-activation residual block: x + conv(act(bn(x))), the paper's equation 4."""
    branch = apply_bn_act(x, config, name)
    branch = apply_conv3x3(branch, x.shape[-1], config, name)
    return x + branch


def upsample_2x(x: KerasTensor) -> KerasTensor:
    """Double the height and width. Interpolation is bilinear, since XNNPACK has no nearest-neighbor resize."""
    return layers.UpSampling2D(2, interpolation="bilinear")(x)
