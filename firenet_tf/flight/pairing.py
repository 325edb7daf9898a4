"""Groups the photos of a dual camera into captures: a thermal image with its visible-light partners."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from firenet_tf.errors import InputError
from firenet_tf.flight.sources import Source
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.pose import CameraPose
from firenet_tf.telemetry.exif import read_photo_pose

MAX_DELAY_S = 3
MAX_CONSECUTIVE_DELAY_S = 1
"""The limit for cameras that number the two images consecutively, so that only the time shows a pair."""
MAX_DISTANCE_M = 30
MAX_CAPTURE_SIZE = 6

_THERMAL_BANDS = frozenset({"t", "r", "thrm", "thermal", "ir", "irx", "infrared", "radiometric", "tiff"})
_VISIBLE_BANDS = frozenset({"w", "v", "z", "wide", "zoom", "rgb", "visible", "visual", "max"})
_BAND = "|".join(sorted(_THERMAL_BANDS | _VISIBLE_BANDS))
_BAND_IN_NAME = re.compile(rf"(?<=[_\- ])({_BAND})(?![a-z0-9])|^({_BAND})(?=[_\- ])")
_DJI_TIME = re.compile(r"(?<=^dji_)\d{14}_")


class _CaptureName(NamedTuple):
    directory: Path
    stem: str
    """Without the band."""
    band: str
    """The word that names the camera, such as `t` or `rgb`; empty if there is none."""

    @property
    def is_thermal(self) -> bool:
        return self.band in _THERMAL_BANDS

    @property
    def series(self) -> tuple[Path, str]:
        """A key that the files of one capture share, though the times in DJI's names may differ by a second."""
        return self.directory, _DJI_TIME.sub("", self.stem)


def order_by_capture(sources: Sequence[Source]) -> list[Source]:
    """Move the files that are named as one thermal capture next to the first of them. Others keep their order."""
    names = {index: _parse_name(source.path) for index, source in enumerate(sources) if _is_photo(source)}
    indices_by_name: defaultdict[tuple[Path, str], list[int]] = defaultdict(list)
    for index, name in names.items():
        indices_by_name[name.directory, name.stem].append(index)
    ranks = list(range(len(sources)))
    for indices in indices_by_name.values():
        if any(names[index].is_thermal for index in indices):
            for index in indices:
                ranks[index] = indices[0]
    return [sources[index] for index in sorted(range(len(sources)), key=ranks.__getitem__)]


def group_captures(sources: Iterable[Source]) -> Iterator[list[Source]]:
    """Yield runs of consecutive `sources` that were taken together. A run without a thermal name has one photo."""
    capture: list[Source] = []
    for source in sources:
        if capture and not _continues_capture(capture, source):
            yield from _split_unless_thermal(capture)
            capture = []
        capture.append(source)
    yield from _split_unless_thermal(capture)


def _split_unless_thermal(capture: list[Source]) -> list[list[Source]]:
    has_thermal = any(_parse_name(source.path).is_thermal for source in capture)
    return [capture] if has_thermal else [[source] for source in capture]


def _is_photo(source: Source) -> bool:
    return source.kind == "photo" and not source.error


def _parse_name(path: Path) -> _CaptureName:
    """The band is in the file's name, or is the name of its directory."""
    stem = path.stem.lower()
    directory = path.parent
    band = ""
    if directory.name.lower() in _THERMAL_BANDS | _VISIBLE_BANDS:
        band = directory.name.lower()
        directory = directory.parent
    if match := _BAND_IN_NAME.search(stem):
        band = match[0]
        stem = stem[: match.start()] + stem[match.end() :]
    return _CaptureName(directory, stem.strip("_- "), band)


def _continues_capture(capture: Sequence[Source], source: Source) -> bool:
    if len(capture) >= MAX_CAPTURE_SIZE or not (_is_photo(capture[0]) and _is_photo(source)):
        return False
    first = _parse_name(capture[0].path)
    name = _parse_name(source.path)
    if first.series == name.series:
        if not (first.band or name.band):
            return False
        delay_s, distance_m = _measure_separation(capture[0], source)
        return (delay_s or 0) <= MAX_DELAY_S and distance_m <= MAX_DISTANCE_M
    if len(capture) > 1 or first.is_thermal == name.is_thermal or not _have_consecutive_numbers(first, name):
        return False
    delay_s, distance_m = _measure_separation(capture[0], source)
    return delay_s is not None and delay_s <= MAX_CONSECUTIVE_DELAY_S and distance_m <= MAX_DISTANCE_M


def _have_consecutive_numbers(first: _CaptureName, second: _CaptureName) -> bool:
    """As in `DJI_0001_T` and `DJI_0002_W` of the Mavic 2 Enterprise, or the Zenmuse XT2's names."""
    numbers = [int(match[1]) for name in (first, second) if (match := re.fullmatch(r"dji_(\d{4})", name.stem))]
    return first.directory == second.directory and len(numbers) == 2 and numbers[1] == numbers[0] + 1


def _measure_separation(first: Source, second: Source) -> tuple[float | None, float]:
    """Return the seconds between two photos, or None, and the meters between them, which are 0 if unknown."""
    poses = _read_pose(first), _read_pose(second)
    timestamps = [pose.timestamp.replace(tzinfo=None) for pose in poses if pose.timestamp]
    positions = [(pose.lat, pose.lon) for pose in poses if pose.lat is not None and pose.lon is not None]
    delay_s = abs(timestamps[0] - timestamps[1]).total_seconds() if len(timestamps) == 2 else None
    return delay_s, compute_distance_m(*positions) if len(positions) == 2 else 0


def _read_pose(source: Source) -> CameraPose:
    """An unreadable file gets its error when it is examined."""
    try:
        return read_photo_pose(source.path)
    except InputError:
        return CameraPose()
