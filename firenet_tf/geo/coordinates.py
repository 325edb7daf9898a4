"""Formats a WGS 84 position in the notations that crews use."""

from mgrs import MGRS

THOUSANDTH_MINUTES_PER_DEGREE = 60_000


def format_decimal_degrees(lat: float, lon: float) -> str:
    """Return text such as `46.842500, -91.993600`."""
    return f"{lat:z.6f}, {lon:z.6f}"


def format_degrees_minutes(lat: float, lon: float) -> str:
    """Return degrees and decimal minutes, such as `46°50.550'N 091°59.616'W`."""
    return f"{_format_angle(lat, 2, 'NS')} {_format_angle(lon, 3, 'EW')}"


def format_mgrs(lat: float, lon: float) -> str:
    """Return the MGRS reference of the 1 m square that contains the position, such as `32TLR4513695992`."""
    return MGRS().toMGRS(lat, lon)


def _format_angle(angle_deg: float, digit_count: int, hemispheres: str) -> str:
    # Rounding before the split keeps 59.9996' from becoming 60.000'.
    total = round(angle_deg * THOUSANDTH_MINUTES_PER_DEGREE)
    degrees, thousandths = divmod(abs(total), THOUSANDTH_MINUTES_PER_DEGREE)
    return f"{degrees:0{digit_count}}°{thousandths / 1000:06.3f}'{hemispheres[total < 0]}"
