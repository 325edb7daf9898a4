"""An index of the files in a dataset's directory, for pairing images with their label files."""

import copy
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

from firenet_tf.errors import InputError
from firenet_tf.imaging.io import IMAGE_SUFFIXES
from firenet_tf.utils.files import walk_directory

type PairingKey = tuple[str, ...]
"""Directory names and a file stem, which are equal for an image and its label file."""

_URL_SYNTAX = re.compile(r"^/data/local-files/\?d=|\?.*")
"""Label Studio's prefix for local storage, or a query string."""
_UPLOAD_PREFIX = re.compile(r"(?<![^\\/])[0-9a-f]{8}(-|__)(?=[^\\/]*$)")
"""Label Studio prepends a hash to the name of each uploaded file."""


class FileIndex:
    """Every file under `root`, sorted. Names match case-insensitively, and are given to its methods in lower case."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths = [directory / name for directory, names in walk_directory(root) for name in names]
        self._index_images(self.find_by_suffix(*IMAGE_SUFFIXES))

    def restrict_images(self, image_paths: Iterable[Path]) -> FileIndex:
        """Return a copy whose only images are `image_paths`, so that no reference resolves to a mask."""
        restricted = copy.copy(self)
        restricted._index_images(image_paths)
        return restricted

    def _index_images(self, image_paths: Iterable[Path]) -> None:
        self.image_paths = list(image_paths)
        self._images_by_name = group_by_key(self.image_paths, lambda path: _normalize_name(path.name))
        self._images_by_stem = group_by_key(self.image_paths, lambda path: _normalize_name(path.stem))

    def find_by_suffix(self, *suffixes: str) -> list[Path]:
        """Return the files with one of `suffixes`, which include the dot."""
        return [path for path in self.paths if path.suffix.lower() in suffixes]

    def find_by_name(self, *names: str) -> list[Path]:
        """Return the files with one of `names`, the shallowest first."""
        return sorted((path for path in self.paths if path.name.lower() in names), key=lambda path: len(path.parts))

    def find_images_under(self, *directory_names: str) -> list[Path]:
        """Return the images at any depth below a directory with one of `directory_names`."""
        names = set(directory_names)
        return [path for path in self.image_paths if names.intersection(self.get_parent_names(path))]

    def get_parent_names(self, path: Path) -> list[str]:
        """Return the names of the directories between `root` and `path`, in lower case."""
        return [name.lower() for name in path.parts[len(self.root.parts) : -1]]

    def get_pairing_key(self, path: Path, ignored_directories: Collection[str]) -> PairingKey:
        """Return the parent names of `path`, except `ignored_directories`, followed by its stem.

        The stem is percent-decoded, and that of `a.jpg.txt` is `a`.
        """
        parent_names = [name for name in self.get_parent_names(path) if name not in ignored_directories]
        stem = _normalize_name(unquote(path.stem))
        inner_stem, dot, inner_suffix = stem.rpartition(".")
        return *parent_names, inner_stem if dot + inner_suffix in IMAGE_SUFFIXES else stem

    def resolve_image(self, reference: str, label_path: Path, directory_hints: Collection[str] = ()) -> Path:
        """Return the image that `label_path` refers to as `reference`, a stem, a URL or a path on another machine.

        Images with that file name are ranked by how many trailing directories they share with `reference`, then by how
        many directories they share with `label_path` and `directory_hints`, and then by least depth.

        Raises:
            InputError: No image has that name, or the best two are tied.
        """
        reference_directories, matches = self._match_reference(reference)
        related_directories = {*self.get_parent_names(label_path), *directory_hints}

        def compute_rank(path: Path) -> tuple[int, int, int]:
            directories = self.get_parent_names(path)
            suffix_length = _count_common_suffix(directories, reference_directories)
            return suffix_length, len(related_directories.intersection(directories)), -len(directories)

        candidates = sorted(matches, key=compute_rank, reverse=True)
        if not candidates:
            raise InputError(f"{label_path} refers to {reference}, and there is no such image in {self.root}")
        if len(candidates) > 1 and compute_rank(candidates[0]) == compute_rank(candidates[1]):
            raise InputError(f"{label_path} refers to {reference}, which could be {candidates[0]} or {candidates[1]}")
        return candidates[0]

    def _match_reference(self, reference: str) -> tuple[list[str], list[Path]]:
        """Return the directory names in `reference`, and the images with its file name. Literal matches win."""
        url_path = _URL_SYNTAX.sub("", reference)
        for path in (reference, unquote(url_path), _UPLOAD_PREFIX.sub("", unquote(url_path))):
            *directories, name = re.split(r"[\\/]+", _normalize_name(path))
            if matches := self._images_by_name.get(name) or self._images_by_stem.get(name):
                return directories, matches
        return [], []


def _normalize_name(name: str) -> str:
    """MacOS stores accented names decomposed."""
    return unicodedata.normalize("NFC", name).lower()


def group_by_key[Key](paths: Iterable[Path], get_key: Callable[[Path], Key]) -> dict[Key, list[Path]]:
    """Group `paths` by `get_key`, preserving their order."""
    groups = defaultdict(list)
    for path in paths:
        groups[get_key(path)].append(path)
    return dict(groups)


def _count_common_suffix(first: list[str], second: list[str]) -> int:
    length = 0
    for first_name, second_name in zip(reversed(first), reversed(second), strict=False):
        if first_name != second_name:
            break
        length += 1
    return length
