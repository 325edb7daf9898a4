"""The nested (UNet++-style) decoder with attention gates."""

from keras import KerasTensor, layers, ops

from firenet_tf.config.models import SegmenterConfig
from firenet_tf.models.segmenter.blocks import apply_residual_block


def apply_decoder(levels: list[KerasTensor], config: SegmenterConfig) -> KerasTensor:
    """Decode FPN `levels` (finest first) to `config.decoder_channels` channels at the finest level's resolution.

    Node (level, column) merges the previous column's nodes at that level and at the next coarser one. With
    `config.nested_decoder`, the full triangle of nodes is built; otherwise only its diagonal, as in U-Net.
    """
    nodes = list(levels)
    coarsest_level = len(levels) - 1
    dropout_rates = dict(zip((coarsest_level - 1, coarsest_level - 2), config.dropout, strict=True))
    for column in range(1, len(levels)):
        diagonal_level = coarsest_level - column
        first_level = 0 if config.nested_decoder else diagonal_level
        for level in range(first_level, diagonal_level + 1):
            node = _apply_decoder_block(nodes[level], nodes[level + 1], config, f"decoder{level}{column}")
            if dropout_rate := dropout_rates.get(level):
                node = layers.SpatialDropout2D(dropout_rate)(node)
            nodes[level] = node
    return nodes[0]


def apply_attention_gate(skip: KerasTensor, gate: KerasTensor, name: str) -> KerasTensor:
    """Scale each pixel of `skip` (N, H, W, C) by additive attention on `skip` and `gate` (N, H, W, D).

    The coefficient is σ(ψ·relu(W·[skip, gate] + b)): one convolution of the concatenation replaces two summed ones.
    """
    hidden_filters = max(skip.shape[-1] // 2, 1)
    hidden = layers.Conv2D(hidden_filters, 1, name=f"{name}_joint")(layers.Concatenate()([skip, gate]))
    attention = layers.Conv2D(1, 1, activation="sigmoid", name=f"{name}_psi")(ops.relu(hidden))
    return skip * attention


def _apply_decoder_block(skip: KerasTensor, coarse: KerasTensor, config: SegmenterConfig, name: str) -> KerasTensor:
    """Upsample `coarse` (N, H/2, W/2, D), merge it with `skip` (N, H, W, C), and apply a residual block."""
    upsampled = layers.Conv2DTranspose(config.decoder_channels, 2, strides=2, name=f"{name}_up")(coarse)
    if config.attention_gates:
        skip = apply_attention_gate(skip, upsampled, f"{name}_gate")
    x = layers.Concatenate()([skip, upsampled])
    x = layers.Conv2D(config.decoder_channels, 1, name=f"{name}_merge")(x)
    return apply_residual_block(x, config, name)
