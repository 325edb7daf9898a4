"""Measures how much later than usual a live frame arrives, from its presentation timestamp."""

import math

STALL_S = 1.0
MAX_FRESH_DELAY_S = 0.7
BURST_S = 0.5
BASELINE_DRIFT = 0.05
"""Seconds per second by which the usual delay may rise, so that a sender's slow or paused clock is forgotten."""


class DelayEstimator:
    """Follows the frames of one connection. After `update`, its attributes describe the latest frame."""

    def __init__(self) -> None:
        self.delay_s = 0.0
        """The delay beyond the lowest that the connection has had."""
        self.is_stale = False
        """Whether the frame was held in a buffer during a stall. A demuxer releases its last frames at a timeout."""
        self._baseline_s = math.inf
        self._last_arrival_s: float | None = None
        self._last_timestamp_s = -math.inf
        self._burst_end_s = -math.inf

    def update(self, arrival_s: float, timestamp_s: float | None) -> None:
        if timestamp_s is None:
            return
        interval_s = 0 if self._last_arrival_s is None else arrival_s - self._last_arrival_s
        if timestamp_s < self._last_timestamp_s:  # The sender's clock restarted.
            self._baseline_s = math.inf
        # A low frame rate has long intervals too, but its timestamps advance as much.
        if interval_s > STALL_S and interval_s - (timestamp_s - self._last_timestamp_s) > MAX_FRESH_DELAY_S:
            self._burst_end_s = arrival_s + BURST_S
        offset_s = arrival_s - timestamp_s
        self._baseline_s = min(self._baseline_s + BASELINE_DRIFT * min(interval_s, STALL_S), offset_s)
        self.delay_s = offset_s - self._baseline_s
        self.is_stale = arrival_s <= self._burst_end_s and self.delay_s > MAX_FRESH_DELAY_S
        self._last_arrival_s = arrival_s
        self._last_timestamp_s = timestamp_s
