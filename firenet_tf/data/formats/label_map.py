"""Parses label maps such as `classes.txt`, which name the class of each mask value or color."""

import re
from pathlib import Path
from typing import NamedTuple

from firenet_tf.classes import parse_label
from firenet_tf.data.formats.label_files import read_text
from firenet_tf.errors import InputError

LABEL_MAP_FILE_NAMES = ("classes.txt", "labelmap.txt", "class_names.txt", "_classes.csv", "class_dict.csv")
MAX_LINE_LENGTH = 200
"""This limits the backtracking of the patterns below."""

_SEPARATOR = r"[\s,;:=]+"
_RGB = rf"\(?(?P<red>\d+){_SEPARATOR}(?P<green>\d+){_SEPARATOR}(?P<blue>\d+)\)?"
_COLOR_LINE = re.compile(rf"(?P<name>.+?){_SEPARATOR}({_RGB}(:.*)?|#(?P<hex>[0-9a-fA-F]{{6}}))")
_VALUE_LINE = re.compile(
    rf"(?P<leading_value>\d+){_SEPARATOR}(?P<trailing_name>.+)|(?P<leading_name>.+?){_SEPARATOR}(?P<trailing_value>\d+)"
)
_HEADER_LINE = re.compile(
    rf"pixel value{_SEPARATOR}class|class{_SEPARATOR}pixel value|name{_SEPARATOR}r{_SEPARATOR}g{_SEPARATOR}b",
    re.IGNORECASE,
)


class LabelMap(NamedTuple):
    """The content of the label map at `path`."""

    path: Path
    class_names: dict[int, str]
    """By mask value, or by 0xRRGGBB if `has_colors`."""
    has_colors: bool = False


def read_label_map(path: Path) -> LabelMap:
    """Parse one class per line: names in order from value 0, values as in `1 fire`, or colors as in `fire 255,0,0`."""
    lines = _read_class_lines(path)
    color_matches = list(filter(None, map(_COLOR_LINE.fullmatch, lines)))
    value_matches = list(filter(None, map(_VALUE_LINE.fullmatch, lines)))
    if lines and len(color_matches) == len(lines):
        class_names = dict(map(_parse_color_entry, color_matches))
    elif lines and len(value_matches) == len(lines):
        class_names = dict(map(_parse_value_entry, value_matches))
    elif color_matches or path.suffix.lower() == ".csv":
        raise InputError(f"{path} must have a name and its value on every line, or a name and its colour")
    else:
        class_names = dict(enumerate(lines))
    if len(class_names) < len(lines):
        raise InputError(f"{path} gives two classes the same value")
    if parse_label(class_names.get(0, "")):
        raise InputError(f"{path} starts with {class_names[0]}, which would be value 0; put background before it")
    return LabelMap(path, class_names, has_colors=bool(color_matches))


def _read_class_lines(path: Path) -> list[str]:
    """Return the lines of `path` without quotes and outer separators, except blank lines, comments and headers."""
    lines = [line.strip().strip(",;:").strip() for line in read_text(path).replace('"', "").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#") and not _HEADER_LINE.fullmatch(line)]
    if any(len(line) > MAX_LINE_LENGTH for line in lines):
        raise InputError(f"{path} has a line of over {MAX_LINE_LENGTH} characters; write one class per line")
    return lines


def _parse_color_entry(match: re.Match[str]) -> tuple[int, str]:
    if match["hex"]:
        return int(match["hex"], 16), match["name"]
    return int(match["red"]) << 16 | int(match["green"]) << 8 | int(match["blue"]), match["name"]


def _parse_value_entry(match: re.Match[str]) -> tuple[int, str]:
    return int(match["leading_value"] or match["trailing_value"]), match["trailing_name"] or match["leading_name"]
