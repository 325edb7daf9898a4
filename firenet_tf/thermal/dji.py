"""DJI's R-JPEG: one little-endian uint16 for each sensor pixel, a parameter block and a calibration table.

DJI publishes no specification. The layouts were inferred from sample files; docs/thermal.md lists their errors.
"""

import re
import struct
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from firenet_tf.imaging.modality import THERMAL_SENSOR_SIZES
from firenet_tf.thermal.frame import ZERO_CELSIUS_K, ThermalFrame
from firenet_tf.utils.typing import FloatArray

_MIN_RADIOMETRIC_BYTE_COUNT = 4096  # Other software writes small APP3 segments.
_CURVE_BYTE_COUNT = 32768  # An int16 in 0.1 °C for each 14-bit value.

_IIRP_SIGNATURE = b"\xff\xd2\xd1\xffiirp"
_GIRP_SIGNATURE = b"\xff\xd2\xd1\xffgirp"
_HIRP_SIGNATURE = b"\xff\xd2\xd1\xffhirp"
_H20T_SIGNATURE = b"\xaa\x55\x12\x06"
_M2EA_HEADER_BYTE_COUNT = 224

_IIRP_COUNTS_PER_KELVIN = 64
_UNIT_TRANSMITTANCE = 16384
_TRANSMITTANCE_DISTANCES_M = np.r_[
    0.25:1.21:0.05, 1.3:2.01:0.1, 2.2:4.01:0.2, 4.5:8.1:0.5, 9:15, 16:31:2, 35:51:5, 60:101:10
]
_MIN_TABLE_ROW_COUNT = 8
_MAX_SHORT_RANGE_M = 25  # The largest distance setting of all cameras but those with 88 columns.
_RANGEFINDER_DISTANCE = re.compile(r'LRFTargetDistance="\+?(\d+\.?\d*)"')


def has_dji_counts(segments: Mapping[str, bytes]) -> bool:
    """Return whether the concatenated JPEG `segments`, by marker name, hold all or part of DJI's counts."""
    byte_count = len(segments.get("APP3", b""))
    return byte_count >= _MIN_RADIOMETRIC_BYTE_COUNT or (byte_count > 0 and "APP4" in segments)


def is_xts_file(segments: Mapping[str, bytes]) -> bool:
    """The Zenmuse XT S writes its curve in APP3, its counts in APP4, and no end-of-image marker."""
    return segments.get("APP2", b"").startswith(b"Plug")


def decode_dji(segments: Mapping[str, bytes], width: int, height: int, xmp: str) -> ThermalFrame:
    """Decode the `segments` of a JPEG of `width`×`height`. Raises `ValueError` or `struct.error` if corrupt."""
    data = segments["APP3"]
    header = segments.get("APP4", b"")
    table = segments.get("APP5", b"")
    if is_xts_file(segments):
        frame = ThermalFrame(_reshape_counts(header, width, height, "APP4"), "counts", width, height)
        return replace(frame, counts_per_kelvin=_compute_curve_gain(data))

    frame = ThermalFrame(_reshape_counts(data, width, height, "APP3"), "counts", width, height)
    if header.startswith(_IIRP_SIGNATURE):
        return _calibrate_iirp(frame, header[32:], table[256:], xmp)
    if len(header) == _M2EA_HEADER_BYTE_COUNT and b"Mini_640" in header:  # As iirp, with no preambles.
        return _calibrate_iirp(frame, header, table, xmp)
    if header.startswith(_GIRP_SIGNATURE):
        return _calibrate_girp(frame, header, table, xmp)
    if header.startswith(_HIRP_SIGNATURE):
        (max_range_c,) = struct.unpack_from("<i", header, 140)
        return replace(frame, counts_per_kelvin=42.0 if max_range_c <= 200 else 6.0)
    if header.startswith(_H20T_SIGNATURE):  # Its counts have two more bits than its curve.
        return replace(frame, counts_per_kelvin=4 * _compute_curve_gain(table))
    return frame


def _reshape_counts(data: bytes, width: int, height: int, marker: str) -> NDArray[np.uint16]:
    """The sensor has the size of the JPEG, or a standard size with the same aspect ratio."""
    for column_count, row_count in ((width, height), *THERMAL_SENSOR_SIZES):
        has_same_aspect_ratio = column_count * height == row_count * width
        if len(data) == 2 * column_count * row_count and has_same_aspect_ratio and width <= 4 * column_count:
            return np.frombuffer(data, "<u2").reshape(row_count, column_count)
    raise ValueError(
        f"its {marker} data is truncated or inconsistent: "
        f"{len(data):,} bytes match no sensor for an image of {width}×{height}"
    )


