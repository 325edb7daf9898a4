"""Distillation targets: the unpruned network's output, corrected by the annotations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_BOX_PEAK_LOGIT = 2.5
MAX_BOX_LOGIT_SHIFT = 2.5


class DistillationBatch(NamedTuple):
    images: Tensor
    labels: Tensor
    """As in `sampling.Batch`, with soft targets and no boxes."""
    logits: Tensor
    """The original network's output, after `raise_box_peaks`."""


def raise_box_peaks(logits: Tensor, boxes: Tensor) -> Tensor:
    """Shift `logits` inside the masks `boxes` toward a peak of `MIN_BOX_PEAK_LOGIT`, since a box holds an object."""
    peaks = logits.masked_fill(boxes < 0.9, -torch.inf).amax((2, 3), keepdim=True)
    return logits + boxes * (MIN_BOX_PEAK_LOGIT - peaks).clamp(0, MAX_BOX_LOGIT_SHIFT)


@torch.no_grad()
def label_images(original: nn.Module, images: Tensor, labels: Tensor, label_weight: float) -> DistillationBatch:
    """Return the output of `original` as targets, moved by the fraction `label_weight` toward the known `labels`."""
    images = images.contiguous(memory_format=torch.channels_last)
    targets, weights, boxes = labels.chunk(3, 1)
    logits = raise_box_peaks(original(images), functional.avg_pool2d(boxes, 2))
    targets = functional.interpolate(logits.sigmoid(), scale_factor=2).lerp(targets, label_weight * weights)
    # Inside a box, a low probability may be a missed object, so it is not trained as background.
    labels = torch.cat([targets, 1 - boxes * (1 - targets), torch.zeros_like(boxes)], 1)
    return DistillationBatch(images, labels, logits)
