"""Validates the class names in a dataset against FireNet's labels."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from firenet_tf.classes import Label, parse_label
from firenet_tf.data.formats.image_folder import parse_class_directory
from firenet_tf.errors import InputError

IGNORE_NAMES = frozenset({"ignore", "__ignore__", "_ignore_", "void", "unlabeled", "unlabelled"})
"""Classes whose pixels are excluded from training and evaluation."""
MAX_NAMES_IN_MESSAGE = 12
_RESERVED_WORDS = ("fire", "flame", "smoke")


def find_labels(class_names: Iterable[str], source_path: Path) -> list[Label]:
    """Return the sorted labels among the `class_names` from `source_path`. Raise `InputError` if there are none."""
    unique_names = list(dict.fromkeys(class_names))
    labels = sorted(set(filter(None, map(parse_label, unique_names))))
    if not labels:
        listed_names = ", ".join(unique_names[:MAX_NAMES_IN_MESSAGE]) or "nothing"
        raise InputError(f"{source_path} names neither fire nor smoke, only: {listed_names}")
    return labels


def check_class_name(name: str, source_path: Path) -> str | None:
    """Return a warning if the class `name` from `source_path` is unknown, and so is treated as background.

    Raises:
        InputError: `name` is empty, or is unknown but resembles a label, as `thin smoke` does.
    """
    normalized_name = unicodedata.normalize("NFKC", name).strip().lower().strip("_")
    if not name.strip():
        raise InputError(f"{source_path} has a class with an empty name")
    is_background = "no" in (parse_class_directory(normalized_name) or {}).values()
    if parse_label(name) or normalized_name in IGNORE_NAMES or is_background:
        return None
    contains_label = any(word in normalized_name for word in _RESERVED_WORDS)
    if contains_label or get_close_matches(normalized_name, _RESERVED_WORDS, cutoff=0.75):
        raise InputError(f"{source_path} has the unknown class {name!r}; rename it to fire, smoke or a dissimilar name")
    return f"{source_path} has the unknown class {name!r}, which counts as background"
