"""Loads an archive of records into device memory."""

import json
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from experiments.distillation.records import CLASSES, IGNORE_VALUE, RECORDS_FILE, Record

IMAGE_SIZE = 576
LABEL_SIZE = 288
MIN_TILED_SIZE = 1000
"""An image with a side of at least this many pixels is also loaded as tiles of about `IMAGE_SIZE`."""
OUTSIDE_BOX_WEIGHT = 0.4
"""The loss weight of the background around boxes, which often omit objects."""


class View(NamedTuple):
    """A whole image or one of its tiles."""

    record: Record
    window: tuple[int, int, int, int]
    """x0, y0, x1, y1 in pixels."""


@dataclass
class ViewDataset:
    views: list[View]
    images: Tensor
    """uint8, N×3×IMAGE_SIZE×IMAGE_SIZE."""
    targets: Tensor
    """uint8, N×2×LABEL_SIZE×LABEL_SIZE. Where the weight is 0, 255 marks the inside of a box."""
    weights: Tensor
    """uint8 loss weights, of the shape of `targets`."""

    def select(self, flags: list[bool]) -> Tensor:
        """Return the indices of the views whose flag is true."""
        return torch.tensor(flags, device=self.images.device).nonzero()[:, 0]

    def select_split(self, *splits: str) -> Tensor:
        return self.select([view.record.split in splits for view in self.views])


def list_views(record: Record) -> list[View]:
    """Return the whole image, followed by its tiles if it is large."""
    width, height = record.size
    views = [View(record, (0, 0, width, height))]
    if max(width, height) >= MIN_TILED_SIZE:
        columns, rows = (max(1, round(length / IMAGE_SIZE)) for length in record.size)
        for row, column in product(range(rows), range(columns)):
            x0, x1 = column * width // columns, (column + 1) * width // columns
            views.append(View(record, (x0, row * height // rows, x1, (row + 1) * height // rows)))
    return views


def rasterize_annotation(annotation: Any, mask: bytes | None, size: tuple[int, int]) -> tuple[Any, Any]:
    """Return one class's uint8 target and weight maps, of `size` (width, height)."""
    target = np.zeros(size[::-1], np.uint8)
    if mask is not None:
        decoded: Any = cv2.imdecode(np.frombuffer(mask, np.uint8), cv2.IMREAD_GRAYSCALE)
        is_labeled = decoded != IGNORE_VALUE
        return decoded * is_labeled, is_labeled * np.uint8(round(255 * annotation))
    if isinstance(annotation, list):
        for box in annotation:
            x0, y0, x1, y1 = (np.array(box) * (size * 2)).astype(int)
            target[y0 : y1 + 1, x0 : x1 + 1] = 255
        return target, np.where(target, 0, round(255 * OUTSIDE_BOX_WEIGHT)).astype(np.uint8)
    return target, np.full_like(target, 255 * (annotation == "no"))


class Archive:
    """The encoded images and masks of `archive_path`, in host memory."""

    def __init__(self, archive_path: Path) -> None:
        with zipfile.ZipFile(archive_path) as archive:
            self._members = {name: archive.read(name) for name in archive.namelist()}
        rows = json.loads(self._members[RECORDS_FILE])
        self.records = [Record(*fields)._replace(size=tuple(fields[4])) for fields in rows]

    def decode_views(self, index: int, views: Sequence[View]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the images, targets and weights of `views` of the record at `index`, as in `ViewDataset`."""
        record = self.records[index]
        image: Any = cv2.imdecode(np.frombuffer(self._members[f"{index}.jpg"], np.uint8), cv2.IMREAD_COLOR_RGB)
        maps = [
            rasterize_annotation(record.annotations.get(label), self._members.get(f"{index}.{label}.png"), record.size)
            for label in CLASSES
        ]
        planes = cv2.merge([target for target, _ in maps] + [weight for _, weight in maps])
        images, labels = (
            torch.from_numpy(
                np.stack([resize_to_square(pixels[y0:y1, x0:x1], size) for _, (x0, y0, x1, y1) in views])
            ).permute(0, 3, 1, 2)
            for pixels, size in ((image, IMAGE_SIZE), (planes, LABEL_SIZE))
        )
        targets, weights = labels.chunk(2, 1)
        return images, targets, weights


def load_dataset(archive: Archive, device: str) -> ViewDataset:
    record_views = [list_views(record) for record in archive.records]
    offsets = np.cumsum([0, *map(len, record_views)]).tolist()
    dataset = ViewDataset(
        [view for views in record_views for view in views],
        torch.empty(offsets[-1], 3, IMAGE_SIZE, IMAGE_SIZE, dtype=torch.uint8, device=device),
        *torch.empty(2, offsets[-1], len(CLASSES), LABEL_SIZE, LABEL_SIZE, dtype=torch.uint8, device=device),
    )

    def load_record(index: int) -> None:
        rows = slice(offsets[index], offsets[index + 1])
        dataset.images[rows], dataset.targets[rows], dataset.weights[rows] = archive.decode_views(
            index, record_views[index]
        )

    cv2.setNumThreads(1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(load_record, range(len(record_views))))
    return dataset


def resize_to_square(image: Any, size: int) -> Any:
    interpolation = cv2.INTER_AREA if min(image.shape[:2]) > 1.3 * size else cv2.INTER_LINEAR
    return cv2.resize(image, (size, size), interpolation=interpolation)
