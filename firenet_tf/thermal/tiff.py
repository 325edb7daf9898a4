"""Single-channel rasters of temperatures. They rarely state a unit, so it is accepted only where it is unambiguous."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from firenet_tf.imaging.io import apply_exif_orientation
from firenet_tf.imaging.modality import GEOREFERENCED_CAUSE, is_georeferenced, read_xmp
from firenet_tf.thermal.frame import ZERO_CELSIUS_K, ThermalFrame

MAX_RASTER_PIXELS = 4096 * 4096

_BACKGROUND_RANGE_C = (-80, 60)  # For the 5th percentile, which is sky or unburned ground.
_MAX_TEMPERATURE_C = 3000
_TLINEAR_GAIN = re.compile(r"""TlinearGain\s*(?:=\s*["']|>)\s*(\d*\.\d+)""", re.IGNORECASE)
_THERMAL_BAND = re.compile(r"LWIR|InfraredCamera")
_UNIT_SUFFIX = re.compile(r"(?:(?P<fahrenheit>temp_f|deg_?f|fahrenheit)|temp_k|kelvin)$", re.IGNORECASE)


def decode_temperature_raster(image: Image.Image, file_stem: str) -> ThermalFrame:
    """Decode a 16-bit, 32-bit or floating-point `image` to °C. Raises `ValueError` if its unit is ambiguous."""
    if is_georeferenced(image):
        raise ValueError(f"it is {GEOREFERENCED_CAUSE}")
    if image.width * image.height > MAX_RASTER_PIXELS:
        raise ValueError(
            f"it is {image.width}×{image.height}; a thermal frame has at most {MAX_RASTER_PIXELS:,} pixels"
        )
    samples = np.asarray(image)
    scale, offset = _infer_conversion(samples, read_xmp(image), file_stem)
    with np.errstate(invalid="ignore"):  # A signaling NaN, which ThermalFrame rejects.
        values = apply_exif_orientation(samples.astype(np.float32) * scale + offset, image)
    saturation_c = float(np.float32(65535) * scale + offset) if samples.dtype.kind == "u" else None
    frame = ThermalFrame(values, "celsius", values.shape[1], values.shape[0], saturation_value=saturation_c)
    min_c, max_c = float(values.min()), float(values.max())
    background_c = np.percentile(values[::4, ::4], 5, method="lower")
    is_normalized = min_c >= 0 and max_c <= 1
    is_plausible = _BACKGROUND_RANGE_C[0] <= background_c <= _BACKGROUND_RANGE_C[1] and max_c <= _MAX_TEMPERATURE_C
    if min_c < max_c and (is_normalized or not is_plausible or min_c < -ZERO_CELSIUS_K - 1):
        raise _build_ambiguity_error(samples)
    return frame


def _infer_conversion(samples: NDArray[Any], xmp: str, file_stem: str) -> tuple[float, float]:
    """Return the scale and the offset from `samples` to °C."""
    if samples.dtype.kind == "f":
        if suffix := _UNIT_SUFFIX.search(file_stem):
            return (5 / 9, -32 * 5 / 9) if suffix["fahrenheit"] else (1, -ZERO_CELSIUS_K)
        return 1, 0
    if (gain := _TLINEAR_GAIN.search(xmp)) and 0 < float(gain[1]) <= 1:
        return float(gain[1]), -ZERO_CELSIUS_K
    if samples.dtype.kind == "i" and _THERMAL_BAND.search(xmp):  # The output of DJI's SDK.
        return 0.1, 0
    # Other scales, such as 0.04 K and 1/64 K, overlap the raw counts of common sensors. 0.01 K lies above them.
    if samples.dtype.kind == "u" and np.median(samples[::4, ::4]) >= 25_000:
        return 0.01, -ZERO_CELSIUS_K
    raise _build_ambiguity_error(samples)


def _build_ambiguity_error(samples: NDArray[Any]) -> ValueError:
    return ValueError(
        f"the unit of its values, {samples.min():g} to {samples.max():g}, is ambiguous; "
        "export it as 32-bit floats in °C, or as 16-bit integers in 0.01 K"
    )
