"""The report's wording for quantities, times and events. A quantity is in both units, and CSS shows one."""

from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup

SQUARE_METERS_PER_HECTARE = 10_000
SQUARE_METERS_PER_ACRE = 4046.8564224
METERS_PER_FOOT = 0.3048
METERS_PER_MILE = 1609.344
SMALL_AREA_M2 = 1000
"""A smaller area is given in m² and ft² instead of hectares and acres."""
SECONDS_PER_DAY = 86_400
COMPASS_POINTS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
LABEL_NAMES = {"fire": "Flames", "hotspot": "Hot spot", "smoke": "Smoke"}


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: float) -> str:
    """Return two significant digits below 10, and a whole number from there."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def format_area(area_m2: float) -> Markup:
    if area_m2 < SMALL_AREA_M2:
        return _pair_units(f"{format_number(area_m2)} m²", f"{format_number(area_m2 / METERS_PER_FOOT**2)} ft²")
    hectares = format_number(area_m2 / SQUARE_METERS_PER_HECTARE)
    return _pair_units(f"{hectares} ha", f"{format_number(area_m2 / SQUARE_METERS_PER_ACRE)} acres")


def format_length(length_m: float) -> Markup:
    if length_m < METERS_PER_MILE:
        return _pair_units(f"{format_number(length_m)} m", f"{format_number(length_m / METERS_PER_FOOT)} ft")
    return _pair_units(f"{length_m / 1000:,.1f} km", f"{length_m / METERS_PER_MILE:,.1f} mi")


def format_temperature(temperature_c: float) -> Markup:
    template = Markup('<span class="celsius">{:z,.0f}&nbsp;°C</span><span class="fahrenheit">{:z,.0f}&nbsp;°F</span>')
    return template.format(temperature_c, temperature_c * 1.8 + 32)


def format_bearing(bearing_deg: float) -> str:
    """Return text such as `NE (40°)`."""
    return f"{COMPASS_POINTS[round(bearing_deg / 45) % 8]} ({round(bearing_deg) % 360}°)"


def format_offset(time_s: float) -> str:
    """Return minutes and seconds, such as `2:05`."""
    return f"{int(time_s // 60)}:{int(time_s % 60):02}"


def format_timestamp(timestamp: str) -> str:
    """Convert ISO 8601 to text such as `2026-08-01 14:05:09 UTC+02:00`."""
    date, _, time = timestamp.partition("T")
    return f"{date} {time.replace('+', ' UTC+').replace('-', ' UTC−')}"


def format_period(start: str, end: str) -> str:
    """`start` and `end` are in ISO 8601. A date that they share is given once."""
    start_text = format_timestamp(start)
    end_text = format_timestamp(end).removeprefix(start_text.partition(" ")[0]).strip()
    period = start_text if start == end else f"{start_text} to {end_text}"
    return period if "UTC" in period else f"{period}, by the camera's clock"


def format_moment(time_s: float | None, timestamp: str | None) -> str:
    """`time_s` is left out where it is no plausible offset into a video, as for photos of different days."""
    offset = format_offset(time_s) if time_s is not None and 0 <= time_s < SECONDS_PER_DAY else None
    return ", at ".join(filter(None, [timestamp and format_timestamp(timestamp), offset]))


def format_title(event: Mapping[str, Any]) -> str:
    return f"{event['id']}. {LABEL_NAMES[event['label']]}, level {event['level']} of 5"


def describe_position_error(entry: Mapping[str, Any]) -> str:
    """Return why `entry` has no position. Unconfirmed detections and older events do not record the reason."""
    has_gps = entry["drone_lat"] is not None
    return entry.get("position_error") or ("its view could not be projected" if has_gps else "there is no GPS fix")


def group_by_position_error(events: Iterable[Mapping[str, Any]]) -> dict[str, list[Mapping[str, Any]]]:
    groups: dict[str, list[Mapping[str, Any]]] = {}
    for event in events:
        groups.setdefault(describe_position_error(event), []).append(event)
    return groups


def _pair_units(metric: str, imperial: str) -> Markup:
    return Markup('<span class="metric">{}</span><span class="imperial">{}</span>').format(metric, imperial)
