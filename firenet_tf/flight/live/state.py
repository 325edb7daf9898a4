"""Each stream's latest frame and status, which its watcher writes and the live view reads."""

import threading
import time
from typing import Any

from firenet_tf.flight.processing import View
from firenet_tf.telemetry.pose_history import PoseHistory


class StreamState:
    def __init__(self, name: str) -> None:
        self.name = name
        self.history: PoseHistory | None = None
        self.failure_cause: str | None = None
        """Why the latest frame was not examined."""
        self._view: View | None = None
        self._view_time = 0.0
        self._changed = threading.Condition()

    def set_view(self, view: View, view_time: float) -> None:
        with self._changed:
            self._view = view
            self._view_time = view_time
            self.failure_cause = None
            self._changed.notify_all()

    def wait_for_view(self, previous: View | None, timeout_s: float) -> View | None:
        """Return the latest view once it is not `previous`, or after `timeout_s`."""
        with self._changed:
            self._changed.wait_for(lambda: self._view is not previous, timeout_s)
            return self._view

    def to_dict(self) -> dict[str, Any]:
        now = time.monotonic()
        view = self._view
        history = self.history
        position = history.latest_position if history else None
        return {
            "name": self.name,
            "frame_age_s": now - self._view_time if view else None,
            "failure": self.failure_cause,
            "is_candidates_only": bool(view and view.is_candidates_only),
            "pose_age_s": now - history.update_time if history and position else None,
            "max_pose_age_s": history.max_age_s if history else None,
            "has_pose": bool(view and view.result.pose),
            "drone": position and {"lat": position.lat, "lon": position.lon, "height_m": position.height_m},
        }
