"""The configs of the model architectures."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from firenet_tf.config.base import BaseConfig, DropoutRate

EncoderName = Literal["b0", "s", "b4", "resnet101"]
ENCODER_DEPTHS: dict[EncoderName, tuple[int, ...]] = {
    "b0": (1, 2, 2, 3, 5, 8),
    "s": (2, 4, 4, 6, 9, 15),
    "b4": (2, 4, 4, 6, 6, 8, 2),
    "resnet101": (3, 4, 23, 3),
}
"""The number of blocks in each stage of the published architectures."""


class EncoderConfig(BaseConfig):
    """The backbone: EfficientNetV2-B0 (`b0`) or -S (`s`), EfficientNet-B4 (`b4`) or ResNet-101."""

    name: EncoderName = "b0"
    blocks: tuple[PositiveInt, ...] | None = None
    """The number of leading blocks to keep in each stage. None keeps all of them."""
    relu_stages: int = Field(default=0, ge=0, le=6)
    """In an EfficientNet, the stem and this many stages use ReLU instead of SiLU, which is slow on large maps."""
    bn_folded_stages: int = Field(default=0, ge=0, le=7)
    """The stem and this many stages fold batch normalization into the convolutions, which trains faster on a CPU."""
    squeeze_excite: bool = False
    """Whether to keep the squeeze-and-excitation blocks. The segmentation paper removes them."""

    @property
    def depths(self) -> tuple[int, ...]:
        """The number of blocks in each stage."""
        return self.blocks or ENCODER_DEPTHS[self.name]

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        max_depths = ENCODER_DEPTHS[self.name]
        padded_depths = self.depths + max_depths[len(self.depths) :]
        valid_depths = tuple(map(min, padded_depths, max_depths, strict=False))
        if self.blocks is not None and self.blocks != valid_depths:
            raise ValueError(
                f"{self.name} has the stage depths {list(max_depths)}; set model.encoder.blocks to null to keep every "
                f"block, or to the nearest valid choice, [{','.join(map(str, valid_depths))}]"
            )
        return self


class InstanceHeadConfig(BaseConfig):
    """The Mask R-CNN head."""

    width: PositiveInt = 32
    """Filters of every convolution. The dense layers have four times as many units."""
    anchor_size: PositiveFloat = 32
    """The smallest anchor, in pixels at an input of 512. It scales with the input, and doubles at each FPN level."""
    proposal_count: int = Field(default=32, ge=16, le=128)
    """The number of proposals that the RPN passes to the box head."""


class SegmenterConfig(BaseConfig):
    """The segmenter. The defaults have every component of the paper's network, with fewer channels."""

    encoder: EncoderConfig = EncoderConfig()
    downsample_input: bool = True
    """Whether the semantic branch runs at half resolution, which leaves fine boundaries to the detail branch."""
    fpn_channels: PositiveInt = 32
    decoder_channels: PositiveInt = 32
    detail_channels: PositiveInt = 16
    separable_convs: bool = True
    """Whether the 3×3 convolutions of the FPN and the decoder are depthwise separable."""
    bidirectional_fpn: bool = True
    attention_gates: bool = True
    nested_decoder: bool = True
    detail_branch: bool = True
    dropout: tuple[DropoutRate, DropoutRate] = (0.25, 0.1)
    """Dropout rates of the decoder's coarsest and second coarsest levels."""
    negative_slope: float = Field(default=0.0, ge=0, lt=1)
    """The slope of the leaky ReLU activations for negative inputs."""
    instances: InstanceHeadConfig | None = None
    """If set, a Mask R-CNN head on the FPN replaces the decoder and the detail branch."""

    @property
    def stride(self) -> int:
        """The stride of the coarsest feature map, in input pixels."""
        return 64 if self.downsample_input else 32


class ClassifierConfig(BaseConfig):
    """The classifier's encoder and LSTM feature extractor. `lstm_units` and `dropout` default to the paper's."""

    encoder: EncoderConfig = EncoderConfig()
    lstm_layers: int = Field(default=2, ge=1, le=8)
    lstm_units: PositiveInt = 50
    dropout: DropoutRate = 0.2


class VaeGanConfig(BaseConfig):
    """The VAE-GAN hyperparameters, which the waterwheel search tunes. `.keras` files store these keys."""

    latent: PositiveInt = 8
    """The dimension of the latent space."""
    width: PositiveInt = 64
    """Units of each hidden layer."""
    noise: NonNegativeFloat = 0.1
    """Standard deviation of the Gaussian noise added to feature vectors in training."""
    kl_weight: NonNegativeFloat = 0.02
    adversarial_weight: NonNegativeFloat = 0.3
    class_weight: NonNegativeFloat = 1.0
    """Weight of the classification loss."""
    rate: PositiveFloat = 2e-3
    """The initial learning rate."""
