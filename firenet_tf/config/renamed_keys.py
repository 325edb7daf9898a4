"""The config keys that format version 2 renamed."""

from collections.abc import Mapping
from typing import Any

RENAMED_KEYS = {
    "augment.colour": "augment.color_jitter",
    "augment.flip": "augment.horizontal_flip",
    "augment.paste": "augment.copy_paste",
    "augment.scales": "augment.scale_range",
    "augment.stretch": "augment.max_log_aspect_ratio",
    "loss.cross_entropy": "loss.cross_entropy_weight",
    "loss.fire_dice": "loss.fire_dice_weight",
    "loss.per_picture": "loss.per_image_dice_fraction",
    "loss.presence": "loss.image_level_weight",
    "loss.smoke_dice": "loss.smoke_dice_weight",
    "loss.smoothing": "loss.label_smoothing",
    "model.decoder_width": "model.decoder_channels",
    "model.depthwise": "model.separable_convs",
    "model.detail_width": "model.detail_channels",
    "model.encoder.folded_stages": "model.encoder.bn_folded_stages",
    "model.halve_input": "model.downsample_input",
    "model.instances.anchor_px": "model.instances.anchor_size",
    "model.instances.proposals": "model.instances.proposal_count",
    "model.leaky_slope": "model.negative_slope",
    "model.pyramid_width": "model.fpn_channels",
    "model.two_way_pyramid": "model.bidirectional_fpn",
    "protocol": "subset",
    "protocol.group": "subset.group",
    "protocol.labelled": "subset.labeled_count",
    "protocol.test": "subset.test_count",
    "protocol.unlabelled": "subset.unlabeled_count",
    "schedule.frozen_norms_from": "schedule.freeze_bn_start",
    "schedule.frozen_norms_rate": "schedule.frozen_bn_learning_rate",
    "schedule.warmup_from": "schedule.warmup_start_factor",
    "val_pictures": "max_validation_images",
    "vectors": "max_feature_vectors",
}
"""The current dotted key for each version 1 key. No old key is also a current one, so renaming is idempotent."""


def rename_keys(
    config: Mapping[str, Any], new_keys: Mapping[str, str] = RENAMED_KEYS, prefix: str = ""
) -> dict[str, Any]:
    """Return a copy of `config` with its keys renamed, in the same order.

    Args:
        config: Settings, with nested dictionaries, dotted keys or both.
        new_keys: The new dotted key for each old one. Both must have the same depth.
        prefix: The old dotted key of `config` and a final dot, if `config` is nested.
    """
    renamed = {}
    for key, value in config.items():
        dotted_key = prefix + key
        if isinstance(value, dict):
            # The keys of a search space are relative to the root of the config.
            value = rename_keys(value, new_keys, "" if dotted_key == "search" else f"{dotted_key}.")
        new_parts = new_keys.get(dotted_key, dotted_key).split(".")
        renamed[".".join(new_parts[prefix.count(".") :])] = value
    return renamed
