"""The `Example` and `Dataset` types, which every format reader returns."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from firenet_tf.classes import Label
from firenet_tf.data.formats import DataFormat
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import read_image, read_image_header
from firenet_tf.utils.typing import BoolArray, ImageArray

AnnotationType = Literal["mask", "yes", "no"]
"""A segmentation mask, an image-level positive label, or an image-level negative label."""
type Box = tuple[float, float, float, float]
"""x0, y0, x1, y1, as fractions of the image's width and height."""
SPLITS = ("train", "val", "test")
DEFAULT_GROUP = "all"
NEGATIVE: Mapping[Label, AnnotationType] = {"fire": "no", "smoke": "no"}
"""The annotation types of an image with neither fire nor smoke."""
TRANSPOSING_ORIENTATIONS = range(5, 9)
"""The EXIF orientations that swap width and height."""
_SPLIT_PATTERNS = {"train": "train(ing)?( and validation)?", "val": "val(id|idation)?", "test": "test(ing)?"}


def parse_split(name: str) -> str | None:
    """Return the one of `SPLITS` that `name` denotes, or None. COCO's `val2017` and CVAT's `obj_val_data` count."""
    normalized_name = re.sub(r"\d{4}$|^obj_|_data$", "", name.lower())
    return next((split for split, pattern in _SPLIT_PATTERNS.items() if re.fullmatch(pattern, normalized_name)), None)


def infer_split(directory_names: Iterable[str]) -> str | None:
    """Return the split of the last (innermost) of `directory_names` that denotes one, or None."""
    for name in reversed(list(directory_names)):
        if split := parse_split(name):
            return split
    return None


class Masks(dict[Label, BoolArray]):
    """A mask (H, W) for each segmented class."""

    ignore_mask: BoolArray | None = None
    """The pixels to exclude from training and evaluation."""

    def exclude_ignored(self, mask: BoolArray) -> BoolArray:
        """Return `mask` (H, W) without the pixels of `ignore_mask`."""
        return mask if self.ignore_mask is None else mask & ~self.ignore_mask


@dataclass(frozen=True, slots=True)
class Example:
    """An image file and its annotations. Pixels and masks are decoded lazily."""

    image: Path
    group: str
    """The subset for per-group metrics and sampling weights."""
    split: str | None
    annotation_types: Mapping[Label, AnnotationType]
    """A class that is missing here is unknown, not absent."""
    read_masks: Callable[[], Masks] = Masks
    """Returns the mask of each class whose annotation type is "mask", at the size of the EXIF-transposed image."""
    read_instances: Callable[[], dict[Label, ImageArray]] = dict
    """Returns uint16 instance IDs (H, W), with 0 for background, for each class that has instance annotations."""
    warnings: tuple[str, ...] = ()
    """Messages about annotations that are suspect but usable."""
    read_boxes: Callable[[], Mapping[Label, tuple[Box, ...]]] = dict
    """Returns the box of every located object, for each class that has any box in the image."""
    is_implicit_negative: bool = False
    """Whether the image is negative only because it has no label file, as in YOLO."""

    @classmethod
    def from_error(cls, image: Path, split: str | None, error: InputError) -> Example:
        """Return an example that raises `error` when read, so that one invalid annotation does not fail a dataset."""
        message = str(error)

        def raise_error() -> Masks:
            raise InputError(message)

        return cls(image, DEFAULT_GROUP, split, {"fire": "mask", "smoke": "mask"}, raise_error)

    @property
    def is_negative(self) -> bool:
        """Whether fire is labeled "no", and smoke is "no" or unknown. See also `has_negative_label`."""
        return self.annotation_types.get("fire") == "no" and self.annotation_types.get("smoke", "no") == "no"

    @property
    def has_image_level_positive(self) -> bool:
        """Whether any class is labeled "yes"."""
        return "yes" in self.annotation_types.values()

    def has_positive_label(self) -> bool:
        """Return whether any class is labeled "yes" or has a nonempty mask. This may decode the masks."""
        return self.has_image_level_positive or any(mask.any() for mask in self.read_masks().values())

    def has_negative_label(self) -> bool:
        """Return whether every annotated class is labeled "no" or has an empty mask. This may decode the masks."""
        return bool(self.annotation_types) and not self.has_positive_label()

    def read(self, at_least_px: int | None = None) -> tuple[ImageArray, Masks]:
        """Decode the image (H, W, 3) and its masks, and check that their sizes match.

        With `at_least_px`, a JPEG may be decoded at a reduced size with no side below that. Masks keep the full size.
        """
        masks = self.read_masks()
        image = read_image(self.image, at_least_px)
        for mask in masks.values():
            if mask.shape != image.shape[:2]:
                check_annotation_size(self.image, mask.shape[1], mask.shape[0])
        return image, masks


def check_annotation_size(image_path: Path, width: int, height: int) -> None:
    """Raise `InputError` unless the EXIF-transposed image at `image_path` is `width` × `height`."""
    image_size, orientation = read_image_header(image_path)
    if image_size == (width, height):
        return
    message = f"{image_path} is {image_size[0]}×{image_size[1]} but its mask is {width}×{height}"
    if image_size == (height, width) and orientation in TRANSPOSING_ORIENTATIONS:
        message += (
            f": its EXIF orientation is {orientation}, and the annotations are for the unrotated pixels. "
            "Remove the orientation tag, or rotate the annotations"
        )
    raise InputError(message)


@dataclass(frozen=True)
class Dataset:
    """The examples of all splits, and their provenance."""

    description: str
    """The name in messages and reports."""
    examples: tuple[Example, ...]
    is_generated: bool = False
    is_public: bool = False
    format_name: str = "corpus"
    path: str = ""
    """The absolute path of a user's dataset, and otherwise empty."""
    format_override: DataFormat | None = None
    """The value of `--data-format`, or None if the format was detected."""
    warnings: tuple[str, ...] = ()
    """Messages that concern no single example."""

    def get_split(self, name: str) -> list[Example]:
        """Return the labeled examples of the split `name`."""
        return [example for example in self.examples if example.split == name and example.annotation_types]

    def select_evaluation_split(self, name: str | None) -> tuple[str, list[Example]]:
        """Return the canonical name and the labeled examples of the split `name`, which may be "all".

        If `name` is None, the default is "test", or else "val", or else "all".
        """
        labeled = [example for example in self.examples if example.annotation_types]
        if not labeled:
            raise InputError(f"{self.description} has no labelled images")
        available_splits = sorted({example.split for example in labeled if example.split})
        if name:
            split = parse_split(name) or name.lower()
        else:
            split = next((default for default in ("test", "val") if default in available_splits), "all")
        if split == "all":
            return split, labeled
        if split not in available_splits:
            choices = f"{', '.join(available_splits)} or all" if available_splits else "all, since it has no splits"
            raise InputError(f"{self.description} has no split {split}; give --split {choices}")
        return split, self.get_split(split)
