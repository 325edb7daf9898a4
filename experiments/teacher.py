"""The teacher for pseudo-labels: a small segmentation head on frozen DINOv2 features.

DINOv2's pretraining covers clouds, foliage and roofs far better than the public corpus does. It is too slow to deploy.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from firenet_tf.classes import LABELS
from firenet_tf.data.dataset import Example
from firenet_tf.imaging.io import read_image
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.console import create_progress_bar
from firenet_tf.utils.typing import FloatArray

BACKBONE_NAME = "facebook/dinov2-small"
BACKBONE_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
PATCH_PX = 14
GRID_SIZE = 18
"""Patches along each axis. 24 gives slightly better labels, in twice the time."""
UPSAMPLING_FACTOR = 4
FEATURE_LAYERS = (6, 12)
EXTRACTION_BATCH_SIZE = 4
HEAD_CHANNELS = 128
BATCH_SIZE = 16
TRAINING_STEPS = 2500
LEARNING_RATE = 2e-3
IGNORE_VALUE = -1.0
COMPUTE_DTYPE = torch.bfloat16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else torch.float32
"""Other processors emulate bfloat16, which is many times slower."""


def extract_features(examples: Sequence[Example]) -> list[Tensor]:
    """Return the DINOv2 features of each example: (768, `GRID_SIZE`, `GRID_SIZE`) in bfloat16, which is 0.5 MB."""
    backbone = AutoModel.from_pretrained(BACKBONE_NAME, revision=BACKBONE_REVISION, dtype=COMPUTE_DTYPE).eval()
    features: list[Tensor] = []
    with create_progress_bar() as progress_bar, torch.no_grad():
        for start in progress_bar.track(range(0, len(examples), EXTRACTION_BATCH_SIZE), description="DINOv2"):
            inputs = _load_batch(examples[start : start + EXTRACTION_BATCH_SIZE])
            hidden_states = backbone(inputs, output_hidden_states=True).hidden_states
            layer_outputs = [hidden_states[index] for index in FEATURE_LAYERS]
            tokens = torch.cat([functional.layer_norm(output, output.shape[-1:]) for output in layer_outputs], -1)
            patch_tokens = tokens[:, 1:].bfloat16()  # Without the class token.
            features.extend(patch_tokens.unflatten(1, (GRID_SIZE, GRID_SIZE)).permute(0, 3, 1, 2))
    return features


class Teacher:
    """A segmentation head, which the constructor trains on the masks and negative labels of `examples`.

    Args:
        examples: The training examples.
        features: The result of `extract_features(examples)`.
    """

    def __init__(self, examples: Sequence[Example], features: Sequence[Tensor]) -> None:
        torch.manual_seed(0)
        self._head = nn.Sequential(
            nn.Dropout2d(0.1),
            nn.Conv2d(len(features[0]), HEAD_CHANNELS, 1),
            nn.ReLU(),
            nn.Conv2d(HEAD_CHANNELS, HEAD_CHANNELS // 2, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(HEAD_CHANNELS // 2, len(LABELS) * UPSAMPLING_FACTOR**2, 3, padding=1),
            nn.PixelShuffle(UPSAMPLING_FACTOR),
        ).to(memory_format=torch.channels_last)
        targets = torch.stack([build_target(example) for example in examples])
        optimizer = torch.optim.AdamW(self._head.parameters(), LEARNING_RATE, weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, TRAINING_STEPS, pct_start=0.1)
        for indices in torch.randint(len(examples), (TRAINING_STEPS, BATCH_SIZE)):
            loss = _compute_loss(self._compute_logits([features[index] for index in indices]), targets[indices])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        self._head.eval()

    def __call__(self, features: Tensor) -> FloatArray:
        """Return the probabilities (72, 72, 2) of fire and smoke, for the `features` of one image."""
        with torch.no_grad():
            return self._compute_logits([features])[0].sigmoid().permute(1, 2, 0).numpy()

    def _compute_logits(self, features: Sequence[Tensor]) -> Tensor:
        # Stacking in NHWC order keeps the channels-last memory format.
        batch = torch.stack([feature_map.permute(1, 2, 0) for feature_map in features]).permute(0, 3, 1, 2)
        with torch.autocast("cpu", enabled=torch.bfloat16 == COMPUTE_DTYPE):
            return self._head(batch.to(COMPUTE_DTYPE)).float()


def build_target(example: Example) -> Tensor:
    """Return each class's mask coverage (2, 72, 72) from 0 to 1, or `IGNORE_VALUE` for a class with no known mask."""
    size = GRID_SIZE * UPSAMPLING_FACTOR
    masks = example.read_masks()
    target = torch.full((len(LABELS), size, size), IGNORE_VALUE)
    for channel, label in enumerate(LABELS):
        if label in masks:
            target[channel] = torch.from_numpy(resize_image(masks[label] * np.uint8(255), size, size) / 255)
        elif example.annotation_types.get(label) == "no":
            target[channel] = 0
    return target


def _load_batch(examples: Sequence[Example]) -> Tensor:
    """Return the resized and normalized images (N, 3, H, W) of `examples`."""
    size = GRID_SIZE * PATCH_PX
    images = torch.from_numpy(np.stack([resize_image(read_image(example.image), size, size) for example in examples]))
    normalized = (images - 255 * torch.tensor(IMAGENET_MEAN)) / (255 * torch.tensor(IMAGENET_STD))
    return normalized.permute(0, 3, 1, 2).to(COMPUTE_DTYPE)


def _compute_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return cross-entropy plus Dice loss of `logits` (N, 2, H, W), over the pixels that `targets` does not ignore."""
    is_known = targets != IGNORE_VALUE
    coverage = targets.relu()
    probabilities = logits.sigmoid() * is_known
    axes = (0, 2, 3)
    dice = (2 * (probabilities * coverage).sum(axes) + 1) / ((probabilities**2 + coverage**2).sum(axes) + 1)
    return 2 * functional.binary_cross_entropy_with_logits(logits, coverage, is_known) + (1 - dice).mean()
