"""Batched geometric augmentation: random crops, mosaics and Copy-Paste.

Images are N×3×S×S in 0..1. Labels are N×6×S/2×S/2: two targets, two loss weights and two box masks.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

CROP_SIZE = 512


@cache
def get_constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Cached, since each copy to a GPU waits for all its queued work."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def sample_uniform(like: Tensor, low: float, high: float, probability: float = 1, channels: int = 1) -> Tensor:
    """Return N×channels×1×1 values in [low, high]. A sample's values are 0 with 1 - `probability`."""
    values = torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)
    if probability == 1:
        return values
    return values * (torch.rand(len(like), 1, 1, 1, device=like.device) < probability)


def slice_batch(batch: Tensor, start: float, stop: float) -> slice:
    """Return the samples between two fractions of the batch, at least one. The batch is in random order."""
    first = int(start * len(batch))
    return slice(first, max(first + 1, int(stop * len(batch))))


def sample_positions(density: Tensor) -> Tensor:
    """Return one (x, y) in -1..1 for each square map of `density` (N×S×S), drawn in proportion to it."""
    size = density.shape[-1]
    index = (density / torch.empty_like(density).exponential_()).flatten(1).argmax(1)
    return (2 * torch.stack([index % size, index // size], 1) + 1) / size - 1


def warp_affine(values: Tensor, matrices: Tensor, size: int) -> Tensor:
    """Resample `values` to size×size through N×2×3 `matrices`, in coordinates of -1..1, reflecting at the edges."""
    axis = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=values.device)
    matrices = matrices[:, None, None]
    grid = matrices[..., 0] * axis[:, None] + (matrices[..., 1] * axis[:, None, None] + matrices[..., 2])
    return functional.grid_sample(values, grid, padding_mode="reflection", align_corners=False)


def crop_randomly(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Zoom, stretch, rotate and flip. Three crops in four are placed over an object, if the image has one."""
    log_extent = sample_uniform(images, -0.15, 0.05) + sample_uniform(images, -0.9, 0.35, 0.6)
    extent = (log_extent + sample_uniform(images, -0.18, 0.18, channels=2)).exp().flatten(1)
    objects = functional.avg_pool2d(labels[:, :2] + labels[:, 4:], 8)
    objects = (objects / (objects.sum((2, 3), keepdim=True) + 1e-3)).sum(1)
    center = sample_positions(objects * sample_uniform(images, 1, 1, 0.75)[:, 0] + 1e-7)
    center += extent * sample_uniform(images, -0.75, 0.75, channels=2).flatten(1)
    limit = (1 - extent).abs() + 0.02
    angle = (sample_uniform(images, -0.25, 0.25, 0.4) + sample_uniform(images, -math.pi, math.pi, 0.1)).flatten()
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    linear = rotation * extent[:, None]
    linear[:, :, 0] *= sample_uniform(images, -1, 1).view(-1, 1).sign()
    matrices = torch.cat([linear, center.clamp(-limit, limit)[..., None]], 2)
    return warp_affine(images, matrices, CROP_SIZE), warp_affine(labels, matrices, CROP_SIZE // 2)


def tile_grid(cells: Tensor, grid_size: int) -> Tensor:
    """Arrange (N·grid_size²)×C×S×S `cells` as N square grids."""
    return cells.unflatten(0, (-1, grid_size, grid_size)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)


class Compositor:
    """Lays downscaled copies of a batch's crops over it, which makes small objects from real, labeled ones."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self._images = images
        self._labels = labels
        self._pyramid = {1: (images, labels)}
        for factor in 2, 4, 8, 16:
            larger_images, larger_labels = self._pyramid[factor // 2]
            self._pyramid[factor] = functional.avg_pool2d(larger_images, 2), functional.avg_pool2d(larger_labels, 2)
        coarse_labels = self._pyramid[16][1]
        fire_area = (coarse_labels[:, 0] * (coarse_labels[:, 2] > 0.5)).mean((1, 2))
        self._flame_weights = ((fire_area > 0.015) & (fire_area < 0.4)) + 1e-4
        self.is_negative = ((coarse_labels[:, :2] > 0.02) | (coarse_labels[:, 2:4] < 0.9)).flatten(1).sum(1) == 0

    def apply_mosaic(self, rows: slice, grid_size: int) -> None:
        source_indices = torch.randint(
            len(self._images), (len(self._images[rows]) * grid_size**2,), device=self._images.device
        )
        images, labels = self._pyramid[grid_size]
        self._images[rows] = tile_grid(images[source_indices], grid_size)
        self._labels[rows] = tile_grid(labels[source_indices], grid_size)

    def apply_insets(self, rows: slice, grid_size: int) -> None:
        """Blend in whole scenes with feathered edges, so that objects keep their surroundings."""
        source_indices = torch.randint(
            len(self._images), (len(self._images[rows]) * grid_size**2,), device=self._images.device
        )
        self._blend_cells(rows, grid_size, source_indices, 4, 1.5)

    def apply_copy_paste(self, rows: slice, grid_size: int, use_distractors: bool = False) -> None:
        """Paste flames along their masks. Distractors have a flame's mask and a negative image's pixels."""
        count = len(self._images[rows]) * grid_size**2
        source_indices = torch.multinomial(self._flame_weights, count, replacement=True)
        masks = self._pyramid[grid_size // 2][1][source_indices, :1]
        if use_distractors:
            source_indices = torch.multinomial(self.is_negative + 1e-6, count, replacement=True)
        self._blend_cells(rows, grid_size, source_indices, 12, 3, (1.3 * masks).clamp(max=1), not use_distractors)

    def _blend_cells(
        self,
        rows: slice,
        grid_size: int,
        source_indices: Tensor,
        edge_slope: float,
        mean_count: float,
        masks: Tensor | None = None,
        is_flame: bool = False,
    ) -> None:
        """Blend about `mean_count` of the grid's cells into each image, with feathered edges."""
        images, labels = (values[source_indices] for values in self._pyramid[grid_size])
        ramp = (edge_slope * (1 - torch.linspace(-1, 1, images.shape[-1], device=images.device).abs())).clamp(max=1)
        alpha = ramp * ramp[:, None] * sample_uniform(images, 1, 1, min(mean_count / grid_size**2, 0.5))
        alpha = tile_grid(alpha if masks is None else alpha * masks, grid_size)
        if is_flame:  # The mask is already in `alpha`.
            labels[:, 0] = 1
        offset = torch.randint(images.shape[-1] // 2, (2,)).tolist()
        alpha = alpha.roll([2 * value for value in offset], (2, 3))
        self._images[rows].lerp_(tile_grid(images, grid_size).roll([2 * value for value in offset], (2, 3)), alpha)
        self._labels[rows].lerp_(tile_grid(labels, grid_size).roll(offset, (2, 3)), functional.avg_pool2d(alpha, 2))
