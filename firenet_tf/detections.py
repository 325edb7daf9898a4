"""The result of detection on one image."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from firenet_tf.classes import LABELS_BY_SEVERITY, Label
from firenet_tf.utils.typing import BoolArray, ImageArray

Modality = Literal["visible", "thermal"]


@dataclass(frozen=True, eq=False)
class Region:
    """One connected component or instance of flame, smoke or heat, in the pixels of the EXIF-transposed image."""

    label: Label
    score: float
    """For flames and smoke, the probability that the region is real, calibrated on the model's validation images."""
    box: tuple[int, int, int, int]
    """The bounding box: x, y, width, height."""
    pixels: BoolArray = field(repr=False)
    """The mask within `box`, of shape (height, width)."""
    max_temperature_c: float | None = None
    """A hot spot's peak temperature, or None if its file has no calibrated temperatures."""
    is_saturated: bool = False
    """Whether a hot spot reaches the sensor's limit, so that it may be hotter than `max_temperature_c`."""

    @classmethod
    def from_probability_map(
        cls, values: ImageArray, threshold: float, label: Label, score: float, left: int, top: int
    ) -> Region:
        """Return the pixels of `values` (H, W) over `threshold`, or else its peak. `left` and `top` are its origin."""
        mask = values > threshold
        if not mask.any():
            mask.flat[values.argmax()] = True
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(label, score, (left + x, top + y, width, height), mask[y : y + height, x : x + width])

    @property
    def area_px(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @property
    def window(self) -> tuple[slice, slice]:
        """`box` as an index: `image[region.window]` has the height and width of `pixels`."""
        x, y, width, height = self.box
        return slice(y, y + height), slice(x, x + width)

    def count_shared_pixels(self, other: Region) -> int:
        """Return the area of the intersection with `other`, in pixels."""
        rows, columns = (
            slice(max(first.start, second.start), min(first.stop, second.stop))
            for first, second in zip(self.window, other.window, strict=True)
        )
        if rows.start >= rows.stop or columns.start >= columns.stop:
            return 0
        return int(np.count_nonzero(self._crop_mask(rows, columns) & other._crop_mask(rows, columns)))

    def encode_rle(self, height: int, width: int) -> dict[str, Any]:
        """Return COCO's compressed RLE in an image of `height` and `width`. The cost depends only on `box`."""
        x, y, _, _ = self.box
        columns, rows = np.nonzero(np.diff(self.pixels.T, axis=1, prepend=False, append=False))
        # A run that continues from the bottom of one column to the top of the next has two transitions at one offset.
        offsets, transition_counts = np.unique((columns + x) * height + rows + y, return_counts=True)
        offsets = offsets[(transition_counts == 1) & (offsets < height * width)]
        run_lengths = np.diff(offsets, prepend=0, append=height * width)
        encoded = coco_mask.frPyObjects({"size": [height, width], "counts": run_lengths.tolist()}, height, width)
        return {"size": [height, width], "counts": encoded["counts"].decode()}

    def _crop_mask(self, rows: slice, columns: slice) -> BoolArray:
        """Return `pixels` within `rows` and `columns`, which are in image coordinates."""
        x, y, _, _ = self.box
        return self.pixels[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]


@dataclass(frozen=True, eq=False)
class Detections:
    """The regions in an image of `width`×`height`, by descending score or temperature. False if there are none."""

    width: int
    height: int
    regions: tuple[Region, ...] = ()
    rejected: tuple[Region, ...] = ()
    """The candidates that the second stage rejected."""
    modality: Modality = "visible"
    max_temperature_c: float | None = None
    """A thermal image's peak temperature, or None if its file has no calibrated temperatures."""

    def __len__(self) -> int:
        return len(self.regions)

    def __iter__(self) -> Iterator[Region]:
        return iter(self.regions)

    def mask(self, label: Label) -> BoolArray:
        """Return the union of the regions with `label`, as booleans of shape (height, width)."""
        if label not in LABELS_BY_SEVERITY:
            raise ValueError(f"the label must be one of {LABELS_BY_SEVERITY}, not {label!r}")
        mask = np.zeros((self.height, self.width), bool)
        for region in self.regions:
            if region.label == label:
                mask[region.window] |= region.pixels
        return mask

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of a line of `detections.jsonl` that do not depend on the source or the pose."""
        fields: dict[str, Any] = {"modality": self.modality, "width": self.width, "height": self.height}
        if self.modality == "thermal":
            fields["max_temperature_c"] = round_temperature(self.max_temperature_c)
        return fields | {
            "camera": None,
            "regions": [self._serialize_region(region) | {"event": None, "location": None} for region in self.regions],
            "rejected": [self._serialize_region(region) for region in self.rejected],
        }

    def _serialize_region(self, region: Region) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "label": region.label,
            "score": round(region.score, 3),
            "box": list(region.box),
            "area_px": region.area_px,
            "mask": region.encode_rle(self.height, self.width),
        }
        if region.label == "hotspot":
            fields["max_temperature_c"] = round_temperature(region.max_temperature_c)
            fields["saturated"] = bool(region.is_saturated)
        return fields


def round_temperature(temperature_c: float | None) -> float | None:
    """Round `temperature_c` to the precision of the output files."""
    return None if temperature_c is None else round(float(temperature_c), 1)
