"""A video's flight log, from a sidecar file or a subtitle track, and the camera pose at any time within it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from firenet_tf.geo.geodesy import compute_bearing_and_distance
from firenet_tf.geo.pose import CameraPose, GpsOrder
from firenet_tf.geo.rotation import wrap_angle
from firenet_tf.telemetry.dji_srt import Cue, parse_poses, read_cues
from firenet_tf.video.reader import find_sidecar_log, read_embedded_subtitles

MAX_POSE_AGE_S = 1.05
"""The maximum time between a frame and a log entry that applies to it. The slowest logs have one entry a second."""
MIN_COURSE_SPEED_M_S = 2.0
"""Below this ground speed, the course is unknown."""
VELOCITY_WINDOW_S = 4.0
MAX_TAKEOFF_HEIGHT_M = 1.0
"""A log that starts within this height of the takeoff point starts at the takeoff position."""
_CIRCULAR_FIELDS = ("yaw", "roll", "lon")
"""The fields of `CameraPose` that wrap around at ±180°."""
_INTERPOLATED_FIELDS = ("lat", "height_m", "altitude_m", "pitch", *_CIRCULAR_FIELDS)


class FlightLog:
    """A time series of camera poses. `entries` must not be empty, and is sorted by `time_s`."""

    def __init__(self, entries: Sequence[CameraPose]) -> None:
        self.entries = sorted(entries, key=lambda pose: pose.time_s or 0)
        self._times_s = [pose.time_s or 0 for pose in self.entries]
        first = self.entries[0]
        is_on_ground = first.height_m is not None and abs(first.height_m) < MAX_TAKEOFF_HEIGHT_M
        self._takeoff_position = (first.lat, first.lon or 0) if is_on_ground and first.lat is not None else None

    def interpolate_pose(self, time_s: float) -> CameraPose | None:
        """Return the linearly interpolated pose at `time_s`, or None if no entry is within `MAX_POSE_AGE_S`."""
        next_index = bisect_right(self._times_s, time_s)
        neighbor_indices = [
            index
            for index in (next_index - 1, next_index)
            if 0 <= index < len(self._times_s) and abs(self._times_s[index] - time_s) <= MAX_POSE_AGE_S
        ]
        if not neighbor_indices:
            return None
        start = self.entries[neighbor_indices[0]]
        end = self.entries[neighbor_indices[-1]]
        start_s = self._times_s[neighbor_indices[0]]
        interval_s = self._times_s[neighbor_indices[-1]] - start_s
        fraction = (time_s - start_s) / interval_s if interval_s else 0
        deltas = {name: _compute_delta(start, end, name) for name in _INTERPOLATED_FIELDS}
        values: dict[str, Any] = {
            name: getattr(start, name) + fraction * delta for name, delta in deltas.items() if delta
        }
        values |= {name: wrap_angle(values[name]) for name in _CIRCULAR_FIELDS if name in values}
        course_deg, speed_m_s = self._compute_velocity(time_s)
        age_s = interval_s / 2 or abs(time_s - start_s)
        return replace(
            start,
            **values,
            time_s=time_s,
            course=course_deg if speed_m_s >= MIN_COURSE_SPEED_M_S else None,
            takeoff_position=start.takeoff_position or self._takeoff_position,
            # The motion between two entries is unknown, so it adds to the errors.
            position_error_m=start.position_error_m + speed_m_s * age_s,
            yaw_error=start.yaw_error + abs(deltas["yaw"]) / 2,
            pitch_error=start.pitch_error + abs(deltas["pitch"]) / 2,
        )

    def _compute_velocity(self, time_s: float) -> tuple[float, float]:
        """Return the course in degrees and the ground speed in m/s, over `VELOCITY_WINDOW_S` centered on `time_s`."""
        start_index = max(bisect_right(self._times_s, time_s - VELOCITY_WINDOW_S / 2) - 1, 0)
        end_index = max(bisect_right(self._times_s, time_s + VELOCITY_WINDOW_S / 2) - 1, 0)
        start = self.entries[start_index]
        end = self.entries[end_index]
        interval_s = self._times_s[end_index] - self._times_s[start_index]
        if start.lat is None or end.lat is None or not interval_s:
            return 0, 0
        course_deg, distance_m = compute_bearing_and_distance((start.lat, start.lon or 0), (end.lat, end.lon or 0))
        return course_deg, distance_m / interval_s


def read_log_file(path: Path, gps_order: GpsOrder | None = None) -> FlightLog:
    """Read the SRT flight log at `path`. `gps_order` applies if the log does not determine its coordinate order."""
    return FlightLog(parse_poses(list(read_cues(path)), gps_order, path))


def load_flight_log(video_path: Path, gps_order: GpsOrder | None = None) -> FlightLog | None:
    """Read the sidecar `.SRT` file of the video at `video_path`, or else its subtitle track. None if it has neither."""
    if log_path := find_sidecar_log(video_path):
        return read_log_file(log_path, gps_order)
    cues = [Cue(*subtitle) for subtitle in read_embedded_subtitles(video_path)]
    return FlightLog(parse_poses(cues, gps_order, video_path)) if cues else None


def _compute_delta(start: CameraPose, end: CameraPose, field_name: str) -> float:
    """Return the change in `field_name` from `start` to `end`, along the shorter arc; 0 if either lacks a value."""
    start_value = getattr(start, field_name)
    end_value = getattr(end, field_name)
    if start_value is None or end_value is None:
        return 0
    delta = end_value - start_value
    return wrap_angle(delta) if field_name in _CIRCULAR_FIELDS else delta
