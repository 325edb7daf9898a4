"""Writes the detections as COCO polygons, with their images, to be corrected in a labeling tool and trained on."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from firenet_tf.classes import LABELS
from firenet_tf.detections import Detections, Region
from firenet_tf.imaging.io import encode_jpeg, read_image_header
from firenet_tf.utils.files import OUTPUT_MARKER, write_durably, write_json
from firenet_tf.utils.typing import ImageArray

TOLERANCE_PX = 0.75
"""The polygon tolerance for an image 512 px long. It grows with the image, as the model's output pixels do."""


@dataclass
class CocoImage:
    file_name: str
    width: int
    height: int
    annotations: list[dict[str, Any]]


@dataclass
class CocoDataset:
    directory_name: str
    images: list[CocoImage] = field(default_factory=list)


class CocoWriter:
    """Fills the directory of `dataset`. The caller appends each result of `write_image` to `dataset.images`."""

    def __init__(self, output_directory: Path, dataset: CocoDataset) -> None:
        self.dataset = dataset
        self._directory = output_directory / dataset.directory_name
        self._stem_counts = Counter(Path(image.file_name).stem.casefold() for image in dataset.images)

    def prepare_directory(self) -> None:
        """Create it, or delete the images that an interrupted run wrote after its last checkpoint."""
        (self._directory / "images").mkdir(parents=True, exist_ok=True)
        (self._directory / OUTPUT_MARKER).touch()
        file_names = {image.file_name for image in self.dataset.images}
        for path in (self._directory / "images").iterdir():
            if path.name not in file_names:
                path.unlink()

    def reserve_stem(self, stem: str) -> str:
        """Return `stem`, numbered if another image has it in any letter case."""
        self._stem_counts[stem.casefold()] += 1
        count = self._stem_counts[stem.casefold()]
        return stem if count == 1 else self.reserve_stem(f"{stem[:200]}.{count - 1}")

    def write_image(self, stem: str, image: ImageArray, detections: Detections, original: Path | None) -> CocoImage:
        """Thread-safe. An `original` JPEG or PNG without an EXIF rotation is copied instead of encoding `image`."""
        if original and original.suffix.lower() in (".jpg", ".jpeg", ".png") and read_image_header(original)[1] == 1:
            file_name = stem + original.suffix
            content = original.read_bytes()
        else:
            file_name = f"{stem}.jpg"
            content = encode_jpeg(image, 95)
        write_durably(self._directory / "images" / file_name, content)
        tolerance = TOLERANCE_PX * max(1, min(max(image.shape) / 512, 2))
        annotations = [
            {
                "category_id": LABELS.index(region.label) + 1,
                "segmentation": extract_polygons(region, tolerance),
                "bbox": list(region.box),
                "area": region.area_px,
                "iscrowd": 0,
            }
            for region in detections
        ]
        return CocoImage(file_name, detections.width, detections.height, annotations)

    def write_annotations(self) -> None:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id, image in enumerate(sorted(self.dataset.images, key=lambda image: image.file_name), 1):
            images.append({"id": image_id, "file_name": image.file_name, "width": image.width, "height": image.height})
            for annotation in image.annotations:
                annotations.append({"id": len(annotations) + 1, "image_id": image_id, **annotation})
        content = {
            "info": {"description": "Model-labelled by FireNet"},
            "licenses": [],
            "categories": [{"id": index, "name": label, "supercategory": ""} for index, label in enumerate(LABELS, 1)],
            "images": images,
            "annotations": annotations,
        }
        write_json(self._directory / "annotations.json", content)


def extract_polygons(region: Region, tolerance_px: float) -> list[list[float]]:
    """Return flat x, y lists along the pixel edges of `region`. COCO has no holes, so a zero-width cut joins each."""
    # At twice the size, the centers of the border pixels round to the corners of the original ones.
    upsampled = np.pad(region.pixels, 1).repeat(2, 0).repeat(2, 1).astype(np.uint8)
    contours, hierarchy = cv2.findContours(upsampled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parent_indices = hierarchy[0, :, 3]
    rings = [_simplify_ring((contour[:, 0] + 1) // 2 - 1 + region.box[:2], tolerance_px) for contour in contours]
    for index, parent_index in enumerate(parent_indices):
        if parent_index >= 0:
            outer = rings[parent_index]
            inner = rings[index]
            cut_index = np.abs(outer - inner[0]).sum(1).argmin()
            rings[parent_index] = np.concatenate([outer[: cut_index + 1], inner, inner[:1], outer[cut_index:]])
    return [ring.ravel().tolist() for ring, parent_index in zip(rings, parent_indices, strict=True) if parent_index < 0]


def _simplify_ring(ring: ImageArray, tolerance_px: float) -> ImageArray:
    simplified = cv2.approxPolyDP(ring.astype(np.int32), tolerance_px, closed=True)[:, 0]
    return simplified if len(simplified) > 3 else ring
