"""Parses the bounding box files of the public dataset's sources."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from defusedxml import ElementTree

from firenet_tf.data.dataset import Box

YOLO_CLASS_NAMES = {"0": "fire", "1": "smoke"}
"""The class IDs of every YOLO source in `extension.csv`."""


def read_boxes(path: Path) -> Iterator[tuple[str, Box]]:
    """Yield the class name and normalized box of each object in the Pascal VOC or YOLO file at `path`."""
    return _read_voc_boxes(path) if path.suffix == ".xml" else _read_yolo_boxes(path)


def _read_voc_boxes(path: Path) -> Iterator[tuple[str, Box]]:
    root = ElementTree.parse(path)
    width = float(root.findtext("size/width", ""))
    height = float(root.findtext("size/height", ""))
    for element in root.iter("object"):
        x0, y0, x1, y1 = (float(element.findtext(f"bndbox/{tag}", "")) for tag in ("xmin", "ymin", "xmax", "ymax"))
        yield element.findtext("name", ""), (x0 / width, y0 / height, x1 / width, y1 / height)


def _read_yolo_boxes(path: Path) -> Iterator[tuple[str, Box]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    for class_id, *coordinates in filter(None, map(str.split, lines)):
        points = np.array(coordinates, float).reshape(-1, 2)
        if len(points) == 2:  # A box, as opposed to a polygon.
            center, size = points
            points = np.stack([center - size / 2, center + size / 2])
        x0, y0, x1, y1 = np.concatenate([points.min(0), points.max(0)]).clip(0, 1).tolist()
        yield YOLO_CLASS_NAMES.get(class_id, ""), (x0, y0, x1, y1)