def _calibrate_iirp(frame: ThermalFrame, parameters: bytes, table: bytes, xmp: str) -> ThermalFrame:
    """Counts are apparent temperatures in 1/64 K. Correct them for emissivity and air, by the Stefan-Boltzmann law."""
    ambient_c, distance_m, emissivity, _, reflected_c = struct.unpack_from("<5f", parameters)
    _check_parameters(emissivity, distance_m, ambient_c, reflected_c)
    apparent_k = np.arange(int(frame.values.max()) + 1) / _IIRP_COUNTS_PER_KELVIN
    transmittance = _interpolate_transmittance(table, _parse_target_distance(xmp) or distance_m, apparent_k)
    reflected = (1 - emissivity) * transmittance * (reflected_c + ZERO_CELSIUS_K) ** 4
    atmospheric = (1 - transmittance) * (ambient_c + ZERO_CELSIUS_K) ** 4
    emitted = (np.square(np.square(apparent_k)) - reflected - atmospheric) / (emissivity * transmittance)
    temperatures_c = np.sqrt(np.sqrt(np.maximum(emitted, 0))) - ZERO_CELSIUS_K
    return replace(frame, values=temperatures_c.astype(np.float32).take(frame.values), unit="celsius")


def _parse_target_distance(xmp: str) -> float | None:
    """Return the laser rangefinder's distance in meters. The distance parameter is usually left at its default."""
    match = _RANGEFINDER_DISTANCE.search(xmp)
    return float(match[1]) if match and 'LRFStatus="Normal"' in xmp else None


def _interpolate_transmittance(table: bytes, distance_m: float, apparent_k: FloatArray) -> FloatArray:
    """`table` has a row for each 25 K from 248.15 K, and 64 or 88 columns by distance. Each row starts at 1."""
    entries = np.frombuffer(table, "<u2", len(table) // 2)
    if len(entries) >= 64 * _MIN_TABLE_ROW_COUNT and (entries[:64] == 0xFFFF).all():  # Some M2EA units have no table.
        return np.full_like(apparent_k, 0.92 * np.clip(distance_m, 1, _MAX_SHORT_RANGE_M) ** -0.075)
    column_count = 64 if entries[64:65].tolist() == [_UNIT_TRANSMITTANCE] else 88
    rows = entries[: len(entries) // column_count * column_count].reshape(-1, column_count)
    is_valid = (rows[:, 0] == _UNIT_TRANSMITTANCE) & ((rows > 0) & (rows <= _UNIT_TRANSMITTANCE)).all(axis=1)
    rows = rows[np.logical_and.accumulate(is_valid)]  # Other data follows the last row.
    if len(rows) < _MIN_TABLE_ROW_COUNT:
        raise ValueError("its APP5 transmittance table is truncated or corrupt")
    if column_count == 64:
        distance_m = min(distance_m, _MAX_SHORT_RANGE_M)
    distances_m = _TRANSMITTANCE_DISTANCES_M[:column_count]
    column = [np.interp(distance_m, distances_m, row[: len(distances_m)]) for row in rows]
    return np.interp(apparent_k, 248.15 + 25 * np.arange(len(rows)), column) / _UNIT_TRANSMITTANCE


def _calibrate_girp(frame: ThermalFrame, header: bytes, table: bytes, xmp: str) -> ThermalFrame:
    """Counts map linearly to an index of the curve in `table`, with a gain and an offset that vary by frame."""
    curve_c = _read_curve(table)
    distance_dm, emissivity_percent = struct.unpack_from("<HH", header, 38)
    drift, gain_q13, offset, reference_index = struct.unpack_from("<hHih", header, 290)
    emissivity = emissivity_percent / 100
    _check_parameters(emissivity, distance_dm / 10)
    if not gain_q13:
        raise ValueError("its APP4 parameters are corrupt: the gain is 0")
    distance_m = min(_parse_target_distance(xmp) or distance_dm / 10, _MAX_SHORT_RANGE_M)
    transmittance = 1.07 - 0.0141 * distance_m  # Fitted. It is relative to the calibration distance of 5 m.
    signal = np.arange(int(frame.values.max()) + 1) * (gain_q13 / 8192) + offset + drift
    indices = (signal / (emissivity * transmittance) + reference_index).clip(0, len(curve_c) - 1).astype(np.intp)
    values = curve_c[indices].take(frame.values)
    return replace(frame, values=values, unit="celsius", saturation_value=float(curve_c[-1]))


def _read_curve(table: bytes) -> NDArray[np.float32]:
    """Return the temperature in °C at each index of a calibration curve."""
    if len(table) != _CURVE_BYTE_COUNT:
        raise ValueError(f"its calibration curve has {len(table):,} bytes instead of {_CURVE_BYTE_COUNT:,}")
    curve_c = np.frombuffer(table, "<i2") / np.float32(10)
    if np.diff(curve_c).min() < -1 or curve_c[0] > 20 or curve_c[-1] < 100:
        raise ValueError("its calibration curve is corrupt: it does not rise from 20 °C to 100 °C")
    return curve_c


def _compute_curve_gain(table: bytes) -> float:
    """Return the curve's indices per kelvin near 20 °C."""
    lower_index, upper_index = np.searchsorted(_read_curve(table), np.array([10, 30]))
    return max(int(upper_index - lower_index), 1) / 20


def _check_parameters(emissivity: float, distance_m: float, *temperatures_c: float) -> None:
    if not (0.05 <= emissivity <= 1 and 0 <= distance_m <= 10_000 and all(-100 <= t <= 1000 for t in temperatures_c)):
        raise ValueError(
            f"its APP4 parameters are corrupt: emissivity {emissivity:g}, distance {distance_m:g} m, "
            f"temperatures {list(temperatures_c)} °C"
        )
