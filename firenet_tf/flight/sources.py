"""Finds the photos, videos and streams among the user's inputs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from firenet_tf.errors import InputError
from firenet_tf.imaging.io import IMAGE_SUFFIXES
from firenet_tf.imaging.modality import diagnose_thermal_file
from firenet_tf.utils.files import walk_directory
from firenet_tf.video.connection import STREAM_SCHEMES
from firenet_tf.video.redaction import redact_url

SIDECAR_SUFFIXES = frozenset(
    {".srt", ".xmp", ".thm", ".scr", ".lrf", ".lrv", ".aae", ".mrk", ".db", ".ini", ".txt", ".json"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".ts", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp", ".flv"}
)
RAW_SUFFIXES = frozenset({".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".raf", ".orf", ".rw2", ".gpr"})
UNSUPPORTED_SUFFIXES = (RAW_SUFFIXES - {".dng"}).union(
    {".heic", ".heif", ".avif", ".jxl", ".jp2", ".gif", ".osv", ".insv", ".h264", ".h265"}
)
_URL_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)


class Source(NamedTuple):
    path: Path
    error: str | None = None
    """Why it cannot be examined, where that is known without opening it."""
    kind: Literal["photo", "video", "stream"] = "photo"
    url: str = ""
    name_suffix: str = ""
    """Tells apart streams whose addresses differ only in what is redacted."""

    @property
    def name(self) -> str:
        """The name in every output, which never has a stream's credentials."""
        return redact_url(self.url) + self.name_suffix if self.url else str(self.path)

    @property
    def stem(self) -> str:
        return "stream" if self.url else self.path.stem

    @property
    def absolute_path(self) -> str | None:
        return None if self.url else os.path.abspath(self.path)

    def get_visible_path(self) -> Path:
        """Return the path, or raise `InputError` unless it is a visible-light photo."""
        if cause := diagnose_thermal_file(self.path):
            raise InputError(f"{self.name} was not examined: {cause}")
        if self.error:
            raise InputError(f"cannot read {self.name}: {self.error}")
        if self.kind != "photo":
            raise InputError(f"cannot read {self.name}: it is a {self.kind}; firenet predict reads those")
        return self.path


def find_sources(inputs: Iterable[str | Path]) -> list[Source]:
    """Return each source once, in order, with streams last. Files that cannot be read are included, with an error."""
    inputs = list(inputs)
    sources: dict[str, Source] = {}
    for argument in inputs:
        for source in _expand_input(argument, is_only_input=len(inputs) == 1):
            sources.setdefault(source.url or os.path.abspath(source.path), source)
    if not sources:
        return [_create_file_source(Path(argument)) for argument in inputs]
    files = [source for source in sources.values() if source.kind != "stream"]
    streams = [source for source in sources.values() if source.kind == "stream"]
    if len({stream.name for stream in streams}) < len(streams):
        streams = [stream._replace(name_suffix=f" ({number})") for number, stream in enumerate(streams, 1)]
    return files + streams


def _expand_input(argument: str | Path, is_only_input: bool) -> list[Source]:
    if isinstance(argument, str) and (scheme := _URL_SCHEME.match(argument)):
        url = scheme[0].lower() + argument[scheme.end() :]
        if scheme[1].lower() in STREAM_SCHEMES:
            return [Source(Path(), kind="stream", url=url)]
        return [Source(Path(), f"a stream's scheme must be one of {', '.join(STREAM_SCHEMES)}", url=url)]
    path = Path(argument)
    if os.path.isdir(path):
        return list(_find_directory_sources(path)) or [Source(path, "the directory holds no photos or videos")]
    is_sidecar = path.suffix.lower() in SIDECAR_SUFFIXES or path.name.startswith("._")
    if is_sidecar and not is_only_input and path.exists():  # A shell's wildcard matched it.
        return []
    return [_create_file_source(path)]


def _create_file_source(path: Path) -> Source:
    if not os.path.isfile(path):
        return Source(path, "there is no such file or directory")
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        return Source(path, f"{path.suffix} files cannot be read; export it as JPEG or MP4")
    return Source(path, kind="video" if path.suffix.lower() in VIDEO_SUFFIXES else "photo")


def _find_directory_sources(root: Path) -> Iterator[Source]:
    media_suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES | RAW_SUFFIXES | UNSUPPORTED_SUFFIXES
    errors: list[OSError] = []
    for directory, names in walk_directory(root, errors.append):
        paths = [directory / name for name in names]
        photo_stems = {path.stem.lower() for path in paths if path.suffix.lower() in IMAGE_SUFFIXES}
        for path in paths:
            is_raw_duplicate = path.suffix.lower() in RAW_SUFFIXES and path.stem.lower() in photo_stems
            if path.suffix.lower() in media_suffixes and not is_raw_duplicate:
                yield _create_file_source(path)
    for error in errors:
        yield Source(Path(error.filename), error.strerror)
