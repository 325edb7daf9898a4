"""Reads YOLO annotations: a text file of polygons or boxes for each image, and the class names in `data.yaml`."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, ValidationError, model_validator

from firenet_tf.data.dataset import SPLITS, Example, infer_split, parse_split
from firenet_tf.data.formats.annotations import Annotation, ImageAnnotations, build_example, find_segmented_labels
from firenet_tf.data.formats.class_names import MAX_NAMES_IN_MESSAGE, find_labels
from firenet_tf.data.formats.file_index import FileIndex, PairingKey, group_by_key
from firenet_tf.data.formats.label_files import read_consistent_files, read_nonempty_lines, read_text
from firenet_tf.data.formats.rectangles import convert_rectangles_to_boxes
from firenet_tf.data.formats.split_lists import read_image_list, read_split_lists
from firenet_tf.errors import InputError
from firenet_tf.utils.typing import FloatArray

MAX_YAML_MB = 1
BOX_COORDINATE_COUNT = 4
CLASS_LIST_FILE_NAMES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
VISIBLE_KEYPOINT_FLAG = 2


class _YoloConfig(BaseModel, coerce_numbers_to_str=True):
    names: list[str | bool] | dict[int, str | bool]
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None
    kpt_shape: Any = None
    """Present in a pose dataset."""

    @model_validator(mode="before")
    @classmethod
    def normalize_split_keys(cls, content: Any) -> Any:
        """CVAT uses its subset names, such as `Validation`, as keys."""
        if not isinstance(content, dict):
            return content
        return {parse_split(key) or key: value for key, value in content.items()} | content

    def get_class_names(self) -> dict[int, str]:
        entries = self.names.items() if isinstance(self.names, dict) else enumerate(self.names)
        return {class_id: str(name) for class_id, name in entries}

    def get_split_entries(self, split: str) -> list[str]:
        entries = getattr(self, split) or []
        return [entries] if isinstance(entries, str) else entries


def find_yolo_files(file_index: FileIndex) -> list[Path]:
    """Return the text files that are under a directory named `labels`, or beside an image with the same stem."""
    image_stems = {path.with_suffix("") for path in file_index.image_paths}
    return [
        path
        for path in file_index.find_by_suffix(".txt")
        if path.name.lower() != "classes.txt"
        and ("labels" in file_index.get_parent_names(path) or path.with_suffix("") in image_stems)
    ]


def read_yolo(file_index: FileIndex, config_path: Path | None = None) -> tuple[list[Example], list[str]]:
    """Return the examples, and warnings about label files with no image. By default, `config_path` is searched for."""
    config_path, config = _load_config(file_index, config_path)
    class_names = config.get_class_names()
    labels = find_labels(class_names.values(), config_path)

    get_pairing_key = partial(file_index.get_pairing_key, ignored_directories=("images", "labels"))
    label_paths = group_by_key(find_yolo_files(file_index), get_pairing_key)
    file_index = file_index.restrict_images(file_index.find_images_under("images") or file_index.image_paths)
    image_paths = group_by_key(file_index.image_paths, get_pairing_key)
    splits_by_image, warnings = _resolve_splits(file_index, config)
    if label_paths.keys().isdisjoint(image_paths):
        raise InputError(
            f"no label file in {file_index.root} has an image with the same name; images/a.jpg goes with labels/a.txt"
        )

    annotations: dict[PairingKey, ImageAnnotations] = {}
    errors: dict[PairingKey, InputError] = {}
    for key in image_paths:
        if key not in label_paths:
            annotations[key] = ImageAnnotations(config_path, ())
            continue
        try:
            label_path, *other_paths = label_paths[key]
            if other_paths:
                raise InputError(f"{image_paths[key][0]} is labelled in both {label_path} and {other_paths[0]}")
            annotations[key] = _parse_label_file(label_path, class_names, is_pose=bool(config.kpt_shape))
        except InputError as error:
            errors[key] = error
    annotations = convert_rectangles_to_boxes(annotations)
    segmented_labels = find_segmented_labels(list(annotations.values()), labels)

    examples = []
    for key, paths in image_paths.items():
        for image_path in paths:
            split = splits_by_image.get(image_path) or infer_split(key[:-1])
            if key in errors:
                example = Example.from_error(image_path, split, errors[key])
            else:
                example = build_example(image_path, split, annotations[key], labels, segmented_labels)
            if key not in label_paths:
                warning = f"{image_path} has no label file, which in YOLO means that it has no objects"
                example = replace(example, warnings=(warning,), is_implicit_negative=True)
            examples.append(example)
    warnings += (f"{paths[0]} has no image" for key, paths in label_paths.items() if key not in image_paths)
    return examples, warnings


def _load_config(file_index: FileIndex, config_path: Path | None) -> tuple[Path, _YoloConfig]:
    """Return the path and content of `config_path`, or else of the dataset's YAML file or list of class names."""
    if paths := [config_path] if config_path else _find_yaml_configs(file_index):
        read_consistent_files(paths, lambda path: _parse_yaml_config(path).get_class_names())
        return paths[0], _parse_yaml_config(paths[0])
    if paths := file_index.find_by_name(*CLASS_LIST_FILE_NAMES):
        return paths[0], _YoloConfig(names=list(read_consistent_files(paths, read_nonempty_lines)))
    raise InputError(
        f"{file_index.root} has YOLO labels, but no class names; "
        "add a data.yaml. For D-Fire, it holds `names: [smoke, fire]`"
    )


