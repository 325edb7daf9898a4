"""Reads and writes the versioned JSON files of a review."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from firenet_tf.errors import InputError
from firenet_tf.utils.files import write_durably

LOCK_FILE = ".review.lock"


class VersionedFile(BaseModel):
    format_version: Literal[1] = 1


def read_versioned_file[Content: VersionedFile](path: Path, model: type[Content]) -> Content:
    """Return the content of `path`, or the defaults of `model` if it does not exist."""
    try:
        return model.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return model()
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"] == ("format_version",):
            raise InputError(f"{path} has format_version {first_error['input']}; upgrade FireNet to read it") from error
        detail = " ".join([*map(str, first_error["loc"]), first_error["msg"]])
        raise InputError(f"cannot read {path} ({detail}); repair it or move it away") from error


@contextmanager
def update_versioned_file[Content: VersionedFile](path: Path, model: type[Content]) -> Iterator[Content]:
    """Yield the content of `path` under an interprocess lock, and write it back atomically if the block succeeds."""
    with FileLock(path.with_name(LOCK_FILE)):
        content = read_versioned_file(path, model)
        yield content
        write_durably(path, content.model_dump_json(indent=1).encode())
