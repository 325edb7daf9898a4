"""Reads a directory of images, their mask images and a label map."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from firenet_tf.classes import parse_label
from firenet_tf.data.dataset import DEFAULT_GROUP, Example, Masks, infer_split
from firenet_tf.data.formats.class_names import IGNORE_NAMES, check_class_name, find_labels
from firenet_tf.data.formats.file_index import FileIndex, PairingKey, group_by_key
from firenet_tf.data.formats.label_files import read_consistent_files
from firenet_tf.data.formats.label_map import LABEL_MAP_FILE_NAMES, LabelMap, read_label_map
from firenet_tf.data.formats.mask_images import IGNORE_INDEX, read_binary_mask, read_mask_image, read_multiclass_mask
from firenet_tf.data.formats.split_lists import read_split_lists
from firenet_tf.errors import InputError

IMAGE_DIRECTORIES = frozenset({"images", "image", "imgs", "img", "jpegimages", "img_dir"})
MASK_DIRECTORIES = frozenset(
    {"masks", "mask", "segmentationclass", "segmentationclasspng", "ann_dir", "annotations", "labels", "gt"}
)
VOC_VOID_COLOR = 0xE0E0C0
"""The color of ignored pixels in Pascal VOC."""
MAX_SAMPLED_MASKS = 100
_MASK_STEM_SUFFIX = re.compile(r"[_.\-](mask|gt)$")


def find_mask_files(file_index: FileIndex) -> list[Path]:
    """Return the images under one of `MASK_DIRECTORIES`, or else those named like `a_mask.png` or `a_gt.png`."""
    return file_index.find_images_under(*MASK_DIRECTORIES) or [
        path for path in file_index.image_paths if _MASK_STEM_SUFFIX.search(path.stem.lower())
    ]


def read_mask_directory(file_index: FileIndex, label_map: LabelMap | None = None) -> tuple[list[Example], list[str]]:
    """Return the examples and warnings. A missing mask is an error. By default, `label_map` is searched for."""
    examples_by_image, warnings = read_paired_masks(file_index, label_map or load_label_map(file_index))
    image_paths = find_source_images(file_index, find_mask_files(file_index))
    splits_by_image, split_warnings = read_split_lists(file_index, image_paths)
    examples = []
    for image_path in image_paths:
        split = splits_by_image.get(image_path) or infer_split(file_index.get_parent_names(image_path))
        if image_path in examples_by_image:
            examples.append(replace(examples_by_image[image_path], split=split))
        else:
            error = InputError(f"{image_path} needs one mask with the same name, and has none")
            examples.append(Example.from_error(image_path, split, error))
    return examples, warnings + split_warnings


def read_paired_masks(file_index: FileIndex, label_map: LabelMap) -> tuple[dict[Path, Example], list[str]]:
    """Return an example, with no split, by the path of each image that has a mask.

    Also return warnings about masks with no image, and about unknown classes in `label_map`.
    """

    def get_pairing_key(path: Path) -> PairingKey:
        *directory_names, stem = file_index.get_pairing_key(path, IMAGE_DIRECTORIES | MASK_DIRECTORIES)
        return *directory_names, _MASK_STEM_SUFFIX.sub("", stem)

    mask_paths = find_mask_files(file_index)
    masks_by_key = group_by_key(mask_paths, get_pairing_key)
    image_paths = find_source_images(file_index, mask_paths)
    reader = _MaskReader(label_map, mask_paths)

    examples = {}
    for path in image_paths:
        matches = masks_by_key.get(get_pairing_key(path), [])
        if len(matches) == 1:
            read_masks = partial(reader.read_masks, matches[0])
            examples[path] = Example(path, DEFAULT_GROUP, None, dict.fromkeys(reader.labels, "mask"), read_masks)
        elif matches:
            error = InputError(f"{path} needs one mask with the same name, and has {len(matches)}")
            examples[path] = Example.from_error(path, None, error)

    unpaired_keys = masks_by_key.keys() - set(map(get_pairing_key, image_paths))
    warnings = [f"{masks_by_key[key][0]} has no image" for key in sorted(unpaired_keys)]
    for value, class_name in label_map.class_names.items():
        if value and (warning := check_class_name(class_name, label_map.path)):
            warnings.append(warning)
    return examples, warnings


def find_source_images(file_index: FileIndex, mask_paths: Sequence[Path]) -> list[Path]:
    """Return the images that are not masks: those under one of `IMAGE_DIRECTORIES` if there are any, or else all."""
    paths = set(file_index.image_paths).difference(mask_paths)
    return sorted(paths.intersection(file_index.find_images_under(*IMAGE_DIRECTORIES)) or paths)


def load_label_map(file_index: FileIndex) -> LabelMap:
    """Find and parse the label map. Raise `InputError` if there is none."""
    paths = file_index.find_by_name(*LABEL_MAP_FILE_NAMES)
    if not paths:
        raise InputError(
            f"{file_index.root} has masks but no label map; add a classes.txt with one class name per line from "
            "value 0, such as background and then fire"
        )
    return read_consistent_files(paths, lambda path: read_label_map(path)._replace(path=paths[0]))


class _MaskReader:
    """Decodes the masks of one dataset, whose files are `mask_paths`, according to `label_map`."""

    def __init__(self, label_map: LabelMap, mask_paths: Sequence[Path]) -> None:
        self.labels = find_labels(label_map.class_names.values(), label_map.path)
        self._label_map = label_map
        self._mask_paths = mask_paths

    def read_masks(self, path: Path) -> Masks:
        foreground_values = self._label_map.class_names.keys() - {0}
        if len(foreground_values) == 1:
            return read_binary_mask(path, self.labels[0], lambda: {1, IGNORE_INDEX} in self._sampled_value_sets)
        return self._read_multiclass_masks(path)

    @cached_property
    def _sampled_value_sets(self) -> list[set[int]]:
        """The nonzero values of evenly spaced masks. One mask cannot show whether 255 is foreground or ignored."""
        step = math.ceil(len(self._mask_paths) / MAX_SAMPLED_MASKS)
        value_sets = []
        for path in self._mask_paths[::step]:
            with suppress(InputError):
                value_sets.append(read_mask_image(path).nonzero_values)
        return value_sets

    def _read_multiclass_masks(self, path: Path) -> Masks:
        label_map_path, class_names, has_colors = self._label_map
        class_values = {
            label: [value for value, name in class_names.items() if parse_label(name) == label] for label in self.labels
        }
        ignore_values = {value for value, name in class_names.items() if value and name.lower() in IGNORE_NAMES}
        default_ignore_value = VOC_VOID_COLOR if has_colors else IGNORE_INDEX
        if default_ignore_value not in class_names:
            ignore_values.add(default_ignore_value)
        masks = read_multiclass_mask(
            path,
            class_values,
            f"{label_map_path.name} has no such class",
            known_values=class_names,
            ignore_values=ignore_values,
            as_colors=has_colors,
        )
        # A dataset of binary 0/255 masks would otherwise be read as all background and ignored pixels.
        may_be_binary = masks.ignore_mask is not None and not has_colors and IGNORE_INDEX not in class_names
        if may_be_binary and set().union(*self._sampled_value_sets) == {IGNORE_INDEX}:
            raise InputError(
                f"{path} has only 0 and 255, which identifies none of the classes in {label_map_path.name}"
            )
        return masks
