"""Writes examples to the archive that `records.py` reads."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from experiments.distillation.records import IGNORE_VALUE, RECORDS_FILE, Record
from firenet_tf.data.dataset import Example
from firenet_tf.data.public.extension import EXTENSION_DIRECTORY
from firenet_tf.imaging.io import encode_jpeg, read_image, read_image_header

MODEL_LABELED_MASK_WEIGHTS = {"both-urban": 0.4, "boreal-smoke": 0.6, "boreal-flames": 0.7}
"""Loss weights by group. Masks that people drew have weight 1."""


def pack_examples(examples: Iterable[Example], archive_path: Path) -> None:
    records = []
    with zipfile.ZipFile(archive_path, "w") as archive:
        for index, example in enumerate(examples):
            size, orientation = read_image_header(example.image)
            content = example.image.read_bytes()
            if orientation != 1 or not content.startswith(b"\xff\xd8"):
                content = encode_jpeg(read_image(example.image))
            archive.writestr(f"{index}.jpg", content)
            annotations: dict[Any, Any] = dict(example.annotation_types)
            annotations |= {label: list(boxes) for label, boxes in example.read_boxes().items()}
            masks = example.read_masks()
            for label, mask in masks.items():
                pixels = mask * np.uint8(255)
                if masks.ignore_mask is not None:
                    pixels[masks.ignore_mask] = IGNORE_VALUE
                archive.writestr(f"{index}.{label}.png", cv2.imencode(".png", pixels)[1].tobytes())
                annotations[label] = MODEL_LABELED_MASK_WEIGHTS.get(example.group, 1.0)
            is_extension = example.image.parents[1].name == EXTENSION_DIRECTORY
            records.append(
                Record(example.image.stem, example.group, example.split or "train", is_extension, size, annotations)
            )
        archive.writestr(RECORDS_FILE, json.dumps(records), zipfile.ZIP_DEFLATED)
