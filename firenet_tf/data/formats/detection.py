"""Detects the annotation format of a directory from its files, and calls that format's reader."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.formats import DataFormat
from firenet_tf.data.formats.coco import find_coco_files, read_coco, read_coco_directory
from firenet_tf.data.formats.csv_index import INDEX_FILE, read_csv_index
from firenet_tf.data.formats.file_index import FileIndex
from firenet_tf.data.formats.image_folder import read_class_directories
from firenet_tf.data.formats.label_map import LABEL_MAP_FILE_NAMES
from firenet_tf.data.formats.labelme import find_labelme_files, read_labelme
from firenet_tf.data.formats.segmentation_masks import find_mask_files, read_mask_directory
from firenet_tf.data.formats.unsupported import reject_unsupported_file
from firenet_tf.data.formats.voc import find_voc_files, read_voc
from firenet_tf.data.formats.yolo import find_yolo_files, read_yolo
from firenet_tf.data.public.download import PUBLIC_INDEX
from firenet_tf.errors import InputError


class _Reader(NamedTuple):
    format_name: str
    """The value of `format` in `data check --json`."""
    find_files: Callable[[FileIndex], Sequence[Path]]
    read: Callable[[FileIndex], tuple[list[Example], list[str]]]
    """Returns the examples and the dataset's warnings."""


def _read_image_classes(file_index: FileIndex) -> tuple[list[Example], list[str]]:
    """This is the last format that detection tries, so its error lists them all."""
    if examples := read_class_directories(file_index):
        return list(examples), []
    raise InputError(
        f"{file_index.root} has no labels in a supported format: an {INDEX_FILE}, masks with a classes.txt, COCO, "
        "YOLO, LabelMe, Pascal VOC, or a directory per class, such as fire/ and no_fire/. "
        "If the photos show no fire, move them into no_fire/"
    )


_READERS: dict[DataFormat, _Reader] = {
    "masks": _Reader("mask folder", find_mask_files, read_mask_directory),
    "coco": _Reader("COCO", find_coco_files, read_coco_directory),
    "labelme": _Reader("LabelMe", find_labelme_files, read_labelme),
    "yolo": _Reader("YOLO", find_yolo_files, read_yolo),
    "voc": _Reader("Pascal VOC", find_voc_files, read_voc),
    "class-directories": _Reader("a folder a class", lambda file_index: file_index.image_paths, _read_image_classes),
}
_DETECTION_ORDER: tuple[DataFormat, ...] = ("coco", "labelme", "yolo", "voc")
_FORMATS_BY_SUFFIX: dict[str, DataFormat] = {".csv": "csv", ".json": "coco", ".yaml": "yolo", ".yml": "yolo"}
_LABEL_FILE_SUFFIXES = (".csv", ".json", ".txt", ".xml")


def detect_and_read_dataset(path: Path, data_format: DataFormat | None = None) -> Dataset:
    """Read the dataset at `path`: a directory, or the CSV index, COCO file or `data.yaml` to use in a directory.

    A `data_format` overrides detection.
    """
    if path.is_dir():
        return _read_directory(path, data_format)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        raise InputError(f"{path} is an archive; extract it, and give the directory")
    file_format = _FORMATS_BY_SUFFIX.get(suffix)
    if file_format is None:
        reject_unsupported_file(path)
        return _read_directory(path.parent, data_format)
    if data_format not in (None, file_format):
        raise InputError(f"--data-format {data_format} takes a directory, but {path} is a {suffix} file")
    if file_format == "csv":
        return _read_csv_dataset(path)
    if file_format == "yolo":
        return _build_dataset(path.parent, "yolo", *read_yolo(FileIndex(path.parent), path))
    directory = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    return _build_dataset(directory, "coco", read_coco(FileIndex(directory), [path]), [])


def _read_directory(directory: Path, data_format: DataFormat | None) -> Dataset:
    if data_format in (None, "csv"):
        if index_path := next((path for path in directory.iterdir() if path.name.lower() == INDEX_FILE), None):
            return _read_csv_dataset(index_path)
        if data_format:
            raise InputError(f"--data-format is csv, but {directory} has no {INDEX_FILE}")

    file_index = FileIndex(directory)
    detection_warnings: list[str] = []
    if data_format is None:
        data_format, detection_warnings = _detect_format(file_index)
    elif not _READERS[data_format].find_files(file_index) and not (
        data_format == "voc" and find_mask_files(file_index)
    ):
        raise InputError(f"--data-format is {data_format}, but {directory} has no label files in that format")
    examples, warnings = _READERS[data_format].read(file_index)
    return _build_dataset(directory, data_format, examples, detection_warnings + warnings)


def _detect_format(file_index: FileIndex) -> tuple[DataFormat, list[str]]:
    """Return the format to read, and a warning about the label files that it leaves unread."""
    formats = [data_format for data_format in _DETECTION_ORDER if _READERS[data_format].find_files(file_index)]
    has_label_map = bool(file_index.find_by_name(*LABEL_MAP_FILE_NAMES))
    has_masks = bool(find_mask_files(file_index))
    if has_masks and has_label_map:
        # The Pascal VOC reader reads masks too.
        formats = ["voc" if "voc" in formats else "masks", *(name for name in formats if name != "voc")]
    if formats:
        data_format, *other_formats = formats
        return data_format, [
            f"{file_index.root} also has {_READERS[name].format_name} labels, which --data-format {name} reads"
            for name in other_formats
        ]

    for path in file_index.paths:
        reject_unsupported_file(path)
    if has_masks or (has_label_map and file_index.find_images_under("images")):
        return "masks", []  # This reader reports the missing label map, or each missing mask.
    unread_paths = [path for path in file_index.find_by_suffix(*_LABEL_FILE_SUFFIXES) if not _is_documentation(path)]
    return "class-directories", [
        f"{path} is not read; the classes come from directory and file names" for path in unread_paths[:1]
    ]


def _is_documentation(path: Path) -> bool:
    return path.name.lower().startswith(("readme", "license", "licence"))


def _read_csv_dataset(index_path: Path) -> Dataset:
    examples = read_csv_index(index_path.parent, index_path)
    is_public = index_path.read_bytes() == PUBLIC_INDEX.read_bytes()
    return Dataset(index_path.parent.resolve().name, examples, is_public=is_public)


def _build_dataset(directory: Path, data_format: DataFormat, examples: list[Example], warnings: list[str]) -> Dataset:
    format_name = _READERS[data_format].format_name
    return Dataset(directory.resolve().name, tuple(examples), format_name=format_name, warnings=tuple(warnings))
