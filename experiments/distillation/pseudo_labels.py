"""Labels images with the trained teacher."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from experiments.distillation.dataset import IMAGE_SIZE, ViewDataset
from experiments.distillation.records import CLASSES
from experiments.distillation.trainer import predict_probabilities

MASK_FRACTION = 0.65
"""The part of a target that comes from a mask of weight 1. The rest comes from the teacher."""
BATCH_SIZE = 48


def predict_with_tta(teacher: nn.Module, images: Tensor) -> Tensor:
    """Average the predictions for `images` and for their enlarged mirror images."""
    return (predict_probabilities(teacher, images) + predict_probabilities(teacher, images.flip(3), 768).flip(3)) / 2


def apply_pseudo_labels(teacher: nn.Module, dataset: ViewDataset) -> None:
    """Replace the training views' boxes and unknown classes with the teacher's probabilities, and soften masks."""
    records = [view.record for view in dataset.views]
    has_mask, is_absent, is_present = (
        torch.tensor(flags, device=dataset.images.device)[:, :, None, None]
        for flags in (
            [[record.has_mask(label) for label in CLASSES] for record in records],
            [[record.annotations.get(label) == "no" for label in CLASSES] for record in records],
            [["yes" in record.annotations.values()] * len(CLASSES) for record in records],
        )
    )
    selected = dataset.select([record.split == "train" and not record.is_negative for record in records])
    for indices in selected.split(BATCH_SIZE):
        probabilities = predict_with_tta(teacher, dataset.images[indices]) * ~is_absent[indices]
        targets = dataset.targets[indices] / 255
        weights = dataset.weights[indices] / 255
        boxes = (weights == 0) & (targets > 0)
        # What the teacher misses must not be taught as background.
        missed_boxes = boxes & ((probabilities * boxes).amax((2, 3), keepdim=True) < 0.5)
        is_missed_image = is_present[indices] & (probabilities.amax((1, 2, 3), keepdim=True) < 0.5)
        targets = probabilities.lerp(targets, MASK_FRACTION * weights * has_mask[indices])
        targets = targets.masked_fill(missed_boxes, 1).masked_fill(is_missed_image, 0)
        dataset.targets[indices] = (255 * targets).round().byte()
        dataset.weights[indices] = 255 * (~(missed_boxes | is_missed_image)).byte()


def write_label_sheet(dataset: ViewDataset, path: Path, column_count: int = 8) -> None:
    """Draw one row of training views for each group with positives, with fire in magenta and smoke in cyan."""
    groups = defaultdict(list)
    for index, (record, _) in enumerate(dataset.views):
        if record.split == "train" and not record.is_negative:
            groups[record.group].append(index)
    rows = []
    for indices in groups.values():
        cells = []
        for index in np.random.default_rng(0).choice(indices, column_count).tolist():
            cell = np.ascontiguousarray(dataset.images[index].permute(1, 2, 0).cpu().numpy()[..., ::-1])
            for target, color in zip(dataset.targets[index].cpu().numpy(), ((255, 0, 255), (255, 255, 0)), strict=True):
                mask = (cv2.resize(target, (IMAGE_SIZE, IMAGE_SIZE)) > 127).astype(np.uint8)
                cv2.drawContours(cell, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, color, 2)
            cells.append(cv2.resize(cell, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        rows.append(np.hstack(cells))
    cv2.imwrite(str(path), np.vstack(rows))
