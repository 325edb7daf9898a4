"""The checksum of each source file of the public dataset: its Git blob ID in the pinned commit."""

import csv
import hashlib
from functools import cache
from pathlib import Path

CHECKSUMS_FILE = Path(__file__).with_name("checksums.csv")
PATH_HASH_LENGTH = 12
BLOB_ID_LENGTH = 20
"""Hexadecimal digits. Both hashes are truncated to keep the package small."""


def compute_path_hash(source: str, path: str) -> str:
    """Return the key in `CHECKSUMS_FILE` of the file at `path` in `source`."""
    return hashlib.sha256(f"{source}/{path}".encode()).hexdigest()[:PATH_HASH_LENGTH]


def compute_blob_id(content: bytes) -> str:
    """Return the first `BLOB_ID_LENGTH` digits of what `git hash-object` prints for `content`."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()[:BLOB_ID_LENGTH]


def get_pinned_blob_id(source: str, path: str) -> str:
    """Return the expected `compute_blob_id` of the file at `path` in `source`."""
    return _read_blob_ids()[compute_path_hash(source, path)]


@cache
def _read_blob_ids() -> dict[str, str]:
    with CHECKSUMS_FILE.open(encoding="utf-8", newline="") as file:
        return {row["path_hash"]: row["blob_id"] for row in csv.DictReader(file)}
