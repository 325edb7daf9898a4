"""Recognizes exports that have no reader, so that the error names them and no other reader misreads them."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from firenet_tf.data.formats.label_files import contains_text
from firenet_tf.errors import InputError


class _Signature(NamedTuple):
    description: str
    name_pattern: str
    markers: tuple[str, ...] = ()
    """If there are any, the file contains one of them."""


_SIGNATURES = (
    _Signature("CVAT's own XML", "*.xml", ("<annotations>",)),
    _Signature("Datumaro's JSON", "*.json", ('"dm_format_version"', '"label_id"')),
    _Signature("Label Studio's own JSON", "*.json", ('"from_name"', '"annotation_id"')),
    _Signature("Label Studio's CSV", "*.[ct]sv", ("annotation_id",)),
    _Signature("a Label Studio brush mask, which does not name its image", "task-*-annotation-*"),
    _Signature("the label map of a CamVid, Cityscapes or KITTI export", "label_colors.txt"),
    _Signature("VGG Image Annotator's JSON", "*.json", ('"shape_attributes"',)),
    _Signature("Create ML's JSON", "*.createml.json"),
    _Signature("Roboflow's multi-label CSV", "_classes.csv", ("filename",)),
    _Signature("a table of boxes", "_annotations.[ct][sx][vt]"),
    _Signature("Ultralytics' NDJSON", "*.ndjson"),
)


def reject_unsupported_file(path: Path) -> None:
    """Raise `InputError` if `path` is a label file in a known format that has no reader."""
    for description, name_pattern, markers in _SIGNATURES:
        if fnmatchcase(path.name.lower(), name_pattern) and (not markers or contains_text(path, *markers)):
            raise InputError(
                f"{path} is {description}. That format is not supported; export as COCO, YOLO or Pascal VOC"
            )
