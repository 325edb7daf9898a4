"""Caches the results of training runs, so that several processes share one list of runs and can resume it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from firenet_tf.utils.files import write_json


def cache_result(path: Path, compute_result: Callable[[], dict[str, Any]]) -> None:
    """Write the result of `compute_result` to `path` as JSON, unless it exists or another process is computing it."""
    with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
        if not path.exists():
            write_json(path, compute_result())
