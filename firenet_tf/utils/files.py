"""Atomic writes, directory locks and directory traversal."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from firenet_tf.errors import InputError

OUTPUT_MARKER = ".firenet-overlays"
"""Marks a directory of images that FireNet wrote, so that a search for inputs skips it."""
SYSTEM_DIRECTORIES = frozenset({"$recycle.bin", "system volume information", "__macosx", "@eadir", "lost+found"})


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block exits without an exception."""
    temporary_path = path.with_name(f".partial.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    """Write `content` to `path` as JSON, atomically, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=indent), encoding="utf-8")


def write_durably(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically and with `fsync`, so that a power loss leaves no truncated file."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it exclusively. The operating system releases the lock if the process dies."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"another run is using {directory}; wait for it, or give another --out") from error
    with lock:
        yield


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `name.1.ext`, `name.2.ext`, ... that does not exist."""
    candidates = (path.with_stem(f"{path.stem}.{index}") if index else path for index in count())
    return next(candidate for candidate in candidates if not candidate.exists())


def walk_directory(root: Path, on_error: Callable[[OSError], object] | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Yield `root` and each directory under it once, in sorted order, with the sorted names of its files.

    Symbolic links are followed. Hidden entries, `SYSTEM_DIRECTORIES` and subdirectories with an `OUTPUT_MARKER` are
    skipped. `on_error` receives the error for a directory that cannot be listed.
    """
    visited_paths: set[str] = set()
    for directory, subdirectory_names, file_names in os.walk(root, onerror=on_error, followlinks=True):
        real_path = os.path.realpath(directory)
        is_root = not visited_paths
        if real_path in visited_paths or (OUTPUT_MARKER in file_names and not is_root):
            subdirectory_names.clear()
            continue
        visited_paths.add(real_path)
        subdirectory_names[:] = sorted(
            name for name in subdirectory_names if not name.startswith(".") and name.lower() not in SYSTEM_DIRECTORIES
        )
        yield Path(directory), sorted(name for name in file_names if not name.startswith("."))
