"""Reads text files that list the images of a split, as Darknet, CVAT, Pascal VOC and MMSegmentation write them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from firenet_tf.data.dataset import SPLITS, parse_split
from firenet_tf.data.formats.file_index import FileIndex
from firenet_tf.data.formats.label_files import read_nonempty_lines
from firenet_tf.errors import InputError


def read_split_lists(file_index: FileIndex, image_paths: Sequence[Path]) -> tuple[dict[Path, str], list[str]]:
    """Return the split of each of `image_paths` that a file such as `val.txt` lists, and warnings.

    Train overrides other splits.
    """
    image_stems = {path.stem.lower() for path in image_paths}  # `test.txt` may be the label file of `test.jpg`.
    list_paths = [path for path in file_index.find_by_suffix(".txt") if path.stem.lower() not in image_stems]
    splits_by_image: dict[Path, str] = {}
    warnings = []
    for split in reversed(SPLITS):
        for list_path in (path for path in list_paths if parse_split(path.stem) == split):
            listed_paths, list_warnings = read_image_list(file_index.restrict_images(image_paths), list_path)
            splits_by_image |= dict.fromkeys(listed_paths, split)
            warnings += list_warnings
    return splits_by_image, warnings


def read_image_list(file_index: FileIndex, list_path: Path) -> tuple[list[Path], list[str]]:
    """Return the images that `list_path` has a line for, and a warning if some lines match none."""
    matches = {
        line: _resolve_first(file_index, (line, line.split()[0]), list_path) for line in read_nonempty_lines(list_path)
    }
    unmatched_lines = [line for line, path in matches.items() if path is None]
    warnings = []
    if unmatched_lines:
        warnings.append(
            f"{len(unmatched_lines):,} of the {len(matches):,} lines in {list_path} match no single image, "
            f"such as {unmatched_lines[0][:200]!r}"
        )
    return list(filter(None, matches.values())), warnings


def _resolve_first(file_index: FileIndex, references: Iterable[str], list_path: Path) -> Path | None:
    for reference in references:
        with suppress(InputError):
            return file_index.resolve_image(reference, list_path)
    return None
