"""Undelivered alerts on disk, which outlast the run that raised them."""

import json
from contextlib import suppress
from typing import Any

from firenet_tf.flight.writers.directory import OutputDirectory
from firenet_tf.utils.files import write_durably

OUTBOX_DIRECTORY = ".outbox"


class Outbox:
    """One JSON file for each event's latest undelivered message on one `channel`. Thread-safe for different keys."""

    def __init__(self, directory: OutputDirectory, channel: str) -> None:
        self._directory = directory
        self._path = directory.path / OUTBOX_DIRECTORY / channel

    def put_message(self, uid: str, message: dict[str, Any]) -> None:
        with self._directory.catch_write_errors(OUTBOX_DIRECTORY):
            self._path.mkdir(parents=True, exist_ok=True)
            write_durably(self._path / f"{uid}.json", json.dumps(message).encode())

    def remove_message(self, uid: str) -> None:
        with self._directory.catch_write_errors(OUTBOX_DIRECTORY):
            (self._path / f"{uid}.json").unlink(missing_ok=True)

    def load_messages(self) -> dict[str, dict[str, Any]]:
        """Return the messages by UID, the oldest first. A file that is not JSON is left where it is."""
        messages = {}
        for path in sorted(self._path.glob("[!.]*.json"), key=lambda path: path.stat().st_mtime_ns):
            with suppress(OSError, ValueError):
                messages[path.stem] = json.loads(path.read_bytes())
        return messages
