"""Instance IDs, from a dataset's instance annotations or else from the connected components of its masks."""

from collections.abc import Iterator

import cv2
import numpy as np

from firenet_tf.utils.typing import BoolArray, FloatArray, ImageArray

MAX_INSTANCES = 8
"""Per class in a training crop. The largest are kept."""
MIN_INSTANCE_AREA = 8
"""In target pixels. Noisy masks have many smaller components, which would use up the region proposals."""


def label_connected_components(mask: BoolArray) -> ImageArray:
    """Return int32 IDs (H, W) of the 8-connected components of `mask` (H, W), with 0 for background."""
    _, component_ids = cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8), connectivity=8)
    return component_ids


def assign_instance_ids(coverage: FloatArray, annotated_ids: FloatArray) -> FloatArray:
    """Return float32 instance IDs (H, W) for one class of a crop: 0 for background, then 1 for the largest instance.

    Instances are the connected components of `coverage` (H, W) above 0.5, split where `annotated_ids` (H, W) differ.
    """
    components = _find_components(coverage > 0.5, annotated_ids)
    instances = [mask for mask in components if np.count_nonzero(mask) >= MIN_INSTANCE_AREA]
    instances.sort(key=np.count_nonzero, reverse=True)
    instance_ids = np.zeros(coverage.shape, np.float32)
    for instance_id, mask in enumerate(instances[:MAX_INSTANCES], 1):
        instance_ids[mask] = instance_id
    return instance_ids


def _find_components(foreground: BoolArray, annotated_ids: FloatArray) -> Iterator[BoolArray]:
    """Yield the masks of the `MAX_INSTANCES` largest components of `foreground` within each annotated ID."""
    for annotated_id in np.unique(annotated_ids):
        component_ids = label_connected_components(foreground & (annotated_ids == annotated_id))
        areas = np.bincount(component_ids.ravel())[1:]
        for component_id in 1 + np.argsort(-areas)[:MAX_INSTANCES]:
            yield component_ids == component_id
