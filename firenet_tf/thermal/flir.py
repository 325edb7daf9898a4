"""FLIR's R-JPEG: an FFF container, split over APP1 segments, with raw counts and Planck constants."""

import math
import struct
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from firenet_tf.thermal.frame import ZERO_CELSIUS_K, ThermalFrame
from firenet_tf.utils.typing import FloatArray

FLIR_SIGNATURE = b"FLIR\0"

_RAW_DATA_RECORD = 0x01
_CAMERA_INFO_RECORD = 0x20
_MAX_SENSOR_PIXELS = 4096 * 4096


def decode_flir(chunks: Sequence[bytes], width: int, height: int) -> ThermalFrame:
    """Decode the FLIR APP1 `chunks` of a JPEG of `width`×`height`. Raises `ValueError` or `struct.error` if corrupt."""
    if [chunk[6:8] for chunk in chunks] != [
        bytes([index % 256, (len(chunks) - 1) % 256]) for index in range(len(chunks))
    ]:
        raise ValueError("its FLIR data is truncated: APP1 segments are missing or out of order")
    records = _read_records(b"".join(chunk[8:] for chunk in chunks))
    if not records.keys() >= {_RAW_DATA_RECORD, _CAMERA_INFO_RECORD}:
        raise ValueError("its FLIR data has no raw image or no calibration record")
    counts = _decode_counts(records[_RAW_DATA_RECORD])
    max_count = int(counts.max())
    try:
        with np.errstate(all="ignore"):  # Corrupt constants give NaN, which ThermalFrame rejects.
            temperatures_c, saturation_c = _compute_temperatures(records[_CAMERA_INFO_RECORD], max_count)
    except ArithmeticError as error:
        raise ValueError("its FLIR calibration constants are corrupt") from error
    row_count, column_count = counts.shape
    if not math.isclose(width / height, column_count / row_count, rel_tol=0.02) or width < column_count:
        width, height = column_count, row_count  # The JPEG is a screenshot or a visible photo.
    return ThermalFrame(temperatures_c.take(counts), "celsius", width, height, saturation_value=saturation_c)


def _read_records(container: bytes) -> dict[int, bytes]:
    """Return the first record of each type."""
    if not container.startswith((b"FFF\0", b"AFF\0")):
        raise ValueError("its FLIR data has no FFF header")
    byte_order = ">" if 100 <= int.from_bytes(container[20:24]) < 200 else "<"  # The version is 1xx.
    directory_offset, entry_count = struct.unpack_from(f"{byte_order}II", container, 24)
    records: dict[int, bytes] = {}
    for index in range(entry_count):
        record_type, offset, length = struct.unpack_from(
            f"{byte_order}H10xII", container, directory_offset + 32 * index
        )
        if record_type in (_RAW_DATA_RECORD, _CAMERA_INFO_RECORD) and record_type not in records:
            if offset + length > len(container):
                raise ValueError(f"its FLIR data is truncated: record {record_type} ends past its last byte")
            records[record_type] = container[offset : offset + length]
    return records


def _get_byte_order(record: bytes) -> str:
    return "<" if record.startswith(b"\2\0") else ">"


def _decode_counts(record: bytes) -> NDArray[np.uint16]:
    byte_order = _get_byte_order(record)
    width, height = struct.unpack_from(f"{byte_order}HH", record, 2)
    data = record[32:]
    if not 0 < width * height <= _MAX_SENSOR_PIXELS:
        raise ValueError(f"its FLIR raw image is {width}×{height}; the limit is {_MAX_SENSOR_PIXELS:,} pixels")
    if data.startswith(b"\x89PNG"):
        with Image.open(BytesIO(data), formats=["PNG"]) as image:
            if image.size != (width, height) or image.mode != "I;16":
                raise ValueError(f"its FLIR raw image is not a 16-bit PNG of {width}×{height}")
            counts = np.asarray(image)
        # Most cameras write little-endian samples, against PNG's rule. The correct order has less noise.
        return min(counts, counts.byteswap(), key=lambda values: np.abs(np.diff(values[::8].astype(np.int32))).sum())
    if len(data) != 2 * width * height:
        raise ValueError(f"its FLIR raw image has {len(data):,} bytes, which is inconsistent with {width}×{height}")
    return np.frombuffer(data, f"{byte_order}u2").reshape(height, width)


def _compute_temperatures(record: bytes, max_count: int) -> tuple[NDArray[np.float32], float | None]:
    """Return the object temperature in °C for each count up to `max_count`, and at the sensor's limit."""
    byte_order = _get_byte_order(record)
    emissivity, distance_m, reflected_k, air_k, window_k, window_transmittance, humidity = struct.unpack_from(
        f"{byte_order}6f4xf", record, 0x20
    )
    planck_r1, planck_b, planck_f = struct.unpack_from(f"{byte_order}3f", record, 0x58)
    atmosphere = struct.unpack_from(f"{byte_order}5f", record, 0x70)
    (clip_k,) = struct.unpack_from(f"{byte_order}f", record, 0x98)
    planck_o, planck_r2 = struct.unpack_from(f"{byte_order}if", record, 0x308)
    is_plausible = 0.01 <= emissivity <= 1 and 0.01 <= window_transmittance <= 1 and distance_m >= 0 and humidity >= 0
    if not (is_plausible and min(planck_r1, planck_r2, planck_b, reflected_k, air_k, window_k) > 0):
        raise ValueError("its FLIR calibration constants are corrupt")

    def compute_counts(temperature_k: float) -> float:
        return planck_r1 / (planck_r2 * (math.exp(planck_b / temperature_k) - planck_f)) - planck_o

    # The window is taken to be halfway to the object, with the same transmittance of air on each side.
    air = _compute_transmittance(distance_m / 2, air_k, humidity / 100 if humidity > 2 else humidity, *atmosphere)
    path = air * window_transmittance * air
    background = (
        (1 - emissivity) * path * compute_counts(reflected_k)
        + (1 - air) * (1 + air * window_transmittance) * compute_counts(air_k)
        + (1 - window_transmittance) * air * compute_counts(window_k)
    )

    def compute_temperatures_c(counts: FloatArray) -> NDArray[np.float32]:
        signal = np.maximum((counts - background) / (emissivity * path) + planck_o, 1e-3)
        return (planck_b / np.log(planck_r1 / (planck_r2 * signal) + planck_f) - ZERO_CELSIUS_K).astype(np.float32)

    saturation_c = float(compute_temperatures_c(np.array(compute_counts(clip_k)))) if clip_k > 373 else None
    return compute_temperatures_c(np.arange(max_count + 1.0)), saturation_c


def _compute_transmittance(
    distance_m: float, air_k: float, humidity: float, alpha1: float, alpha2: float, beta1: float, beta2: float, x: float
) -> float:
    """FLIR's two-band model of the atmosphere. `humidity` is relative, from 0 to 1."""
    air_c = air_k - ZERO_CELSIUS_K
    water_vapor = humidity * math.exp(1.5587 + 0.06939 * air_c - 0.00027816 * air_c**2 + 6.8455e-7 * air_c**3)
    first_band, second_band = (
        math.exp(-math.sqrt(distance_m) * (alpha + beta * math.sqrt(water_vapor)))
        for alpha, beta in ((alpha1, beta1), (alpha2, beta2))
    )
    transmittance = x * first_band + (1 - x) * second_band
    if not 0.01 <= transmittance <= 1.5:
        raise ValueError(f"its FLIR calibration gives an atmospheric transmittance of {transmittance:g}")
    return transmittance
