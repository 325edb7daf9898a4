"""Append-only JSON Lines files that survive a kill, a power loss and a full disk."""

import errno
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from firenet_tf.utils.files import write_durably

CHUNK_BYTES = 1 << 20


class LogPosition(NamedTuple):
    """Identifies a prefix of a file."""

    size: int = 0
    crc32: int = 0


class JsonLinesWriter:
    """Opens `path`, and discards what follows `position`."""

    def __init__(self, path: Path, position: LogPosition) -> None:
        self.position = position
        self._file = path.open("ab", buffering=0)
        self._file.truncate(position.size)

    def append(self, record: object) -> None:
        """Write one whole line in one system call, or none of it."""
        data = (json.dumps(record) + "\n").encode()
        if self._file.write(data) < len(data):
            self._file.truncate(self.position.size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.position = LogPosition(self.position.size + len(data), zlib.crc32(data, self.position.crc32))

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def has_prefix(path: Path, position: LogPosition) -> bool:
    crc32 = 0
    with suppress(FileNotFoundError), path.open("rb") as file:
        while chunk := file.read(min(CHUNK_BYTES, position.size - file.tell())):
            crc32 = zlib.crc32(chunk, crc32)
    return crc32 == position.crc32


def read_json_lines(path: Path, offset: int = 0) -> Iterator[dict[str, Any]]:
    """Yield the records from byte `offset` on. A missing file has none, and a truncated line is skipped."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            with suppress(ValueError):
                if isinstance(record := json.loads(line), dict):
                    yield record


def rewrite_json_lines(path: Path, records: list[dict[str, Any]]) -> JsonLinesWriter:
    """Replace the content of `path` atomically with `records`, and open it for appending."""
    content = "".join(json.dumps(record) + "\n" for record in records).encode()
    write_durably(path, content)
    return JsonLinesWriter(path, LogPosition(len(content), zlib.crc32(content)))
