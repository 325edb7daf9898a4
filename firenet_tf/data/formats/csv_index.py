"""Reads the CSV index format ("corpus"): a directory whose `index.csv` has a row for each image."""

import csv
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast, get_args

from firenet_tf.classes import LABELS, Label, parse_label
from firenet_tf.data.dataset import DEFAULT_GROUP, AnnotationType, Example, parse_split
from firenet_tf.data.formats.mask_images import read_binary_mask, read_multiclass_mask
from firenet_tf.errors import InputError

INDEX_FILE = "index.csv"
DELIMITERS = ",;\t|"
TWO_CLASS_VALUES: dict[Label, tuple[int, ...]] = {"fire": (1, 127, 128), "smoke": (2, 254, 255)}
TWO_CLASS_HINT = "fire is 1 or 127, smoke is 2 or 254, and background is 0"


def read_csv_index(directory: Path, index_path: Path | None = None) -> tuple[Example, ...]:
    """Return the examples under `directory` that `index_path` lists. The default index is the directory's own."""
    index_path = index_path or directory / INDEX_FILE
    return tuple(
        _parse_example(row, directory, f"{index_path}, line {line_number}")
        for line_number, row in read_index_rows(index_path)
    )


def read_index_rows(index_path: Path) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and content of each nonempty row. Keys are the column names in lower case."""
    try:
        rows = _parse_rows(index_path.read_text(encoding="utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise InputError(f"{index_path} is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {index_path}: {error}") from error
    if rows is None:
        raise InputError(f"{index_path} has no header with the columns image, and fire or smoke; it must be UTF-8 CSV")
    return rows


def _parse_rows(lines: Sequence[str]) -> list[tuple[int, dict[str, str]]] | None:
    """Find the header line and its delimiter, and parse the lines after it. Return None if there is no header."""
    for header_line_number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = [parse_label(cell) or cell.strip().lower() for cell in header]
            if "image" not in columns or set(LABELS).isdisjoint(columns):
                continue
            reader = csv.reader(lines[header_line_number:], delimiter=delimiter, skipinitialspace=True)
            return [
                (header_line_number + reader.line_num, dict(zip(columns, map(str.strip, cells), strict=False)))
                for cells in reader
                if "".join(cells).strip() and cells != header
            ]
    return None


def _parse_example(row: Mapping[str, str], directory: Path, location: str) -> Example:
    """Return the example of `row`. `location` names its file and line in error messages."""

    def resolve_path(column: str) -> Path:
        if not row.get(column):
            raise InputError(f"{location}: the {column} column is empty")
        return directory / row.get("source", "") / row[column].replace("\\", "/")

    annotation_types: dict[Label, AnnotationType] = {}
    for label in LABELS:
        if value := row.get(label, "").lower():
            if value not in get_args(AnnotationType):
                raise InputError(f"{location}: {label} is {row[label]!r}; write mask, yes or no, or leave it empty")
            annotation_types[label] = cast(AnnotationType, value)
    split = parse_split(row.get("split", ""))
    if row.get("split") and not split:
        raise InputError(f"{location}: the split is {row['split']!r}; write train, val or test")

    image_path = resolve_path("image")
    group = row.get("group") or DEFAULT_GROUP
    mask_labels = [label for label, annotation_type in annotation_types.items() if annotation_type == "mask"]
    if not mask_labels:
        return Example(image_path, group, split, annotation_types)
    if len(mask_labels) == 1:
        read_masks = partial(read_binary_mask, resolve_path("mask"), mask_labels[0])
    else:
        read_masks = partial(read_multiclass_mask, resolve_path("mask"), TWO_CLASS_VALUES, TWO_CLASS_HINT)
    return Example(image_path, group, split, annotation_types, read_masks)
