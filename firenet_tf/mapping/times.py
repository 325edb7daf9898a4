"""Orders ISO 8601 times of which only some have a UTC offset, as a photo and a video log of one drone may."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo


class Clock:
    """Takes a time without an offset to be in the zone of the first time with one, and never in the computer's."""

    def __init__(self) -> None:
        self._zone: tzinfo | None = None

    def parse_seconds(self, time: str | None) -> float:
        """Return seconds from an arbitrary origin; 0 for None."""
        if not time:
            return 0
        parsed = datetime.fromisoformat(time)
        if parsed.tzinfo:
            self._zone = self._zone or parsed.tzinfo
            parsed = parsed.astimezone(self._zone)
        return parsed.replace(tzinfo=UTC).timestamp()


def find_time_range(times: Iterable[str | None]) -> tuple[str | None, str | None]:
    """Return the earliest and the latest of `times`, ignoring None."""
    ordered = sorted(filter(None, times), key=Clock().parse_seconds)
    return (ordered[0], ordered[-1]) if ordered else (None, None)


def compute_elapsed_s(start_time: str, end_time: str) -> float:
    clock = Clock()
    start_s = clock.parse_seconds(start_time)
    return clock.parse_seconds(end_time) - start_s
