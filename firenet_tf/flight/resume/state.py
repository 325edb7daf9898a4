"""The JSON files in the state directory: a manifest of the run, and its checkpoints."""

import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG
from typing import Any, Literal

from pydantic import TypeAdapter

from firenet_tf.flight.results import DETECTIONS_FILE
from firenet_tf.flight.sources import Source
from firenet_tf.flight.unconfirmed import UnconfirmedList
from firenet_tf.flight.writers.coco import CocoDataset
from firenet_tf.flight.writers.directory import STATE_DIRECTORY
from firenet_tf.flight.writers.json_lines import LogPosition, has_prefix
from firenet_tf.flight.writers.summary import RunSummary
from firenet_tf.utils.files import write_durably

DELIVERIES_FILE = "deliveries.jsonl"
MANIFEST_FILE = "manifest.json"
CHECKPOINT_FILE = "checkpoint.json"
PREVIOUS_CHECKPOINT_FILE = "checkpoint.previous.json"
DURABLE_CHECKPOINT_FILE = "checkpoint.durable.json"


@dataclass(frozen=True)
class InputEntry:
    name: str
    path: str
    """Absolute; for a URL, its name."""
    fingerprint: str | None

    @classmethod
    def from_source(cls, source: Source) -> InputEntry:
        if source.url:
            return cls(source.name, source.name, None)
        return cls(source.name, os.path.abspath(source.path), compute_fingerprint(source.path))


@dataclass(kw_only=True)
class Manifest:
    format_version: Literal[1] = 1
    run_id: str = field(default_factory=lambda: secrets.token_hex(8))
    """Makes the UIDs of alerts unique across runs."""
    settings: dict[str, Any]
    """All that affects the results, by the name of its option."""
    inputs: list[InputEntry]
    has_stream: bool
    has_webhook: bool


@dataclass(kw_only=True)
class Checkpoint:
    """The state of a run after the first `completed_count` inputs of its manifest."""

    completed_count: int = 0
    detections_position: LogPosition = field(default_factory=LogPosition)
    tracker: dict[str, Any] | None = None
    first_photo_time: str | None = None
    summary: RunSummary = field(default_factory=RunSummary)
    unconfirmed: UnconfirmedList = field(default_factory=UnconfirmedList)
    coco: CocoDataset | None = None


def compute_fingerprint(path: str | Path) -> str | None:
    """Return a value that changes when the file does, or None if `path` does not exist."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_size} bytes, modified at {status.st_mtime_ns} ns" if S_ISREG(status.st_mode) else "directory"


def write_manifest(output_directory: Path, manifest: Manifest) -> None:
    write_durably(output_directory / STATE_DIRECTORY / MANIFEST_FILE, _encode_state(manifest))


def read_manifest(output_directory: Path) -> Manifest | None:
    return _read_state(output_directory / STATE_DIRECTORY / MANIFEST_FILE, Manifest)


def write_checkpoint(output_directory: Path, checkpoint: Checkpoint, is_durable: bool) -> None:
    """Every checkpoint survives a kill. With `is_durable`, which is slower, a copy survives a power loss too."""
    content = _encode_state(checkpoint)
    path = output_directory / STATE_DIRECTORY / CHECKPOINT_FILE
    if path.exists():
        previous_path = path.with_name(PREVIOUS_CHECKPOINT_FILE)
        previous_path.unlink(missing_ok=True)  # On ext4, a rename over an existing file forces a flush.
        path.rename(previous_path)
    path.write_bytes(content)
    if is_durable:
        write_durably(path.with_name(DURABLE_CHECKPOINT_FILE), content)


def read_checkpoint(output_directory: Path) -> Checkpoint | None:
    """Return the latest checkpoint that is readable and whose lines `detections.jsonl` still has."""
    for name in CHECKPOINT_FILE, PREVIOUS_CHECKPOINT_FILE, DURABLE_CHECKPOINT_FILE:
        checkpoint = _read_state(output_directory / STATE_DIRECTORY / name, Checkpoint)
        if checkpoint and has_prefix(output_directory / DETECTIONS_FILE, checkpoint.detections_position):
            return checkpoint
    return None


def _encode_state(state: Manifest | Checkpoint) -> bytes:
    # Pydantic's JSON functions reject the surrogates that stand for a file name's undecodable bytes.
    return json.dumps(state, default=vars).encode()


def _read_state[State](path: Path, state_type: type[State]) -> State | None:
    try:
        return TypeAdapter(state_type).validate_python(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError:
        return None
