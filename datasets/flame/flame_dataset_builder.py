"""FLAME (Shamsoshoara et al., 2020), from a manual download."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from firenet_tf.data.dataset import Example
from firenet_tf.data.formats.file_index import FileIndex
from firenet_tf.data.formats.image_folder import read_class_directories
from firenet_tf.data.formats.label_map import LabelMap
from firenet_tf.data.formats.segmentation_masks import find_mask_files, read_mask_directory
from firenet_tf.data.splits import split_train_val
from firenet_tf.data.validation import scan_examples
from firenet_tf.datasets.features import Records, build_features, generate_records
from firenet_tf.errors import InputError

HOMEPAGE = "https://ieee-dataport.org/open-access/flame-dataset-aerial-imagery-pile-burn-detection-using-drones-uavs"


class Flame(tfds.core.GeneratorBasedBuilder):
    """Fire masks or image-level fire labels, depending on the builder config."""

    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [
        tfds.core.BuilderConfig(name="segmentation", description="Fire masks. Val is held out by scene."),
        tfds.core.BuilderConfig(name="classification", description="Fire or no fire, in the published splits."),
    ]
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
    Download FLAME from {HOMEPAGE}, and unpack it in `manual_dir`/flame:
    Images/ and Masks/ for segmentation, or Training/ and Test/ for classification.
    """

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            description="Frames of drone video over prescribed pile burns in Arizona, by Shamsoshoara et al. (2020).",
            features=build_features(self._has_masks),
            supervised_keys=("image", "fire_mask" if self._has_masks else "label"),
            homepage=HOMEPAGE,
        )

    @property
    def _has_masks(self) -> bool:
        return bool(self.builder_config.name == "segmentation")

    def _split_generators(self, dl_manager: Any) -> dict[str, Records]:
        manual_directory = Path(dl_manager.manual_dir)
        flame_directory = manual_directory / "flame"
        file_index = FileIndex(flame_directory if flame_directory.is_dir() else manual_directory)
        splits = _read_segmentation_splits(file_index) if self._has_masks else _read_classification_splits(file_index)
        if not all(splits.values()):
            raise InputError(f"{file_index.root} lacks FLAME's images.{self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        return {split: self._generate_examples(examples) for split, examples in splits.items()}

    def _generate_examples(self, examples: Iterable[Example]) -> Records:
        return generate_records((replace(example, group="flame") for example in examples), self._has_masks)


def _read_segmentation_splits(file_index: FileIndex) -> dict[str, list[Example]]:
    if not find_mask_files(file_index):
        return {"train": []}
    label_map = LabelMap(file_index.root, {0: "background", 1: "fire"})
    examples, _ = read_mask_directory(file_index, label_map)
    scanned_examples, failures = scan_examples(examples)
    if failures:
        _, message = failures[0]
        raise InputError(message)
    if not scanned_examples:
        raise InputError(f"{file_index.root} has FLAME's masks, but no Images/")
    descriptors = np.stack([scanned.descriptor for scanned in scanned_examples])
    train, val, _ = split_train_val(examples, descriptors)
    return {"train": train, "val": val}


def _read_classification_splits(file_index: FileIndex) -> dict[str, list[Example]]:
    file_index.image_paths = file_index.find_images_under("training", "test")
    # Some no-fire frames contain smoke, so the smoke class is unknown.
    examples = [
        replace(example, annotation_types={"fire": example.annotation_types["fire"]})
        for example in read_class_directories(file_index)
    ]
    return {split: [example for example in examples if example.split == split] for split in ("train", "test")}
