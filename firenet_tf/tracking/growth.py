"""An event's growth trend and severity level."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

import numpy as np

Trend = Literal["growing", "steady", "shrinking"]
MAX_BIN_COUNT = 120
MIN_BIN_COUNT = 3
MIN_SPAN_S = 5
LATEST_WINDOW_S = 3
TREND_RATIO = 1.5
"""The factor by which an area must change to count. Flames flicker by less."""
LEVEL_AREAS_M2 = (10, 100)
LEVEL_AREA_FRACTIONS = (0.01, 0.1)
"""Fractions of the image's area, which replace `LEVEL_AREAS_M2` where there is no ground area."""


@dataclass
class AreaHistory:
    bins: list[tuple[int, list[float]]] = field(default_factory=list)
    """The most recent seconds with a measurement, each with its areas."""

    def add(self, time_s: float, area: float) -> None:
        if self.ends_after(time_s):  # The clock restarted.
            self.bins.clear()
        if not self.bins or self.bins[-1][0] != int(time_s):
            self.bins.append((int(time_s), []))
            del self.bins[:-MAX_BIN_COUNT]
        self.bins[-1][1].append(area)

    def ends_after(self, time_s: float) -> bool:
        return bool(self.bins) and int(time_s) < self.bins[-1][0]

    def compute_recent_median(self) -> float | None:
        """Return the median of the last `LATEST_WINDOW_S` seconds, which removes flicker."""
        if not self.bins:
            return None
        start_s = self.bins[-1][0] - LATEST_WINDOW_S
        return median(area for second, areas in self.bins[-LATEST_WINDOW_S:] if second > start_s for area in areas)

    def compute_growth(self) -> float | None:
        """Return the ratio of the median area in the last third of the bins to that in the first."""
        if len(self.bins) < MIN_BIN_COUNT or self.bins[-1][0] - self.bins[0][0] < MIN_SPAN_S:
            return None
        thirds = np.array_split([median(areas) for _, areas in self.bins], 3)
        return float(np.median(thirds[2]) / max(np.median(thirds[0]), 1e-12))


def classify_trend(growth: float | None) -> Trend | None:
    if growth is None:
        return None
    if growth >= TREND_RATIO:
        return "growing"
    return "steady" if growth > 1 / TREND_RATIO else "shrinking"


def compute_level(is_burning: bool, area_m2: float | None, area_fraction: float, is_growing: bool) -> int:
    """Return 1 for smoke alone, or 2 to 4 by the area of the flames or hot spots; plus 1 if `is_growing`."""
    area, limits = (area_fraction, LEVEL_AREA_FRACTIONS) if area_m2 is None else (area_m2, LEVEL_AREAS_M2)
    base_level = 2 + sum(area >= limit for limit in limits) if is_burning else 1
    return base_level + int(is_growing)