def _find_yaml_configs(file_index: FileIndex) -> list[Path]:
    return file_index.find_by_name("data.yaml", "data.yml") or [
        path for path in file_index.find_by_suffix(".yaml", ".yml") if b"names" in path.read_bytes()
    ]


def _parse_yaml_config(path: Path) -> _YoloConfig:
    if path.stat().st_size > MAX_YAML_MB * 10**6:
        raise InputError(f"{path} is over the limit of {MAX_YAML_MB} MB")
    try:
        # BaseLoader yields only strings: it constructs no objects, and a class named "no" does not become False.
        return _YoloConfig.model_validate(yaml.load(read_text(path), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not YAML: {reason}") from error
    except ValidationError as error:
        raise InputError(f"{path} must list the classes, as in `names: [fire, smoke]`") from error


def _resolve_splits(file_index: FileIndex, config: _YoloConfig) -> tuple[dict[Path, str], list[str]]:
    """Return the split of each image in the directories and image lists of `config`, and warnings.

    Train overrides other splits. If `config` has none, files such as `train.txt` are read.
    """
    if not any(map(config.get_split_entries, SPLITS)):
        return read_split_lists(file_index, file_index.image_paths)
    image_directories = {path: f"/{'/'.join(file_index.get_parent_names(path))}/" for path in file_index.image_paths}
    splits_by_image: dict[Path, str] = {}
    warnings = []
    for split in reversed(SPLITS):
        for entry in config.get_split_entries(split):
            components = posixpath.normpath(entry.lower().replace("\\", "/")).split("/")
            if components[-1].endswith(".txt") and (list_paths := file_index.find_by_name(components[-1])):
                image_paths, list_warnings = read_image_list(file_index, list_paths[0])
                warnings += list_warnings
            else:
                image_paths = _match_directory(image_directories, components)
            splits_by_image |= dict.fromkeys(image_paths, split)
    return splits_by_image, warnings


def _match_directory(image_directories: Mapping[Path, str], components: Sequence[str]) -> list[Path]:
    """Return the images under the longest existing suffix of `components`, a path that may be from another machine."""
    for start in range(len(components)):
        prefix = f"/{'/'.join(components[start:])}/"
        if image_paths := [path for path, directory in image_directories.items() if directory.startswith(prefix)]:
            return image_paths
    return []


def _parse_label_file(path: Path, class_names: Mapping[int, str], is_pose: bool) -> ImageAnnotations:
    annotations = []
    warnings = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            annotation = _parse_annotation(line.split(), class_names, is_pose)
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from error
        if annotation:
            annotations.append(annotation)
        else:
            warnings.append(f"{path}, line {line_number}: the box is empty, so it is ignored")
    return ImageAnnotations(path, annotations, is_normalized=True, warnings=warnings)


def _has_keypoint_flags(values: FloatArray) -> bool:
    """Return whether `values` are a box and then triples of x, y and visibility, with a flag that is no coordinate."""
    keypoint_values = values[BOX_COORDINATE_COUNT:]
    flags = set(keypoint_values[2::3].tolist())
    return len(keypoint_values) % 3 == 0 and VISIBLE_KEYPOINT_FLAG in flags and flags <= {0, 1, VISIBLE_KEYPOINT_FLAG}


def _parse_annotation(fields: Sequence[str], class_names: Mapping[int, str], is_pose: bool) -> Annotation | None:
    """Parse a class ID, then a box, a box with keypoints or a polygon, then an optional confidence or track ID.

    Return None for an empty box.
    """
    class_field, *coordinate_fields = fields
    try:
        class_id = float(class_field)
        coordinates = np.array(coordinate_fields, float)
    except ValueError:
        raise ValueError("it must be numbers with decimal points, separated by spaces") from None
    if is_pose or _has_keypoint_flags(coordinates):
        coordinates = coordinates[:BOX_COORDINATE_COUNT]
    elif len(coordinates) % 2:
        coordinates = coordinates[:-1]
    if not class_id.is_integer() or int(class_id) not in class_names:
        valid_ids = ", ".join(map(str, list(class_names)[:MAX_NAMES_IN_MESSAGE]))
        raise ValueError(f"the class {class_field} is unknown; the classes are {valid_ids}")
    if len(coordinates) < BOX_COORDINATE_COUNT:
        raise ValueError("it has too few coordinates for a box or a polygon")
    if not (np.abs(coordinates - 0.5) <= 0.75).all():  # Tools export objects that extend slightly past the border.
        raise ValueError("its coordinates must be fractions of the image's width and height, from 0 to 1")
    class_name = class_names[int(class_id)]
    if len(coordinates) > BOX_COORDINATE_COUNT:
        return Annotation(class_name, [coordinates])
    center, size = coordinates.reshape(2, 2)
    return Annotation(class_name, None, corners=center + np.outer((-0.5, 0.5), size)) if size.any() else None
