"""Backbones (encoders): EfficientNet, ResNet, and users' own."""

from keras import KerasTensor

from firenet_tf.config.models import EncoderConfig
from firenet_tf.models.backbones.custom import apply_custom_backbone
from firenet_tf.models.backbones.efficientnet import apply_efficientnet
from firenet_tf.models.backbones.resnet import apply_resnet

__all__ = ["apply_custom_backbone", "apply_encoder"]


def apply_encoder(images: KerasTensor, config: EncoderConfig) -> list[KerasTensor]:
    """Apply the backbone `config.name` to `images` (N, H, W, 3). Return its feature maps at strides 4, 8, 16 and 32.

    `images` are RGB in [0, 255]: input normalization is folded into the stem's weights.
    """
    if config.name == "resnet101":
        return apply_resnet(images, config)
    return apply_efficientnet(images, config)
