"""Embeds the events' images in the report, within a budget that bounds the page's size."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from firenet_tf.errors import InputError
from firenet_tf.imaging.html import encode_data_uri
from firenet_tf.imaging.io import encode_jpeg, read_image
from firenet_tf.imaging.resize import resize_to_fit

IMAGE_FIELDS = ("crop", "thermal_picture", "picture")
"""An event's image fields, in order of preference for a thumbnail."""
FULL_SIZE_BUDGET_BYTES = 6_000_000
THUMBNAIL_BUDGET_BYTES = 4_000_000
THUMBNAIL_PX = 160
THUMBNAIL_QUALITY = 60


def resolve_image_path(directory: Path, relative_path: str | None) -> Path | None:
    """Return the JPEG file that `relative_path` names, or None if it is missing or lies outside `directory`."""
    if not relative_path or not relative_path.lower().endswith(".jpg"):
        return None
    path = (directory / relative_path).resolve()
    return path if path.is_relative_to(directory.resolve()) and path.is_file() else None


def quote_path(path: str) -> str:
    return quote(path, errors="surrogateescape")


def embed_images(directory: Path, entries: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Return a data URI for the relative paths that fit the budgets. `entries` are in order of priority.

    Once the budget for full-size images is spent, each further entry gets one thumbnail.
    """
    uris = {}
    full_size_bytes = 0
    thumbnail_bytes = 0
    for entry in entries:
        is_full_size = full_size_bytes < FULL_SIZE_BUDGET_BYTES
        if not is_full_size and thumbnail_bytes >= THUMBNAIL_BUDGET_BYTES:
            break
        for name in IMAGE_FIELDS:
            if not (path := resolve_image_path(directory, entry.get(name))):
                continue
            with suppress(OSError, InputError):  # A running flight may replace or delete an image.
                if is_full_size:
                    content = path.read_bytes()
                    full_size_bytes += len(content)
                else:
                    content = _encode_thumbnail(path, path.stat().st_mtime_ns)
                    thumbnail_bytes += len(content)
                uris[entry[name]] = encode_data_uri(content, "image/jpeg")
            if not is_full_size:
                break
    return uris


@lru_cache(maxsize=8192)
def _encode_thumbnail(path: Path, modification_time_ns: int) -> bytes:
    """`modification_time_ns` invalidates the cache."""
    return encode_jpeg(resize_to_fit(read_image(path, THUMBNAIL_PX // 2), THUMBNAIL_PX), THUMBNAIL_QUALITY)
