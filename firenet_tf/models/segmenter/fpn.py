"""The two-way feature pyramid network (FPN)."""

from keras import KerasTensor, layers

from firenet_tf.config.models import SegmenterConfig
from firenet_tf.models.segmenter.blocks import apply_bn_act, apply_conv3x3, upsample_2x


def apply_fpn(feature_maps: list[KerasTensor], config: SegmenterConfig) -> list[KerasTensor]:
    """Fuse the backbone's `feature_maps` (finest first) into levels of the same sizes with `config.fpn_channels`.

    With `config.bidirectional_fpn`, a bottom-up path runs parallel to the top-down path, and the two are concatenated.
    """
    filters = config.fpn_channels
    levels = _apply_top_down_path(feature_maps, filters)
    if config.bidirectional_fpn:
        bottom_up_levels = _apply_bottom_up_path(feature_maps, filters)
        levels = [layers.Concatenate()(list(pair)) for pair in zip(levels, bottom_up_levels, strict=True)]
    outputs = []
    for index, level in enumerate(levels):
        x = apply_conv3x3(level, filters, config, f"pyramid{index}")
        outputs.append(apply_bn_act(x, config, f"pyramid{index}"))
    return outputs


def _apply_top_down_path(feature_maps: list[KerasTensor], filters: int) -> list[KerasTensor]:
    levels = _apply_lateral_convs(feature_maps, filters, "pyramid_down")
    for index in reversed(range(len(levels) - 1)):
        levels[index] = levels[index] + upsample_2x(levels[index + 1])
    return levels


def _apply_bottom_up_path(feature_maps: list[KerasTensor], filters: int) -> list[KerasTensor]:
    levels = _apply_lateral_convs(feature_maps, filters, "pyramid_up")
    for index in range(1, len(levels)):
        levels[index] = levels[index] + layers.MaxPooling2D(2)(levels[index - 1])
    return levels


def _apply_lateral_convs(feature_maps: list[KerasTensor], filters: int, name: str) -> list[KerasTensor]:
    return [layers.Conv2D(filters, 1, name=f"{name}{index}")(x) for index, x in enumerate(feature_maps)]
