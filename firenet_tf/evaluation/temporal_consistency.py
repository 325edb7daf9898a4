"""Temporal consistency of a detector's masks between consecutive video frames, with no smoothing."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from firenet_tf.classes import LABELS
from firenet_tf.detections import Detections
from firenet_tf.evaluation.aggregation import compute_mean_ignoring_none


def compute_temporal_consistency(frames: Iterable[Detections]) -> dict[str, float | None]:
    """Compare each class's masks in consecutive `frames`, where either mask is not empty.

    `iou` is their mean intersection over union, which real motion of the fire or the camera lowers too. `flicker` is
    the fraction of the pairs in which the class appears or disappears.
    """
    masks_by_frame = ([detections.mask(label) for label in LABELS] for detections in frames)
    ious = []
    flicker_flags = []
    for previous_masks, current_masks in pairwise(masks_by_frame):
        for previous_mask, current_mask in zip(previous_masks, current_masks, strict=True):
            union_px = np.count_nonzero(previous_mask | current_mask)
            if union_px:
                ious.append(np.count_nonzero(previous_mask & current_mask) / union_px)
                flicker_flags.append(float(previous_mask.any() != current_mask.any()))
    return {"iou": compute_mean_ignoring_none(ious), "flicker": compute_mean_ignoring_none(flicker_flags)}
