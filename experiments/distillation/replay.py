"""Prioritized replay for distillation on a CPU, where labeling an image costs as much as training on it."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from experiments.distillation.targets import DistillationBatch
from firenet_tf.data.augmentation.photometric import apply_video_compression

MAX_BATCH_COUNT = 150
"""The number of the latest source batches whose samples can be replayed."""
COMPRESSED_FRACTION = 0.4
"""The fraction of replayed images that are compressed. Their targets stay those of the clean image."""
PRIORITY_OFFSET = 0.02
PRIORITY_DECAY = 0.6
"""The factor by which each replay lowers a sample's priority, so that a wrong label is not replayed without end."""


@dataclass
class _Entry:
    sample: DistillationBatch
    """A batch of one image."""
    priority: float = 0
    replay_count: int = 0


def compute_peak_errors(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each image's largest error in probability, averaged over 3×3 pixels of `logits`."""
    targets, weights, _ = functional.avg_pool2d(labels, 2).chunk(3, 1)
    return functional.avg_pool2d(weights * (logits.sigmoid() - targets), 3, 1).abs().amax((1, 2, 3))


class ReplayBuffer:
    """Extends each batch of `source` with as many earlier samples, drawn by the student's error on them."""

    def __init__(self, source: Iterator[DistillationBatch]) -> None:
        self._source = source
        self._history: deque[list[_Entry]] = deque(maxlen=MAX_BATCH_COUNT)
        self._batch_entries: list[_Entry] = []

    def sample_batch(self) -> DistillationBatch:
        # A DataLoader's tensors are in shared memory, which the copies release.
        new_entries = [
            _Entry(DistillationBatch(*(tensor.clone() for tensor in tensors)))
            for tensors in zip(*(tensor.split(1) for tensor in next(self._source)), strict=True)
        ]
        entries = list(chain.from_iterable(self._history))
        replayed = random.choices(entries, [entry.priority for entry in entries], k=len(new_entries)) if entries else []
        self._history.append(new_entries)
        self._batch_entries = new_entries + replayed
        samples = [entry.sample for entry in new_entries] + [_augment_sample(entry.sample) for entry in replayed]
        images, labels, logits = map(torch.cat, zip(*samples, strict=True))
        return DistillationBatch(images.contiguous(memory_format=torch.channels_last), labels, logits)

    def update_priorities(self, errors: Tensor) -> None:
        """Set the priorities of the last batch's samples from their `errors`, in 0..1."""
        for entry, error in zip(self._batch_entries, errors.tolist(), strict=True):
            entry.priority = (PRIORITY_OFFSET + error**2) * PRIORITY_DECAY**entry.replay_count
            entry.replay_count += 1


def _augment_sample(sample: DistillationBatch) -> DistillationBatch:
    images, labels, logits = (tensor.flip(3) for tensor in sample) if random.random() < 0.5 else sample
    if random.random() < COMPRESSED_FRACTION:
        pixels = images[0].permute(1, 2, 0).round().byte().contiguous().numpy()
        pixels = apply_video_compression(pixels, np.random.default_rng(random.getrandbits(64)))
        images = torch.tensor(pixels).permute(2, 0, 1)[None].float()
    return DistillationBatch(images, labels, logits)
