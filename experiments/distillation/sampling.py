"""Draws augmented batches for the teacher and the first stage, and candidate crops for the second stage."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from experiments.distillation import photometric
from experiments.distillation.dataset import ViewDataset
from experiments.distillation.geometric import (
    CROP_SIZE,
    Compositor,
    crop_randomly,
    get_constant,
    sample_positions,
    sample_uniform,
    slice_batch,
    warp_affine,
)
from experiments.distillation.losses import find_background

GROUP_FRACTIONS = {
    "khan": 6, "bowfire": 1.5, "both-urban": 2.5, "web-boxes": 4, "web-fire-boxes": 4, "video-fire-boxes": 2,
    "smoke-web": 8, "smoke-drone": 1.5, "smoke-tower": 6, "tower-boxes": 3, "tower-unlabelled": 2,
    "boreal-smoke": 3.5, "boreal-flames": 4.5, "aerial-fire": 2, "unlabelled": 2.5, "deepfire": 5,
    "flight-langley": 4.5, "flight-morgado": 1.7, "flight-copr": 1.2, "flight-seneca": 0.7, "flight-asr": 0.8,
    "flight-kiryandongo": 0.5, "aerial-clear": 2.5, "aerial-canopy": 1.3, "aerial-landscape": 2.2,
    "aerial-roofs": 1.5, "aerial-urban": 4, "aerial-terrain": 5, "tower-clear": 3, "webcams": 1.3,
    "everyday": 4.5, "sunsets": 2, "cloud-types": 1.3, "fog": 1.5, "clouds": 0.6, "sunrise": 0.5, "shine": 0.4,
    "rain": 0.6,
}  # fmt: skip
"""Each group's percentage of the samples, before hard negative mining. An unlisted group has 1."""
DUPLICATE_SIMILARITY = 0.9
HARD_NEGATIVE_WEIGHT = 4.0
"""The extra sampling weight of a negative on which the model's recent peak probability is 1."""
COMPOSITED_FRACTION = 0.46
CANDIDATE_SIZE = 96
WINDOW_SIZES = (48, 64, 96, 144, 216, 324, 512)
MIN_WINDOW_PROBABILITIES = (0.17, 0.3, 0.3, 0.13, 0.06, 0.04)


class Batch(NamedTuple):
    indices: Tensor
    images: Tensor
    """N×3×S×S in 0..255."""
    labels: Tensor
    """N×6×S/2×S/2: two targets, two loss weights and two box masks."""


def find_leaked_views(dataset: ViewDataset, embeddings: Tensor) -> Tensor:
    """Return the indices of the extension's training views that nearly duplicate a `val` or `test` image."""
    candidates = dataset.select([view.record.is_extension and view.record.split == "train" for view in dataset.views])
    held_out = dataset.select([not view.record.is_extension and view.record.split != "train" for view in dataset.views])
    return candidates[(embeddings[candidates] @ embeddings[held_out].T).amax(1) > DUPLICATE_SIMILARITY]


def compute_sampling_weights(dataset: ViewDataset, embeddings: Tensor, excluded: Tensor) -> Tensor:
    """Return each view's probability. Within a group, it falls with the square root of its near-duplicate count."""
    weights = embeddings.new_zeros(len(embeddings))
    train = dataset.select_split("train")
    for indices in train.split(2048):
        weights[indices] = (embeddings[indices] @ embeddings[train].T > DUPLICATE_SIMILARITY).sum(1) ** -0.5
    weights[excluded] = 0
    groups = [view.record.group for view in dataset.views]
    totals: Counter[str] = Counter()
    for group, weight in zip(groups, weights.tolist(), strict=True):
        totals[group] += weight
    weights *= weights.new_tensor([GROUP_FRACTIONS.get(group, 1) / (totals[group] or 1) for group in groups])
    return weights / weights.sum()


class BatchSampler:
    """Draws views by `weights`, and more often the negatives on which the model has raised false alarms."""

    def __init__(self, dataset: ViewDataset, weights: Tensor, batch_size: int) -> None:
        self._dataset = dataset
        self._weights = weights
        self._batch_size = batch_size
        self._is_negative = weights.new_tensor([view.record.is_negative for view in dataset.views])
        self._false_peaks = torch.zeros_like(weights)

    def update_hard_negatives(self, batch: Batch, logits: Tensor) -> None:
        rows = slice_batch(logits, COMPOSITED_FRACTION, 1)
        indices = batch.indices[rows]
        peaks = logits[rows].amax((1, 2, 3)).float().sigmoid() * self._is_negative[indices]
        self._false_peaks[indices] = torch.maximum(0.9 * self._false_peaks[indices], peaks)

    @torch.no_grad()
    def sample_batch(self) -> Batch:
        weights = self._weights * (1 + HARD_NEGATIVE_WEIGHT * self._false_peaks)
        indices = torch.multinomial(weights, self._batch_size, replacement=True)
        dataset = self._dataset
        return Batch(
            indices, *augment_views(dataset.images[indices], dataset.targets[indices], dataset.weights[indices])
        )


