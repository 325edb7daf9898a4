"""The extension of the public dataset: more training images, and held-out flights at full resolution.

`extension.csv` lists each image and the path of its source's labels. Its `val` and `test` rows are the flights.
"""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from firenet_tf.classes import Label
from firenet_tf.data.dataset import AnnotationType, Box, Example
from firenet_tf.data.formats.mask_images import read_binary_mask
from firenet_tf.data.public.boxes import read_boxes
from firenet_tf.data.public.download import SourceDownloader, download_rows
from firenet_tf.imaging.io import encode_jpeg, read_image
from firenet_tf.imaging.resize import resize_image, resize_to_fit
from firenet_tf.utils.files import write_atomically

EXTENSION_INDEX = Path(__file__).with_name("extension.csv")
FLAMES_FILE = Path(__file__).with_name("flames.csv")
"""The flames in the held-out burn flights, as model-labeled boxes."""
EXTENSION_DIRECTORY = "extension"
JPEG_QUALITY = 80


@dataclass(frozen=True, slots=True)
class ExtensionRow:
    """One row of `extension.csv`."""

    source: str
    image: str
    crop: str
    """Empty, or "x0 y0 x1 y1" as fractions of the image."""
    max_px: str
    """The stored image's maximum side. If empty, the source's file is stored unchanged."""
    group: str
    split: str
    fire: str
    smoke: str
    """Like `fire`: "mask", "boxes", "no", or empty for unknown."""
    labels: str
    """The path in the source of a PNG mask, or of YOLO or Pascal VOC boxes."""

    def get_image_path(self, directory: Path) -> Path:
        """Return the stored image's path. It is a hash, since the sources' names are not valid on every file system."""
        digest = hashlib.sha256(f"{self.image} {self.crop}".encode()).hexdigest()
        return directory / EXTENSION_DIRECTORY / self.source / f"{digest[:16]}.jpg"

    def get_labels_path(self, directory: Path) -> Path:
        """Return the stored label file's path, which is beside the image."""
        return self.get_image_path(directory).with_suffix(PurePosixPath(self.labels).suffix)


def read_extension_rows(split: str) -> list[ExtensionRow]:
    """Return the rows of `extension.csv` in `split`."""
    with EXTENSION_INDEX.open(encoding="utf-8", newline="") as file:
        return [ExtensionRow(**row) for row in csv.DictReader(file) if row["split"] == split]


def download_extension(rows: Collection[ExtensionRow], directory: Path) -> None:
    """Download the `rows` that are missing from `directory`."""
    missing_rows = [row for row in rows if not row.get_image_path(directory).exists()]
    download_rows(_download_row, missing_rows, directory)


def build_examples(rows: Collection[ExtensionRow], directory: Path) -> list[Example]:
    """Return the examples of downloaded `rows`. Boxes also give the image-level label."""
    flame_boxes = _read_flame_boxes()
    examples = []
    for row in rows:
        example = _build_example(row, directory)
        if boxes := flame_boxes.get(example.image.stem):
            example = replace(example, read_boxes=partial(dict, fire=tuple(boxes)))
        examples.append(example)
    return examples


def _read_flame_boxes() -> dict[str, list[Box]]:
    """Return the boxes in `FLAMES_FILE`, by the stem of the stored image."""
    boxes: dict[str, list[Box]] = defaultdict(list)
    with FLAMES_FILE.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            boxes[row["image"]].append((float(row["x0"]), float(row["y0"]), float(row["x1"]), float(row["y1"])))
    return boxes


def _build_example(row: ExtensionRow, directory: Path) -> Example:
    image_path = row.get_image_path(directory)
    columns: dict[Label, str] = {"fire": row.fire, "smoke": row.smoke}
    annotation_types: dict[Label, AnnotationType] = {label: "no" for label, value in columns.items() if value == "no"}
    boxes: dict[Label, tuple[Box, ...]] = {}
    for label, value in columns.items():
        if value == "mask":
            annotation_types[label] = "mask"
            read_masks = partial(read_binary_mask, row.get_labels_path(directory), label)
            return Example(image_path, row.group, row.split, annotation_types, read_masks)
        if value == "boxes":
            boxes[label] = tuple(box for name, box in read_boxes(row.get_labels_path(directory)) if name == label)
            if boxes[label]:
                annotation_types[label] = "yes"
    return Example(image_path, row.group, row.split, annotation_types, read_boxes=boxes.copy)


def _download_row(downloader: SourceDownloader, directory: Path, row: ExtensionRow) -> None:
    """Store the image of `row` last, so that a stored image implies stored labels."""
    with write_atomically(row.get_image_path(directory)) as partial_path:
        downloader.download_file(row.source, row.image, partial_path)
        size = _crop_and_downscale(partial_path, row.crop, int(row.max_px)) if row.max_px else None
        if row.labels:
            labels_path = row.get_labels_path(directory)
            downloader.download_file(row.source, row.labels, labels_path)
            if labels_path.suffix == ".png":
                _binarize_mask(labels_path, size)


def _crop_and_downscale(path: Path, crop: str, max_px: int) -> tuple[int, int]:
    """Replace the file with a JPEG of its `crop`, with no side over `max_px`. Return the new width and height."""
    if crop:
        image = read_image(path)
        height, width = image.shape[:2]
        x0, y0, x1, y1 = np.rint(np.array(crop.split(), float) * (width, height, width, height)).astype(int)
        image = image[y0:y1, x0:x1]
    else:
        image = read_image(path, max_px * 9 // 16)  # The shorter side that a 16:9 frame will have.
    image = resize_to_fit(image, max_px)
    path.write_bytes(encode_jpeg(image, JPEG_QUALITY))
    return image.shape[1], image.shape[0]


def _binarize_mask(path: Path, size: tuple[int, int] | None) -> None:
    """Replace the file with a PNG of 0 and 255, resized to `size` (width, height) if that is given."""
    mask = read_image(path)[..., 0]
    if size:
        mask = resize_image(mask, *size)
    _, png = cv2.imencode(".png", (mask > 127) * np.uint8(255))
    path.write_bytes(png.tobytes())
