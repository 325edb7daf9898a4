"""One thermal image, independent of its file format."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from firenet_tf.errors import InputError

ZERO_CELSIUS_K = 273.15


@dataclass(frozen=True, eq=False)
class ThermalFrame:
    """Sensor values, and the size of the displayed image, which may be larger than the sensor.

    Raises `InputError` unless `values` is a two-dimensional array of finite numbers.
    """

    values: NDArray[Any] = field(repr=False)
    """Shape (H, W) at sensor resolution: float32 °C, raw counts, or uint8 intensity. Higher is hotter."""
    unit: Literal["celsius", "counts", "intensity"]
    width: int
    height: int
    """Like `width`: of the displayed image. Regions and boxes are in its pixels."""
    palette: str | None = None
    """The palette that an intensity frame was decoded from."""
    saturation_value: float | None = None
    """The upper limit of the sensor's range, in `unit`, if the file states it."""
    counts_per_kelvin: float | None = None
    """The nominal gain near 20 °C of a frame in counts, if known. It scales contrast, and gives no temperature."""

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or not self.values.size:
            raise InputError(f"thermal values must have shape (H, W), not {self.values.shape}")
        if self.values.dtype.kind == "f" and not np.isfinite(self.values).all():
            invalid_count = np.count_nonzero(~np.isfinite(self.values))
            raise InputError(f"{invalid_count:,} of the {self.values.size:,} thermal values are NaN or infinite")

    def get_max_temperature_c(self, box: tuple[float, float, float, float]) -> float | None:
        """Return the peak temperature of the sensor pixels that overlap `box` (x, y, width, height).

        Returns None if the frame has no temperatures, or if `box` lies outside it.
        """
        if self.unit != "celsius":
            return None
        x, y, width, height = box
        row_count, column_count = self.values.shape
        window = self.values[
            _scale_interval(y, height, row_count / self.height), _scale_interval(x, width, column_count / self.width)
        ]
        return float(window.max()) if window.size else None


def _scale_interval(start: float, length: float, scale: float) -> slice:
    return slice(max(math.floor(start * scale), 0), max(math.ceil((start + length) * scale), 0))