def augment_views(images: Tensor, targets: Tensor, loss_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the images and labels of a `Batch`, from uint8 rows of a `ViewDataset` in random order."""
    targets = targets / 255
    loss_weights = loss_weights / 255
    boxes = targets * (loss_weights == 0)
    images, labels = crop_randomly(images / 255, torch.cat([targets - boxes, loss_weights, boxes], 1))
    _composite(images, labels)
    order = torch.randperm(len(images), device=images.device)  # Decouples degradation from compositing.
    images = photometric.jitter_colors(images[order])
    photometric.degrade(images)
    return images[order.argsort()].clamp_(0, 1).mul_(255), labels


def _composite(images: Tensor, labels: Tensor) -> None:
    """Recolor negatives, make night scenes, and add small objects to the first `COMPOSITED_FRACTION` of the batch."""
    compositor = Compositor(images, labels)
    is_negative = compositor.is_negative.view(-1, 1, 1, 1)
    for effect, start, stop in (
        (photometric.recolor, 0.74, 1),
        (photometric.recolor, 0.3, 0.34),
        (photometric.darken, 0.385, 0.415),
        (photometric.darken, 0.5, 0.55),
        (photometric.add_lamps, 0.51, 0.56),
    ):
        rows = slice_batch(images, start, stop)
        images[rows] = torch.where(is_negative[rows], effect(images[rows]), images[rows])
    compositor.apply_mosaic(slice_batch(images, 0, 0.12), 2)
    compositor.apply_mosaic(slice_batch(images, 0.12, 0.17), 4)
    compositor.apply_insets(slice_batch(images, 0.17, 0.23), 4)
    compositor.apply_insets(slice_batch(images, 0.23, 0.27), 8)
    compositor.apply_copy_paste(slice_batch(images, 0.27, 0.32), 4)
    compositor.apply_copy_paste(slice_batch(images, 0.32, 0.41), 8)
    compositor.apply_copy_paste(slice_batch(images, 0.41, 0.43), 16)
    compositor.apply_copy_paste(slice_batch(images, 0.43, 0.445), 4, use_distractors=True)
    compositor.apply_copy_paste(slice_batch(images, 0.445, COMPOSITED_FRACTION), 8, use_distractors=True)


@torch.no_grad()
def sample_candidates(batch: Batch, logits: Tensor, count: int) -> Batch:
    """Return `count` crops around the first stage's false peaks and around true objects, for the second stage.

    As in inference, a crop is a few times its region's size, so that the region fills a small part of it.
    """
    labels = functional.avg_pool2d(batch.labels, 2)
    probabilities = logits.float().sigmoid()
    false_peaks = probabilities * find_background(labels)
    objects = (labels[:, :2] > 0.5) * labels[:, 2:4]
    small_objects = objects / (functional.avg_pool2d(objects, 9, 1, 4) + 0.02)
    priorities = torch.stack([0.03 + 3 * false_peaks.amax((2, 3)).sqrt(), 0.6 * objects.amax((2, 3))], 1)
    choices = torch.multinomial(priorities.flatten(), count, replacement=True)
    rows, channels = choices // 4, choices % 2
    false_density = (false_peaks / (false_peaks.amax((2, 3), keepdim=True) + 1e-9)) ** 8
    centers = sample_positions(torch.stack([false_density, small_objects], 1).flatten(0, 2)[choices] + 1e-9)

    regions = torch.maximum(probabilities, labels[:, :2])[rows, channels] > 0.4
    size = regions.shape[-1]
    extents = get_constant(WINDOW_SIZES, centers.device) / CROP_SIZE
    axis = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=centers.device)
    inside_x, inside_y = ((axis - centers[:, :, None]).abs()[:, :, None] < extents[:, None]).float().unbind(1)
    fill = ((inside_y @ regions.float()) * inside_x).sum(2) / (extents * size) ** 2
    max_fill = sample_uniform(centers, -3.2, -1.1).exp().view(-1, 1)
    # A random minimum gives false peaks as many sharp crops as true objects have.
    min_index = torch.multinomial(get_constant(MIN_WINDOW_PROBABILITIES, centers.device), count, replacement=True)
    window_index = torch.maximum((fill > max_fill).cumprod(1).sum(1), min_index)
    extent = extents[window_index.clamp(max=len(WINDOW_SIZES) - 1), None]
    extent = (
        extent
        * (sample_uniform(centers, -0.15, 0.3) + sample_uniform(centers, -0.15, 0.15, channels=2)).flatten(1).exp()
    )
    extent = extent.clamp(max=1)
    centers = (centers + extent * sample_uniform(centers, -0.35, 0.35, channels=2).flatten(1)).clamp(
        extent - 1, 1 - extent
    )
    matrices = torch.cat([extent.diag_embed(), centers[..., None]], 2)
    images = functional.avg_pool2d(warp_affine(batch.images[rows], matrices, 2 * CANDIDATE_SIZE), 2)
    return Batch(batch.indices[rows], images, warp_affine(batch.labels[rows], matrices, CANDIDATE_SIZE // 2))
