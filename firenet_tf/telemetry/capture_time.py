"""Reads a photo's capture time, with its UTC offset where the tags determine one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

from PIL.ExifTags import GPS, Base

from firenet_tf.telemetry.xmp import Xmp, parse_number

MIN_UTC_OFFSET = timedelta(hours=-12)
MAX_UTC_OFFSET = timedelta(hours=14)
UTC_OFFSET_STEP = timedelta(minutes=15)
"""Every time zone's offset is a multiple of this."""
MAX_CLOCK_ERROR = timedelta(minutes=2)
_OFFSET_TEXT = re.compile(r"([-+])(\d\d):([0-5]\d)")


def read_capture_time(exif: Mapping[int, Any], gps: Mapping[int, Any], xmp: Xmp) -> datetime | None:
    """Return the camera's local time from the `exif` tags, or None if it is missing or invalid.

    It is timezone-aware if `exif` has an offset, or if `xmp` or the `gps` tags have a UTC time that implies one.
    """
    local_time = _parse_datetime(exif.get(Base.DateTimeOriginal) or exif.get(Base.DateTime))
    if local_time is None:
        return None
    utc_offsets = (
        _parse_utc_offset(exif.get(Base.OffsetTimeOriginal)),
        _parse_utc_offset(exif.get(Base.OffsetTime)),
        _infer_utc_offset(local_time, _parse_datetime(xmp.get_text("dji:UTCAtExposure"))),
        _infer_utc_offset(local_time, _read_gps_time(gps)),
    )
    for utc_offset in utc_offsets:
        if utc_offset is not None and MIN_UTC_OFFSET <= utc_offset <= MAX_UTC_OFFSET:
            return local_time.replace(tzinfo=timezone(utc_offset))
    return local_time


def _parse_datetime(text: Any) -> datetime | None:
    """Parse a date and a time to the second, with any separators: some cameras write hyphens for EXIF's colons."""
    with suppress(ValueError):
        parsed = datetime.strptime(re.sub(r"\D", " ", str(text)[:19]), "%Y %m %d %H %M %S")
        if 1980 <= parsed.year < 3000:
            return parsed
    return None


def _parse_utc_offset(text: Any) -> timedelta | None:
    """Parse an EXIF offset such as `+02:00`."""
    match = _OFFSET_TEXT.match(str(text))
    if not match:
        return None
    sign, hours, minutes = match.groups()
    magnitude = timedelta(hours=int(hours), minutes=int(minutes))
    return -magnitude if sign == "-" else magnitude


def _read_gps_time(gps: Mapping[int, Any]) -> datetime | None:
    """Return the UTC time of the GPS fix, as a naive datetime."""
    components = gps.get(GPS.GPSTimeStamp)
    if not isinstance(components, tuple):
        return None
    numbers = [number for number in map(parse_number, components) if number is not None]
    time_text = ":".join(f"{int(number):02}" for number in numbers)
    return _parse_datetime(f"{gps.get(GPS.GPSDateStamp)} {time_text}")


def _infer_utc_offset(local_time: datetime, utc_time: datetime | None) -> timedelta | None:
    """Round `local_time` − `utc_time` to `UTC_OFFSET_STEP`; None if it is off by over `MAX_CLOCK_ERROR`."""
    if utc_time is None:
        return None
    difference = local_time - utc_time
    utc_offset = round(difference / UTC_OFFSET_STEP) * UTC_OFFSET_STEP
    return utc_offset if abs(difference - utc_offset) <= MAX_CLOCK_ERROR else None
