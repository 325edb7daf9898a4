"""Merges the frames of a video or stream that could not be examined into gaps."""

from firenet_tf.video.frame import Gap

MIN_HOLD_S, MAX_HOLD_S = 1.0, 60.0
"""Bounds on how long frames must be usable before a gap is closed."""
FLAPS_PER_DOUBLING = 4
MAX_CAUSES = 3


class GapTracker:
    """A gap runs from the last examined frame to the next. Failures within the hold time of each other share one.

    The hold time doubles while gaps keep recurring (flap damping), which bounds their rate. `record_success` and
    `record_failure` take times in order, and return the gap that has just been closed, if any.
    """

    def __init__(self) -> None:
        self._last_success_s = 0.0
        self._start_s = 0.0
        self._recovery_s: float | None = None
        self._causes: list[str] = []
        self._is_intermittent = False
        self._flap_count = 0

    @property
    def current_gap(self) -> Gap | None:
        """The gap that is not closed yet. Its `to_s` is None unless the latest frame was examined."""
        if not self._causes:
            return None
        suffix = " (intermittently)" if self._is_intermittent else ""
        return Gap(self._start_s, self._recovery_s, "; ".join(self._causes) + suffix)

    def record_success(self, time_s: float) -> Gap | None:
        self._last_success_s = time_s
        if self._recovery_s is None:
            self._recovery_s = time_s
        return self._close_if_stable(time_s)

    def record_failure(self, time_s: float, cause: str) -> Gap | None:
        closed_gap = self._close_if_stable(time_s)
        if self._causes:
            self._is_intermittent |= self._recovery_s is not None
        else:
            is_flap = self._recovery_s is not None and time_s - self._recovery_s < 2 * MAX_HOLD_S
            self._flap_count = self._flap_count + 1 if is_flap else 0
            self._start_s = self._last_success_s
            self._is_intermittent = False
        self._recovery_s = None
        if cause not in self._causes and len(self._causes) < MAX_CAUSES:
            self._causes.append(cause)
        return closed_gap

    def _close_if_stable(self, time_s: float) -> Gap | None:
        hold_s = min(MAX_HOLD_S, MIN_HOLD_S * 2 ** min(self._flap_count // FLAPS_PER_DOUBLING, 16))
        if self._recovery_s is None or time_s - self._recovery_s < hold_s:
            return None
        gap = self.current_gap
        self._causes = []
        return gap
