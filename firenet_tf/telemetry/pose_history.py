"""A series of telemetry samples, from which a frame's pose is estimated despite the video's unknown lag."""

import math
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.geodesy import compute_offsets_m, offset_position
from firenet_tf.geo.pose import CameraPose
from firenet_tf.geo.rotation import decompose_rotation
from firenet_tf.utils.typing import FloatArray

MIN_SAMPLE_INTERVAL_S = 0.04
"""Faster samples are dropped, which bounds the memory and the work under a flood."""
MIN_RATE_BASELINE_S = 0.25
CLOCK_RESTART_S = 1.0
MIN_COURSE_SPEED_M_S = 2.0
MAX_COURSE_CHANGE_DEG = 10.0
MIN_DEPRESSION_DEG = 10.0
HALF_FIELD_OF_VIEW_DEG = 30.0

_get_time_s = attrgetter("time_s")


class PoseSource(Protocol):
    """A recorded flight log, or live telemetry."""

    def interpolate_pose(self, time_s: float) -> CameraPose | None:
        """Return the camera's pose for the frame at `time_s`, or None if no sample is near enough."""


class PositionSample(NamedTuple):
    time_s: float
    lat: float
    lon: float
    height_m: float | None
    altitude_m: float | None


class AttitudeSample(NamedTuple):
    time_s: float
    rotation: FloatArray
    """(3, 3), from the camera's forward, right and down to north, east and down."""
    field_of_view_deg: float | None = None
    """Horizontal."""


class _Window[Sample: (PositionSample, AttitudeSample)](NamedTuple):
    samples: list[Sample]
    """The samples that enclose the time span, as far as any do."""
    uncovered_s: float
    """How far the span extends beyond `samples`."""
    baseline: tuple[Sample, Sample]
    """Two samples from which to estimate the rate of change in the uncovered part."""


class PoseHistory:
    """Thread-safe. A frame at time t shows the scene at t - lag, for an unknown lag within `lag_range_s`.

    There is no pose where the nearest sample is more than `max_age_s` away. Samples older than `retention_s` are
    deleted.
    """

    def __init__(self, lag_range_s: tuple[float, float], max_age_s: float, retention_s: float = 60) -> None:
        self.takeoff_position: tuple[float, float] | None = None
        self._lag_range_s = lag_range_s
        self.max_age_s = max_age_s
        self.update_time = 0.0
        """When the latest position was added, by `time.monotonic`."""
        self._retention_s = retention_s
        self._positions: list[PositionSample] = []
        self._attitudes: list[AttitudeSample] = []
        self._lock = threading.Lock()

    @property
    def latest_position(self) -> PositionSample | None:
        with self._lock:
            return self._positions[-1] if self._positions else None

    def add_position(self, sample: PositionSample) -> None:
        self.update_time = time.monotonic()
        self._append(self._positions, sample)

    def add_attitude(self, sample: AttitudeSample) -> None:
        self._append(self._attitudes, sample)

    def interpolate_pose(self, time_s: float, extra_lag_s: float = 0) -> CameraPose | None:
        """Return the pose at the middle lag, with errors that cover the whole range, widened by `extra_lag_s`."""
        start_s = time_s - self._lag_range_s[1] - extra_lag_s
        end_s = time_s - self._lag_range_s[0]
        with self._lock:
            positions = self._select_window(self._positions, start_s, end_s)
            attitudes = self._select_window(self._attitudes, start_s, end_s)
        if not positions:
            return None
        middle_s = (start_s + end_s) / 2
        pose = CameraPose(time_s=time_s, takeoff_position=self.takeoff_position)
        if attitudes:
            pose = _apply_attitude(pose, attitudes, middle_s)
        else:
            pose = replace(pose, missing_angle_reason="the telemetry has no recent gimbal angles")
        return _apply_position(pose, positions, middle_s)

    def list_poses(self) -> list[CameraPose]:
        """Return the pose at the time of each position sample."""
        return list(filter(None, (self.interpolate_pose(sample.time_s) for sample in list(self._positions))))

    def _append[Sample: (PositionSample, AttitudeSample)](self, samples: list[Sample], sample: Sample) -> None:
        with self._lock:
            if samples and sample.time_s < samples[-1].time_s - CLOCK_RESTART_S:
                samples.clear()
            if not samples or sample.time_s >= samples[-1].time_s + MIN_SAMPLE_INTERVAL_S:
                samples.append(sample)
                del samples[: bisect_left(samples, sample.time_s - self._retention_s, key=_get_time_s)]

    def _select_window[Sample: (PositionSample, AttitudeSample)](
        self, samples: list[Sample], start_s: float, end_s: float
    ) -> _Window[Sample] | None:
        """Return None if the samples are stale, have a hole within the span, or are too few to give a rate."""
        first_index = max(bisect_right(samples, start_s, key=_get_time_s) - 1, 0)
        stop_index = bisect_left(samples, end_s, key=_get_time_s) + 1
        selected = [
            sample
            for sample in samples[first_index:stop_index]
            if start_s - self.max_age_s <= sample.time_s <= end_s + self.max_age_s
        ]
        if not selected:
            return None
        head_s = selected[0].time_s - start_s
        tail_s = end_s - selected[-1].time_s
        if max(head_s, tail_s, *np.diff([sample.time_s for sample in selected])) > self.max_age_s:
            return None
        edge = selected[-1] if tail_s >= head_s else selected[0]
        before_index = bisect_right(samples, edge.time_s - MIN_RATE_BASELINE_S, key=_get_time_s) - 1
        after_index = bisect_left(samples, edge.time_s + MIN_RATE_BASELINE_S, key=_get_time_s)
        for index in (before_index, after_index):
            if 0 <= index < len(samples) and abs(samples[index].time_s - edge.time_s) <= self.max_age_s:
                return _Window(selected, max(head_s, tail_s, 0), (edge, samples[index]))
        return None


