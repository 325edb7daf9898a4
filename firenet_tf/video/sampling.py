"""Selects the frames of a video file to process."""

import math
import time
from collections.abc import Callable

MAX_FPS = 30.0
MAX_LAG_S = 2.0
"""How far processing may lag behind the video's timestamps before frames are skipped."""
MAX_INTERVAL_S = 0.5


class FrameSampler:
    """Selects `fps` frames a second, or by default between 2 and 30: as many as can be processed in real time."""

    def __init__(self, fps: float | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._fps = fps
        self._clock = clock
        self._start_clock_s = clock()
        self._next_time_s = -math.inf
        self._last_time_s = -math.inf

    def get_lag_s(self, time_s: float) -> float:
        """Return the elapsed wall-clock time minus the video time `time_s`, or 0 at a fixed `fps`."""
        return 0 if self._fps else self._clock() - self._start_clock_s - time_s

    def should_process(self, time_s: float) -> bool:
        """Return whether to process the frame at `time_s`. Call it once for each frame, in order."""
        interval_s = 1 / (self._fps or MAX_FPS)
        is_lagging = self.get_lag_s(time_s) > MAX_LAG_S and time_s < self._last_time_s + MAX_INTERVAL_S - 1e-3
        if time_s < self._next_time_s - 2e-3 or is_lagging:
            return False
        self._next_time_s = max(self._next_time_s, time_s - interval_s / 2) + interval_s
        self._last_time_s = time_s
        return True
