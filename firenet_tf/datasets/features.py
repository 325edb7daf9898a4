"""The feature schema of the TFDS builders, and the conversion of `Example`s to records."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from firenet_tf.classes import LABELS, Label
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.data.formats.mask_images import IGNORE_INDEX
from firenet_tf.imaging.io import read_image_header
from firenet_tf.utils.typing import ImageArray

ANNOTATION_TYPE_NAMES = ("unknown", "no", "yes", "mask")
UNLABELED = -1
JPEG_SIGNATURE = b"\xff\xd8"
type Records = Iterator[tuple[int, dict[str, Any]]]
"""Pairs of a unique key and a dictionary of features."""


def build_features(with_masks: bool) -> Any:
    """Return the `FeaturesDict`. Its `label` is 1 for fire or smoke, 0 for neither, and -1 for an unlabeled image.

    With `with_masks`, each class also has its annotation type, and a mask (H, W, 1) of 0, 1, or 255 for unknown.
    """
    features = {
        "image": tfds.features.Image(encoding_format="jpeg"),
        "file_name": tfds.features.Text(),
        "group": tfds.features.Text(),
        "label": tfds.features.ClassLabel(names=["no_fire", "fire"]),
    }
    if with_masks:
        for label in LABELS:
            features[label] = tfds.features.ClassLabel(names=ANNOTATION_TYPE_NAMES)
            features[f"{label}_mask"] = tfds.features.Image(shape=(None, None, 1), encoding_format="png")
    return tfds.features.FeaturesDict(features)


def generate_records(examples: Iterable[Example], with_masks: bool) -> Records:
    """Yield a record for each of `examples`, with the features of `build_features(with_masks)`."""
    for index, example in enumerate(examples):
        image, masks = example.read()
        is_positive = example.has_image_level_positive or any(mask.any() for mask in masks.values())
        record: dict[str, Any] = {
            "image": str(example.image) if _can_store_unchanged(example.image) else image,
            "file_name": example.image.name,
            "group": example.group,
            "label": int(is_positive) if example.annotation_types else UNLABELED,
        }
        if with_masks:
            for label in LABELS:
                record[label] = example.annotation_types.get(label, "unknown")
                record[f"{label}_mask"] = _encode_mask(example, masks, label, image.shape[:2])
        yield index, record


def _can_store_unchanged(image_path: Path) -> bool:
    """Return whether the file is a JPEG that needs no rotation. TensorFlow ignores the EXIF orientation."""
    _, orientation = read_image_header(image_path)
    return orientation == 1 and image_path.read_bytes().startswith(JPEG_SIGNATURE)


def _encode_mask(example: Example, masks: Masks, label: Label, shape: tuple[int, ...]) -> ImageArray:
    """Return the uint8 mask (H, W, 1) of `label`, with `IGNORE_INDEX` where the class is unknown."""
    if label in masks:
        mask = masks[label].astype(np.uint8, order="C")
        if masks.ignore_mask is not None:
            mask[masks.ignore_mask] = IGNORE_INDEX
    else:
        is_absent = example.annotation_types.get(label) == "no"
        mask = np.full(shape, 0 if is_absent else IGNORE_INDEX, np.uint8)
    return mask[..., None]