def _get_extrapolation_factor(window: _Window[PositionSample] | _Window[AttitudeSample]) -> float:
    """Return the multiple of the baseline's change that may occur in the uncovered time."""
    first, second = window.baseline
    return window.uncovered_s / abs(first.time_s - second.time_s)


def _apply_attitude(pose: CameraPose, window: _Window[AttitudeSample], middle_s: float) -> CameraPose:
    nominal = min(window.samples, key=lambda sample: abs(sample.time_s - middle_s))
    deviations_deg = _compare_rotations(window.samples, nominal).max(0)
    deviations_deg += _get_extrapolation_factor(window) * _compare_rotations(window.baseline[:1], window.baseline[1])[0]
    yaw, pitch, roll = decompose_rotation(nominal.rotation)
    return replace(
        pose,
        yaw=yaw,
        pitch=pitch,
        roll=roll,
        yaw_error=pose.yaw_error + float(deviations_deg[0]),
        pitch_error=pose.pitch_error + float(deviations_deg[1]),
        intrinsics=_build_intrinsics(window.samples, nominal),
    )


def _compare_rotations(samples: Sequence[AttitudeSample], reference: AttitudeSample) -> FloatArray:
    """Return (N, 2) degrees: the twist about the vertical and the swing away from it, which stay defined at nadir."""
    relative = np.array([sample.rotation for sample in samples]) @ reference.rotation.T
    twist = np.arctan2(relative[:, 1, 0] - relative[:, 0, 1], relative[:, 0, 0] + relative[:, 1, 1])
    swing = np.arccos(np.clip(relative[:, 2, 2], -1, 1))
    return np.degrees(np.abs(np.column_stack([twist, swing])))


def _build_intrinsics(samples: Sequence[AttitudeSample], nominal: AttitudeSample) -> CameraIntrinsics | None:
    """The focal range covers any zooming among `samples`."""
    if not nominal.field_of_view_deg:
        return None
    fields_of_view_deg = [sample.field_of_view_deg for sample in samples if sample.field_of_view_deg]
    widest = CameraIntrinsics.from_field_of_view(max(fields_of_view_deg))
    narrowest = CameraIntrinsics.from_field_of_view(min(fields_of_view_deg))
    intrinsics = CameraIntrinsics.from_field_of_view(nominal.field_of_view_deg)
    return replace(intrinsics, focal_range=(widest.focal_range[0], narrowest.focal_range[1]))


def _apply_position(pose: CameraPose, window: _Window[PositionSample], middle_s: float) -> CameraPose:
    nearest = min(window.samples, key=lambda sample: abs(sample.time_s - middle_s))
    samples = [*window.samples, *window.baseline]
    offsets_m = np.column_stack(
        [
            compute_offsets_m((nearest.lat, nearest.lon), [(sample.lat, sample.lon) for sample in samples]),
            [_compute_climb_m(nearest, sample) for sample in samples],
        ]
    )
    times_s = [sample.time_s for sample in window.samples]
    track_m = offsets_m[:-2]
    center_m = np.array([np.interp(middle_s, times_s, track_m[:, axis]) for axis in range(2)] + [0])
    # A change of height moves an oblique ray's ground point, most at the top of the image.
    depression_deg = max(-(pose.pitch or 0) - HALF_FIELD_OF_VIEW_DEG, MIN_DEPRESSION_DEG)
    height_gain = 1 / math.tan(math.radians(depression_deg))

    def measure_shift_m(vectors_m: FloatArray) -> FloatArray:
        return np.linalg.norm(vectors_m[..., :2], axis=-1) + height_gain * np.abs(vectors_m[..., 2])

    extrapolated_m = _get_extrapolation_factor(window) * measure_shift_m(offsets_m[-1] - offsets_m[-2])
    lat, lon = offset_position((nearest.lat, nearest.lon), *center_m[:2])
    return replace(
        pose,
        lat=float(lat),
        lon=float(lon),
        height_m=nearest.height_m,
        altitude_m=nearest.altitude_m,
        position_error_m=pose.position_error_m + float(measure_shift_m(track_m - center_m).max() + extrapolated_m),
        course=_compute_course(track_m[:, :2], times_s[-1] - times_s[0]),
    )


def _compute_climb_m(first: PositionSample, second: PositionSample) -> float:
    if first.height_m is not None and second.height_m is not None:
        return second.height_m - first.height_m
    if first.altitude_m is not None and second.altitude_m is not None:
        return second.altitude_m - first.altitude_m
    return 0


def _compute_course(track_m: FloatArray, duration_s: float) -> float | None:
    """Return the direction of `track_m` (N, 2), or None if the drone is hovering or turning."""
    start, middle, end = track_m[[0, len(track_m) // 2, -1]] @ np.array([1, 1j])
    if not duration_s or abs(end - start) < MIN_COURSE_SPEED_M_S * duration_s:
        return None
    turn_deg = np.angle((end - middle) * np.conj(middle - start), deg=True)
    return float(np.angle(end - start, deg=True)) if abs(turn_deg) <= MAX_COURSE_CHANGE_DEG else None
