"""One fire, hot spot or plume, tracked across images."""

import math
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from firenet_tf.classes import Label
from firenet_tf.geo.location import Location
from firenet_tf.tracking.growth import AreaHistory
from firenet_tf.tracking.observation import Observation, compute_union_box
from firenet_tf.utils.typing import FloatArray

WINDOW_S = 2.0
WINDOW_FRAMES = 4
"""A track is confirmed from the last `WINDOW_S` seconds of video, or this many frames if that is more."""
MIN_SPAN_S = 1.0
MIN_FRAMES = 3
BOX_DECAY_S = 2.0
MAX_ERROR_RATIO = 2.0
"""A location this much less accurate than the track's best is not used for matching."""


def get_wall_clock_s(timestamp: datetime) -> float:
    """Return seconds on the drone's clock, ignoring the UTC offset, which only some of a card's files give."""
    return timestamp.replace(tzinfo=UTC).timestamp()


class FrameTime(NamedTuple):
    source: str
    time_s: float
    timestamp: datetime | None

    def format_timestamp(self) -> str | None:
        return self.timestamp.isoformat(timespec="seconds") if self.timestamp else None


@dataclass(eq=False)
class Track:
    """The state that outlasts the camera's view, and that a snapshot stores."""

    label: Label
    first: FrameTime
    last: FrameTime
    event_id: int | None = None
    image_count: int = 0
    location: Location | None = None
    """The latest accurate location, with which observations are matched."""
    min_error_m: float | None = None
    area_fraction: float = 0
    area_m2: float | None = None
    """The latest estimate."""
    ground_areas: AreaHistory = field(default_factory=AreaHistory)
    image_areas: AreaHistory = field(default_factory=AreaHistory)

    def update(self, observation: Observation, frame_time: FrameTime, zoom: float, is_photo: bool) -> None:
        """`zoom` is the image's scale relative to that of the first entry in `image_areas`."""
        self.last = frame_time
        self.image_count += 1
        self.area_fraction = observation.area_fraction
        # A fire that enters the image would seem to grow.
        if not observation.is_truncated:
            self.image_areas.add(frame_time.time_s, observation.area_fraction / zoom**2)
        if location := observation.location:
            error_m = location.error_m - location.radius_m
            self.min_error_m = min(error_m, self.min_error_m or error_m)
            if error_m <= MAX_ERROR_RATIO * self.min_error_m or not self.location:
                self.location = location
            if location.area_m2:
                self._update_area(location.area_m2, observation.is_truncated, frame_time, is_photo)

    def _update_area(self, area_m2: float, is_truncated: bool, frame_time: FrameTime, is_photo: bool) -> None:
        time_s = get_wall_clock_s(frame_time.timestamp) if frame_time.timestamp else frame_time.time_s
        if is_photo and frame_time.timestamp and self.ground_areas.ends_after(time_s):
            return  # File order is not always time order.
        if is_truncated:  # The visible part is a lower bound.
            self.area_m2 = max(area_m2, self.ground_areas.compute_recent_median() or 0)
        else:
            self.ground_areas.add(time_s, area_m2)
            self.area_m2 = area_m2 if is_photo else self.ground_areas.compute_recent_median()


@dataclass(eq=False)
class VisibleTrack:
    """A track whose box in the current image is known."""

    track: Track
    box: FloatArray
    pass_id: int
    """Shared by the observations that continuous tracking shows to be of the same fire."""
    is_confirmed: bool = False
    zoom: float = 1.0
    recent_frames: deque[tuple[float, bool]] = field(default_factory=deque)
    """Each frame's time, and whether it showed the track."""

    @property
    def is_stale(self) -> bool:
        return not any(is_observed for _, is_observed in self.recent_frames)

    def apply_motion(self, motion: FloatArray) -> None:
        """Move the box by the camera's 2×3 similarity transform."""
        scale = math.sqrt(np.linalg.det(motion[:, :2]))
        center = motion @ [*(self.box[:2] + self.box[2:]) / 2, 1]
        half_size = scale * (self.box[2:] - self.box[:2]) / 2
        self.box = np.concatenate([center - half_size, center + half_size])
        self.zoom *= scale

    def update(self, observation: Observation | None, frame_time: FrameTime, is_photo: bool) -> None:
        self._update_confirmation(frame_time.time_s, observation is not None)
        if observation is None:
            return
        # In video, a part that flickers off stays in the box for a while.
        retention = 0 if is_photo else math.exp(-abs(frame_time.time_s - self.track.last.time_s) / BOX_DECAY_S)
        self.box = compute_union_box([observation.box, observation.box + retention * (self.box - observation.box)])
        self.is_confirmed |= is_photo
        self.track.update(observation, frame_time, self.zoom, is_photo)

    def _update_confirmation(self, time_s: float, is_observed: bool) -> None:
        frames = self.recent_frames
        frames.append((time_s, is_observed))
        while len(frames) > WINDOW_FRAMES and not 0 <= time_s - frames[0][0] <= WINDOW_S:
            frames.popleft()
        hit_times_s = [frame_time_s for frame_time_s, is_hit in frames if is_hit]
        if is_observed and len(hit_times_s) >= max(MIN_FRAMES, len(frames) / 2):
            self.is_confirmed |= hit_times_s[-1] - hit_times_s[0] >= MIN_SPAN_S - 1e-3
