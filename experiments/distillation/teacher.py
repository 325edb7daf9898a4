"""The teacher: a DINOv2 backbone, fine-tuned whole, with a convolutional decoder that has skip connections."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

BACKBONE = "facebook/dinov2-base"
BACKBONE_REVISION = "f9e44c814b77203eaa57a6bdbbd535f21ede1415"
TOKEN_STRIDE = 16
"""Input pixels for each token. The input is resized so that these become one patch."""
LAYER_DECAY = 0.85


def build_conv_stack(input_channels: int, output_channels: int, stride: int = 1, kernel_size: int = 3) -> nn.Module:
    """Return two convolutions, each with batch norm and ReLU. `stride` and `kernel_size` apply to the first."""
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
        nn.Conv2d(output_channels, output_channels, 3, padding=1, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


class Teacher(nn.Module):
    """Maps N×3×S×S RGB in 0..255 to N×2×S/4×S/4 logits. S must be a multiple of `TOKEN_STRIDE`."""

    def __init__(self, backbone: str = BACKBONE) -> None:
        super().__init__()
        revision = BACKBONE_REVISION if backbone == BACKBONE else "main"
        self.backbone = AutoModel.from_pretrained(backbone, revision=revision, dtype=torch.float32)
        self.blocks = self.backbone.encoder.layer
        self.register_buffer("mean", torch.tensor([123.675, 116.28, 103.53]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor([58.395, 57.12, 57.375]).view(3, 1, 1))
        self.skip4 = nn.Sequential(nn.Conv2d(3, 32, 4, 2, 1), nn.ReLU(inplace=True), build_conv_stack(32, 48, 2))
        self.skip8 = build_conv_stack(48, 96, 2)
        self.decode16 = build_conv_stack(4 * self.backbone.config.hidden_size, 192, kernel_size=1)
        self.decode8 = build_conv_stack(192 + 96, 96)
        self.decode4 = build_conv_stack(96 + 48, 48)
        self.head = nn.Conv2d(48, 2, 1)
        nn.init.constant_(self.head.bias, -3)

    def extract_tokens(self, normalized: Tensor, grid_size: int) -> list[Tensor]:
        """Return the tokens, each N×(1 + grid_size²)×C, after each quarter of the backbone."""
        size = grid_size * self.backbone.config.patch_size
        tokens = self.backbone.embeddings(functional.interpolate(normalized, size, mode="bilinear", antialias=True))
        outputs = []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if depth % (len(self.blocks) // 4) == 0:
                outputs.append(self.backbone.layernorm(tokens))
        return outputs

    def embed_images(self, images: Tensor) -> Tensor:
        """Return a unit vector for each image, whose dot product with another measures their similarity."""
        return functional.normalize(self.extract_tokens((images - self.mean) / self.std, 16)[-1][:, 0].float())

    def forward(self, images: Tensor) -> Tensor:
        normalized = (images - self.mean) / self.std
        grid_size = images.shape[-1] // TOKEN_STRIDE
        tokens = torch.cat(self.extract_tokens(normalized, grid_size), 2)[:, 1:]
        x = self.decode16(tokens.unflatten(1, (grid_size, grid_size)).permute(0, 3, 1, 2))
        skip4 = self.skip4(normalized.contiguous(memory_format=torch.channels_last))
        for decode, skip in (self.decode8, self.skip8(skip4)), (self.decode4, skip4):
            upsampled = functional.interpolate(x, scale_factor=2, mode="bilinear").to(skip.dtype)
            x = decode(torch.cat([upsampled, skip], 1))
        return self.head(x)

    def group_parameters(self, backbone_learning_rate: float, decoder_learning_rate: float) -> list[tuple[Any, float]]:
        """Return (parameters, learning rate) pairs with layer-wise decay. The patch embedding is left out."""
        decoder = [parameter for name, parameter in self.named_parameters() if not name.startswith("backbone")]
        return [(decoder, decoder_learning_rate)] + [
            (list(block.parameters()), backbone_learning_rate * LAYER_DECAY**distance)
            for distance, block in enumerate(reversed(self.blocks))
        ]
