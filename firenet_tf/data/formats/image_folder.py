"""Reads a directory per class: `fire/`, `no_fire/`, `smoke/` and `unlabelled/`, inside or around split directories."""

import re
from collections.abc import Mapping

from firenet_tf.classes import Label
from firenet_tf.data.dataset import DEFAULT_GROUP, NEGATIVE, AnnotationType, Example, infer_split
from firenet_tf.data.formats.file_index import FileIndex
from firenet_tf.errors import InputError

_FIRE = "(forest|wild)?(fire|flame)s?"
_ANNOTATION_TYPES_BY_PATTERN: dict[str, Mapping[Label, AnnotationType]] = {
    rf"{_FIRE}|positives?|yes|1": {"fire": "yes"},
    r"smoke": {"smoke": "yes"},
    rf"{_FIRE}(and)?smoke|smoke(and)?{_FIRE}|both": {"fire": "yes", "smoke": "yes"},
    rf"(no|non|not|without)({_FIRE}|smoke)": NEGATIVE,
    r"negatives?|no|none|0|normal|neutral|clear|background|default|others?": NEGATIVE,
    r"unlabell?ed|nolabel": {},
}


def parse_class_directory(name: str) -> Mapping[Label, AnnotationType] | None:
    """Return the annotation types that a directory `name` such as `No_Fire images` implies, or None if no class."""
    normalized_name = re.sub(r"[\W_]|images?$", "", name.lower())
    for pattern, annotation_types in _ANNOTATION_TYPES_BY_PATTERN.items():
        if re.fullmatch(pattern, normalized_name):
            return annotation_types
    return None


def read_class_directories(file_index: FileIndex) -> tuple[Example, ...]:
    """Return an example for each image, or none if no image has a class. Raise `InputError` if only some have."""
    examples = []
    unclassified_paths = []
    for path in file_index.image_paths:
        parent_names = file_index.get_parent_names(path)
        annotation_types = _infer_annotation_types(parent_names, path.stem)
        if annotation_types is None:
            unclassified_paths.append(path)
        else:
            examples.append(Example(path, DEFAULT_GROUP, infer_split(parent_names), annotation_types))
    if examples and unclassified_paths:
        first_path, *other_paths = unclassified_paths
        others = f" and {len(other_paths):,} more" if other_paths else ""
        raise InputError(
            f"cannot infer the class of {first_path}{others}; "
            "put every image under a directory named fire, smoke, no_fire or unlabelled"
        )
    return tuple(examples)


def _infer_annotation_types(parent_names: list[str], stem: str) -> Mapping[Label, AnnotationType] | None:
    """Return the class of the innermost directory that names one, or else of the prefix of a `stem` like `fire_01`."""
    # Innermost first, since a full dataset is often named "fire". Numeric names last, since they are often batches.
    directory_names = parent_names[::-1]
    directory_names.sort(key=str.isdecimal)
    stem_prefixes = re.findall(r"^\D+", stem)
    for name in directory_names + stem_prefixes:
        annotation_types = parse_class_directory(name)
        if annotation_types is not None:
            return annotation_types
    return None
