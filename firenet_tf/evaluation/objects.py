"""The annotated flames and plumes of an image as separate objects, for object-level recall by size."""

from typing import NamedTuple

import cv2
import numpy as np

from firenet_tf.classes import Label
from firenet_tf.data.dataset import Box, Example, Masks
from firenet_tf.detections import Region
from firenet_tf.utils.typing import BoolArray

SIZE_BIN_EDGES_PX: dict[Label, tuple[int, ...]] = {"fire": (16, 32, 64), "smoke": (256, 1024)}
"""The edges between the size classes, for the longer side of an object's bounding box."""


class SizeClass(NamedTuple):
    """A class label and one of its size bins."""

    label: Label
    bin_index: int

    @property
    def name(self) -> str:
        """The key of this size class in the flight metrics."""
        edges = (None, *SIZE_BIN_EDGES_PX[self.label], None)
        min_px, max_px = edges[self.bin_index : self.bin_index + 2]
        if min_px is None:
            return f"{self.label} under {max_px} px"
        if max_px is None:
            return f"{self.label} from {min_px} px"
        return f"{self.label} of {min_px} to {max_px} px"


def find_objects(example: Example, masks: Masks, width: int, height: int) -> list[Region]:
    """Return the target objects of `example`, in an image of `width` × `height` pixels.

    Each connected component of the fire mask is an object, as is the entire smoke mask, and each box of a class with
    no mask.
    """
    objects = [
        convert_box_to_region(label, box, width, height)
        for label, boxes in example.read_boxes().items()
        if label not in masks
        for box in boxes
    ]
    for label, mask in masks.items():
        if label == "fire":
            objects += _extract_components(label, mask)
        elif mask.any():
            objects.append(Region.from_probability_map(mask.view(np.uint8), 0, label, 1, 0, 0))
    return objects


def convert_box_to_region(label: Label, box: Box, width: int, height: int) -> Region:
    """Return the part of `box` that is in an image of `width` × `height` pixels, with at least one pixel."""
    size = np.array([width, height])
    start, stop = np.rint(np.reshape(box, (2, 2)) * size).astype(int)
    start = start.clip(0, size - 1)
    (x0, y0), (x1, y1) = start.tolist(), stop.clip(start + 1, size).tolist()
    return Region(label, 1, (x0, y0, x1 - x0, y1 - y0), np.ones((y1 - y0, x1 - x0), bool))


def _extract_components(label: Label, mask: BoolArray) -> list[Region]:
    _, component_ids, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    regions = []
    for component_id, (x, y, width, height, _) in enumerate(statistics[1:].tolist(), start=1):
        pixels = component_ids[y : y + height, x : x + width] == component_id
        regions.append(Region(label, 1, (x, y, width, height), pixels))
    return regions


def get_size_class(target: Region) -> SizeClass:
    """Return the size class of the object `target`."""
    _, _, width, height = target.box
    bin_index = np.digitize(max(width, height), SIZE_BIN_EDGES_PX[target.label])
    return SizeClass(target.label, int(bin_index))


def overlaps_object(region: Region, target: Region) -> bool:
    """Return whether the predicted `region` has the class of `target` and shares a pixel with it."""
    return region.label == target.label and region.count_shared_pixels(target) > 0
