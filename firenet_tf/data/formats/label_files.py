"""Reads the text and JSON of label files, with a size limit and errors that name the file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from firenet_tf.errors import InputError

MAX_LABEL_FILE_MB = 1000
CHUNK_BYTES = 2**26


def read_text(path: Path) -> str:
    """Return the content of a UTF-8 file, without any byte order mark."""
    if path.stat().st_size > MAX_LABEL_FILE_MB * 10**6:
        raise InputError(f"{path} is over the limit of {MAX_LABEL_FILE_MB} MB for a label file; split it")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error


def read_nonempty_lines(path: Path) -> list[str]:
    """Return the stripped lines of a UTF-8 file, except blank ones."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_json[Schema: BaseModel](path: Path, schema: type[Schema], format_name: str) -> Schema:
    """Parse `path` as `schema`. The error message has `format_name` and the first invalid field."""
    try:
        return schema.model_validate_json(read_text(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(map(str, first_error["loc"]))
        reason = f"{field} {first_error['msg']}".lstrip()
        raise InputError(f"{path} is not {format_name}: {reason}") from error


def read_consistent_files[Content](paths: Sequence[Path], read_file: Callable[[Path], Content]) -> Content:
    """Return `read_file` of the first of `paths`. Raise `InputError` if another at the same depth differs."""
    content = read_file(paths[0])
    for path in paths[1:]:
        is_counterpart = len(path.parts) == len(paths[0].parts) and path.name.lower() == paths[0].name.lower()
        if is_counterpart and read_file(path) != content:
            raise InputError(f"{paths[0]} and {path} list different classes; make them equal, or give one directory")
    return content


def contains_text(path: Path, *markers: str) -> bool:
    """Search the bytes of `path` for any of the ASCII `markers`, without parsing.

    A truncated or UTF-16 file matches too, so that the format's reader can report what is wrong with it.
    """
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            content = chunk.replace(b"\0", b"")
            if any(marker.encode() in content for marker in markers):
                return True
    return False
