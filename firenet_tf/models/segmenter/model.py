"""Builds the semantic segmenter and the instance segmenter."""

import keras
from keras import KerasTensor, layers

from firenet_tf.classes import LABELS
from firenet_tf.config.models import SegmenterConfig
from firenet_tf.models.backbones import apply_custom_backbone, apply_encoder
from firenet_tf.models.layers import CropToQuarter, Halve, PadTo
from firenet_tf.models.mask_rcnn.head import InstanceHead
from firenet_tf.models.segmenter.blocks import apply_bn_act, apply_conv3x3, upsample_2x
from firenet_tf.models.segmenter.decoder import apply_decoder
from firenet_tf.models.segmenter.fpn import apply_fpn

PRIOR_LOGIT = -3.0
"""The initial output bias. Most pixels are background, so it avoids large early gradients in the backbone."""
REFERENCE_INPUT_PX = 512
"""The input size at which `InstanceHeadConfig.anchor_size` is specified."""


def build_segmenter(
    config: SegmenterConfig, input_px: int = REFERENCE_INPUT_PX, backbone: keras.Model | None = None
) -> keras.Model:
    """Build an untrained segmenter for RGB images (N, H, W, 3) in [0, 255], of any size.

    Args:
        config: The architecture.
        input_px: The input size that the instance head's anchors are scaled to. Unused without `config.instances`.
        backbone: A model to use instead of `config.encoder`. See `apply_custom_backbone`.

    Returns:
        A model that outputs fire and smoke probabilities (N, ⌈H/4⌉, ⌈W/4⌉, 2); its layer "logits" precedes the sigmoid.
        With `config.instances`, the output is that of `InstanceHead`.
    """
    images = keras.Input((None, None, 3), name="rgb")
    padded_images = PadTo(config.stride)(images)
    if head_config := config.instances:
        instance_head = InstanceHead(
            width=head_config.width,
            anchor_px=head_config.anchor_size * input_px / REFERENCE_INPUT_PX,
            proposals=head_config.proposal_count,
            stride=config.stride // 8,  # The finest of four levels.
            name="instances",
        )
        levels = compute_pyramid_levels(padded_images, config, backbone)
        return keras.Model(images, instance_head(levels, images), name="instance_segmenter")

    x = apply_semantic_branch(padded_images, config, backbone)
    if config.detail_branch:
        x = x + apply_detail_branch(padded_images, config)
    x = CropToQuarter()(x, images)
    x = apply_bn_act(x, config, "fused")
    logits = layers.Conv2D(len(LABELS), 1, bias_initializer=keras.initializers.Constant(PRIOR_LOGIT), name="logits")(x)
    probabilities = layers.Activation("sigmoid", name="probabilities")(logits)
    return keras.Model(images, probabilities, name="segmenter")


def compute_pyramid_levels(
    images: KerasTensor, config: SegmenterConfig, backbone: keras.Model | None = None
) -> list[KerasTensor]:
    """Apply the backbone, global context and FPN to `images` (N, H, W, 3). Return four levels, finest first."""
    if config.downsample_input:
        images = Halve(name="halve")(images)
    feature_maps = (
        apply_encoder(images, config.encoder) if backbone is None else apply_custom_backbone(images, backbone)
    )
    *finer_maps, coarsest_map = feature_maps
    context = layers.GlobalAveragePooling2D(keepdims=True)(coarsest_map)
    context = layers.Conv2D(coarsest_map.shape[-1], 1, name="context")(context)
    return apply_fpn([*finer_maps, coarsest_map + context], config)


def apply_semantic_branch(images: KerasTensor, config: SegmenterConfig, backbone: keras.Model | None) -> KerasTensor:
    """Return the decoded FPN features (N, H/4, W/4, `config.detail_channels`) of `images` (N, H, W, 3)."""
    x = apply_decoder(compute_pyramid_levels(images, config, backbone), config)
    x = apply_bn_act(x, config, "semantic")
    x = layers.Conv2D(config.detail_channels, 1, name="semantic")(x)
    return upsample_2x(x) if config.downsample_input else x


def apply_detail_branch(images: KerasTensor, config: SegmenterConfig) -> KerasTensor:
    """Return shallow features (N, H/4, W/4, `config.detail_channels`) of the full-resolution `images` (N, H, W, 3)."""
    x = layers.Conv2D(config.detail_channels, 4, strides=4, use_bias=False, name="detail_patches")(images)
    x = apply_bn_act(x, config, "detail")
    return apply_conv3x3(x, config.detail_channels, config, "detail")
