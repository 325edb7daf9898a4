"""Formatting that the terminal, the webhook and the output files share."""

import re
from collections.abc import Mapping
from typing import Any

from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.video.frame import Gap

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def sanitize_text(text: str) -> str:
    """Replace the characters that file names may contain and terminals and XML may not."""
    return _UNPRINTABLE.sub("\ufffd", text)


def describe_exception(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return getattr(error, "strerror", None) or f"processing failed ({type(error).__name__}: {error})"


def describe_failure(source_name: str, error: Exception) -> str:
    """Return the message for a source that `error` kept from being examined."""
    if isinstance(error, InputError) and not isinstance(error, UnusableImageError):
        return str(error)  # It names the source already.
    return f"{source_name} was not examined: {describe_exception(error)}"


def describe_gap(source_name: str, gap: Gap) -> str:
    end = "on" if gap.to_s is None else f"to {gap.to_s:.1f} s"
    return f"{source_name} is incomplete: not examined from {gap.from_s:.1f} s {end}, as {gap.cause}"


def describe_position(entry: Mapping[str, Any]) -> str:
    """`entry` is an event or an unconfirmed detection."""
    if entry["lat"] is not None:
        return f"at {entry['lat']:.6f}, {entry['lon']:.6f}, within {entry['error_m']:.0f} m"
    if entry["drone_lat"] is not None:
        return f"position unknown, the drone was at {entry['drone_lat']:.6f}, {entry['drone_lon']:.6f}"
    return "position unknown"


def describe_heat(event: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each thing that thermal images show of `event`."""
    phrases = []
    if event.get("max_temperature_c") is not None:
        phrases.append(f"{'over' if event['saturated'] else 'peak'} {event['max_temperature_c']:.0f} °C")
    if event.get("doubtful"):
        phrases.append(f"DOUBTFUL: {event['doubtful']}")
    return phrases


def describe_unconfirmed(detection: Mapping[str, Any]) -> str:
    interval = f"from {detection['first_time_s']:.1f} s to {detection['last_time_s']:.1f} s"
    return f"{detection['label']}, {describe_position(detection)}; {detection['source']} {interval}"


def serialize_gap(gap: Gap) -> dict[str, float | None]:
    return {"from_s": round(gap.from_s, 3), "to_s": gap.to_s and round(gap.to_s, 3)}
