"""Serializes a tracker, so that a resumed run continues its events.

The latest image's tracks and features are included. Without them, a fire in the overlapping photos before and after an
interruption could become two events.
"""

from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from firenet_tf.geo.pose import CameraPose
from firenet_tf.tracking.camera_motion import OrbFeatures
from firenet_tf.tracking.event import Event
from firenet_tf.tracking.track import Track, VisibleTrack
from firenet_tf.tracking.tracker import ImageContext, Tracker
from firenet_tf.utils.typing import FloatArray


@dataclass
class _VisibleTrackState:
    track: tuple[int, int] | Track
    """The event's ID and the index into its tracks, or the track itself while it is unconfirmed."""
    box: list[float]
    pass_id: int
    is_confirmed: bool
    zoom: float
    recent_frames: list[tuple[float, bool]]


@dataclass
class _ImageState:
    points: list[list[float]]
    descriptors: list[str]
    """The ORB descriptors, in hexadecimal."""
    video_source: str | None
    pose: CameraPose | None
    tracks: list[_VisibleTrackState]


@dataclass
class _TrackerState:
    events: list[Event]
    last_pass_id: int
    image: _ImageState | None


class _StoredFeatures(OrbFeatures):
    def __init__(self, state: _ImageState) -> None:
        self._points = np.array(state.points).reshape(-1, 2)
        self._descriptors = np.array([list(bytes.fromhex(row)) for row in state.descriptors], np.uint8)

    def get_keypoints(self) -> tuple[FloatArray, Any]:
        return self._points, self._descriptors


def dump_tracker(tracker: Tracker) -> dict[str, Any]:
    """Return the JSON-serializable state of `tracker`."""
    state = _TrackerState(tracker.events, tracker.last_pass_id, _dump_image(tracker))
    return _get_adapter().dump_python(state, mode="json")


def load_tracker(serialized: dict[str, Any]) -> Tracker:
    """Invert `dump_tracker`. Raise `ValueError` or `LookupError` if `serialized` is invalid."""
    state = _get_adapter().validate_python(serialized)
    tracker = Tracker(state.events)
    tracker.last_pass_id = state.last_pass_id
    if image := state.image:
        tracker.previous_image = ImageContext(_StoredFeatures(image), image.video_source, image.pose)
        tracker.visible_tracks = [_load_visible_track(stored, state.events) for stored in image.tracks]
    return tracker


def _dump_image(tracker: Tracker) -> _ImageState | None:
    """Return None if the latest image has no track to continue."""
    image = tracker.previous_image
    if not (image and tracker.visible_tracks):
        return None
    points, descriptors = image.features.get_keypoints()
    rows = [] if descriptors is None else [row.tobytes().hex() for row in descriptors]
    tracks = [_dump_visible_track(visible, tracker.events) for visible in tracker.visible_tracks]
    return _ImageState(points.tolist(), rows, image.video_source, image.pose, tracks)


def _dump_visible_track(visible: VisibleTrack, events: list[Event]) -> _VisibleTrackState:
    event_id = visible.track.event_id
    track = (event_id, events[event_id - 1].tracks.index(visible.track)) if event_id else visible.track
    frames = list(visible.recent_frames)
    return _VisibleTrackState(track, visible.box.tolist(), visible.pass_id, visible.is_confirmed, visible.zoom, frames)


def _load_visible_track(stored: _VisibleTrackState, events: list[Event]) -> VisibleTrack:
    track = stored.track
    if not isinstance(track, Track):
        event_id, track_index = track
        track = events[event_id - 1].tracks[track_index]
    frames = deque(stored.recent_frames)
    return VisibleTrack(track, np.array(stored.box), stored.pass_id, stored.is_confirmed, stored.zoom, frames)


@cache
def _get_adapter() -> TypeAdapter[_TrackerState]:
    return TypeAdapter(_TrackerState)
