"""Parses DJI flight logs, which are SRT subtitles. The format varies by drone, so values are matched by field name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from firenet_tf.errors import InputError
from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.pose import GPS_ERROR_M, CameraPose, GpsOrder, compute_yaw_error, validate_gps_fix

MAX_LOG_MB = 300
VIDEO_ASPECT_RATIO = 16 / 9
VIDEO_CROP_ERROR = 0.15
"""The relative error of the focal length, since a video mode may crop the sensor."""
ROUNDING_ERROR_M_PER_DEGREE = 78_000
"""Half the diagonal of a 1° × 1° grid cell. Coordinates with four decimals lie on a grid of 11 m."""
ORDER_SAMPLE_COUNT = 200
"""The maximum number of cues that are searched for evidence of the coordinate order."""
MIN_HOME_DISTANCE_M = 100
MAX_MATCHING_ERROR_M = 15
MIN_MISMATCHING_ERROR_M = 45
"""The logged distance from home determines the order if it matches one order and clearly mismatches the other."""

_TIMECODE = r"(\d{1,3}):(\d\d):(\d\d)[,.:](\d{1,3})"
_TIME_RANGE = re.compile(rf"{_TIMECODE}\s*-->\s*{_TIMECODE}")
_NUMBER = r"[-+]?\d{1,9}(?:\.\d{1,20})?"
_FIELD = re.compile(rf"(?<![\w.])([a-z][a-z_.]{{0,20}})(?:[^\S\n]|[:=(]){{1,9}}({_NUMBER})(?=[^\d.,]|,\D)")
"""A name and a number, such as `rel_alt: 31.5`. The lookahead rejects a number that truncation may have shortened."""
_TUPLE = re.compile(
    r"\b(gps|rtk|home|[fg]\.pry)\s{0,9}[:=]?\s{0,9}"
    rf"\(\s*({_NUMBER})[^,()]?,\s*({_NUMBER})[^,()]?(?:,\s*([^,()]{{0,30}}))?\)"
)
"""A name and two or three values, such as `gps(45.25,-12.5,16)`."""
_TIMESTAMP = re.compile(r"\b(20\d\d)[-./](\d\d?)[-./](\d\d?)\s(\d\d?):(\d\d):(\d\d)")
_AXES = ("pitch", "roll", "yaw")


class Cue(NamedTuple):
    """One subtitle. Times are from the start of the video."""

    start_s: float
    end_s: float
    text: str


def read_cues(path: Path) -> Iterator[Cue]:
    """Yield the cues of the SRT file at `path`. Raises `InputError` if it is unreadable, too large or has none."""
    try:
        if path.stat().st_size > MAX_LOG_MB * 10**6:
            raise InputError(f"{path} is over the limit of {MAX_LOG_MB} MB for a flight log")
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    time_ranges = list(_TIME_RANGE.finditer(text))
    if not time_ranges:
        raise InputError(f"{path} has no entries; a flight log is SRT subtitles, in UTF-8")
    end_offsets = [*(time_range.start() for time_range in time_ranges[1:]), len(text)]
    for time_range, end_offset in zip(time_ranges, end_offsets, strict=True):
        components = time_range.groups()
        start_s = _parse_timecode(*components[:4])
        end_s = _parse_timecode(*components[4:])
        yield Cue(start_s, end_s, text[time_range.end() : end_offset])


def parse_poses(cues: Sequence[Cue], gps_order: GpsOrder | None, path: Path) -> list[CameraPose]:
    """Return one pose for each of `cues`.

    Args:
        cues: The entries of one flight log.
        gps_order: The order of the coordinates in `GPS(…)`, used unless their values determine it.
        path: The log's file, for error messages.

    Raises:
        InputError: If the order is needed, and neither the values, `gps_order` nor the log's format gives it.
    """
    gps_order = _infer_gps_order(cues) or gps_order or _get_format_gps_order(cues, path)
    return [_parse_pose(cue, gps_order) for cue in cues]


def _parse_timecode(hours: str, minutes: str, seconds: str, milliseconds: str) -> float:
    return 3600 * int(hours) + 60 * int(minutes) + int(seconds) + int(milliseconds) / 1000


def _parse_fields(text: str) -> dict[str, str]:
    """Return the named numbers in the lowercase `text`."""
    return dict(_FIELD.findall(text))


def _parse_tuples(text: str) -> dict[str, tuple[str, str, str]]:
    """Return the named tuples in the lowercase `text`. A missing third value is empty, and `rtk` counts as `gps`."""
    return {
        "gps" if name == "rtk" else name: (first, second, third) for name, first, second, third in _TUPLE.findall(text)
    }


def _parse_pose(cue: Cue, gps_order: GpsOrder) -> CameraPose:
    text = cue.text.lower()
    fields = _parse_fields(text)
    tuples = _parse_tuples(text)
    lat_text = fields.get("latitude")
    lon_text = fields.get("longitude", fields.get("longtitude"))  # Some firmware misspells it.
    if "gps" in tuples and None in (lat_text, lon_text):
        lat_text, lon_text = _to_lat_lon(tuples["gps"], gps_order)
    lat, lon = _parse_position(lat_text, lon_text)
    home = _parse_position(*_to_lat_lon(tuples["home"], gps_order)) if "home" in tuples else (None, None)
    decimal_count = max(len((coordinate or "").partition(".")[2]) for coordinate in (lat_text, lon_text))
    pitch, roll, yaw = _parse_angles(text, fields, tuples.get("g.pry"), ("gb", "gimbal"))
    airframe_pitch, _, heading = _parse_angles(text, fields, tuples.get("f.pry"), ("drone",))
    has_only_other_pitch = pitch is None and (airframe_pitch is not None or "pitch" in fields)
    return CameraPose(
        time_s=cue.start_s,
        timestamp=_parse_timestamp(text),
        lat=lat,
        lon=lon,
        height_m=_get_number(fields, "rel_alt", "h", "barometer", "hb"),
        altitude_m=_get_number(fields, "abs_alt", "altitude"),
        yaw=yaw,
        pitch=pitch,
        roll=roll or 0,
        intrinsics=_parse_intrinsics(fields.get("focal_len"), fields.get("dzoom_ratio", fields.get("dzoom"))),
        position_error_m=GPS_ERROR_M + ROUNDING_ERROR_M_PER_DEGREE / 10**decimal_count,
        takeoff_position=None if home[0] is None else home,
        yaw_error=compute_yaw_error(yaw, roll or 0, heading),
        missing_angle_reason="the log's angles are not marked as the gimbal's" if has_only_other_pitch else None,
    )


def _get_number(fields: Mapping[str, str], *names: str) -> float | None:
    """Return the value of the first of `names` that is in `fields`."""
    return next((float(fields[name]) for name in names if name in fields), None)


def _to_lat_lon[Value](values: Sequence[Value], gps_order: GpsOrder) -> tuple[Value, Value]:
    """Return the first two `values`, which are in `gps_order`, as latitude and longitude."""
    return (values[0], values[1]) if gps_order == "lat,lon" else (values[1], values[0])


def _parse_position(lat_text: str | None, lon_text: str | None) -> tuple[float, float] | tuple[None, None]:
    if lat_text is None or lon_text is None:
        return None, None
    return validate_gps_fix(float(lat_text), float(lon_text))


def _parse_angles(
    text: str, fields: Mapping[str, str], angle_tuple: Sequence[str] | None, prefixes: Sequence[str]
) -> list[float | None]:
    """Return pitch, roll and yaw in degrees: from `angle_tuple`, fields such as `gb_yaw`, or a group `[gb: yaw:1]`.

    An angle with none of `prefixes` is ignored, since it may be the airframe's or the gimbal's.
    """
    matches = [re.match(_NUMBER, value) for value in angle_tuple or ()]
    if matches and all(matches):
        return [float(match[0]) for match in matches if match]
    for prefix in prefixes:
        values = [fields.get(f"{prefix}_{axis}") for axis in _AXES]
        if not any(values) and (group := re.search(rf"\[\s*{prefix}\s*:[^\]]*\]", text)):
            group_fields = _parse_fields(group[0])
            values = [group_fields.get(axis) for axis in _AXES]
        if any(values):
            return [None if value is None else float(value) for value in values]
    return [None] * len(_AXES)


def _infer_gps_order(cues: Sequence[Cue]) -> GpsOrder | None:
    """Return the coordinate order that the values in `cues` determine, or None if they fit both."""
    for cue in cues[:: len(cues) // ORDER_SAMPLE_COUNT + 1]:
        text = cue.text.lower()
        tuples = _parse_tuples(text)
        if "gps" not in tuples:
            continue
        first, second = map(float, tuples["gps"][:2])
        if (abs(first) > 90) != (abs(second) > 90):  # Only a longitude can exceed 90°.
            return "lon,lat" if abs(first) > 90 else "lat,lon"
        if "home" not in tuples:
            continue
        home = [float(value) for value in tuples["home"][:2]]
        distance_m = float(_parse_fields(text).get("d", 0))
        if gps_order := _infer_order_from_home_distance([first, second], home, distance_m):
            return gps_order
    return None


def _infer_order_from_home_distance(
    position: Sequence[float], home: Sequence[float], distance_m: float
) -> GpsOrder | None:
    """Return the only order in which the coordinate pairs `position` and `home` are `distance_m` apart, or None."""
    if distance_m <= MIN_HOME_DISTANCE_M or max(abs(value) for value in (*position, *home)) > 90:
        return None
    orders: tuple[GpsOrder, ...] = "lat,lon", "lon,lat"
    errors_m = {
        order: abs(compute_distance_m(_to_lat_lon(position, order), _to_lat_lon(home, order)) - distance_m)
        for order in orders
    }
    if min(errors_m.values()) < MAX_MATCHING_ERROR_M and max(errors_m.values()) > MIN_MISMATCHING_ERROR_M:
        return min(orders, key=lambda order: errors_m[order])
    return None


def _get_format_gps_order(cues: Sequence[Cue], path: Path) -> GpsOrder:
    """Return the coordinate order of the two formats that have a fixed one.

    Any other format raises `InputError`, because a wrong guess would place a fire on another continent.
    """
    for cue in cues:
        text = cue.text.lower()
        tuples = _parse_tuples(text)
        if "gps" not in tuples or not any(map(float, tuples["gps"][:2])):
            continue
        first, second, third = tuples["gps"]
        has_altitude = re.fullmatch(rf"{_NUMBER}m", third.strip())
        if has_altitude and "home" not in tuples:
            return "lat,lon"
        has_satellite_count = third.strip().isdecimal()
        if has_satellite_count and ("home" in tuples or "h.s" in text):
            return "lon,lat"
        raise InputError(
            f"{path} has GPS({first}, {second}), and nothing shows which is the latitude; "
            "give --gps-order lat,lon or --gps-order lon,lat"
        )
    return "lat,lon"


@lru_cache(maxsize=64)
def _parse_intrinsics(focal_text: str | None, zoom_text: str | None) -> CameraIntrinsics | None:
    """Return the intrinsics for a 35 mm-equivalent focal length and a digital zoom ratio, as a log writes them."""
    if not focal_text or float(focal_text) <= 0:
        return None
    focal_mm = float(focal_text)
    if focal_text.isdecimal() and focal_mm >= 100:  # Older logs write 24 mm as 240.
        focal_mm /= 10
    zoom = float(zoom_text or 1)
    if zoom > 1000:  # Older logs write a ratio of 1 as 10000.
        zoom /= 10_000
    return CameraIntrinsics.from_35mm(focal_mm, VIDEO_ASPECT_RATIO, VIDEO_CROP_ERROR, max(zoom, 1))


def _parse_timestamp(text: str) -> datetime | None:
    if match := _TIMESTAMP.search(text):
        year, month, day, hour, minute, second = map(int, match.groups())
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second)
    return None
