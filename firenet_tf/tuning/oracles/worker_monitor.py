"""Detects the workers of a distributed search that have stopped responding."""

import time

TRIAL_TIMEOUT_FACTOR = 4
"""A worker times out after this multiple of the longest trial so far."""
FIRST_TRIAL_TIMEOUT_S = 3600.0
"""The timeout until the first trial has finished."""


class WorkerMonitor:
    """Tracks the last activity of each worker. None times out in less than `min_timeout_s` seconds."""

    def __init__(self, min_timeout_s: float) -> None:
        self.min_timeout_s = min_timeout_s
        self.longest_trial_s: float | None = None
        self._last_activity_times: dict[str, float] = {}

    def record_activity(self, worker_id: str) -> None:
        """Reset the worker's idle time."""
        self._last_activity_times[worker_id] = time.monotonic()

    def record_trial_end(self, worker_id: str) -> None:
        """Record the duration of the worker's trial, which began at its last activity, and reset its idle time."""
        self.longest_trial_s = max(self.longest_trial_s or 0, self._get_idle_seconds(worker_id))
        self.record_activity(worker_id)

    def has_timed_out(self, worker_id: str) -> bool:
        """Return whether the worker has been idle for longer than a trial can be expected to take."""
        if self.longest_trial_s is None:
            timeout_s = FIRST_TRIAL_TIMEOUT_S
        else:
            timeout_s = TRIAL_TIMEOUT_FACTOR * self.longest_trial_s
        return self._get_idle_seconds(worker_id) > max(self.min_timeout_s, timeout_s)

    def _get_idle_seconds(self, worker_id: str) -> float:
        now = time.monotonic()
        return now - self._last_activity_times.setdefault(worker_id, now)
