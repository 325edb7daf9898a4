"""Associates the regions of successive images with tracks, and confirmed tracks with events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from firenet_tf.classes import LABELS_BY_SEVERITY
from firenet_tf.detections import Detections
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.location import Location
from firenet_tf.geo.pose import CameraPose
from firenet_tf.tracking.alignment import CALIBRATED_TOLERANCE, Alignment
from firenet_tf.tracking.camera_motion import OrbFeatures, estimate_camera_motion
from firenet_tf.tracking.event import Event
from firenet_tf.tracking.growth import AreaHistory
from firenet_tf.tracking.image_matching import are_disjoint, match_boxes
from firenet_tf.tracking.observation import (
    MAX_GAP,
    Observation,
    build_observations,
    compute_box_gaps,
    merge_observations,
)
from firenet_tf.tracking.track import FrameTime, Track, VisibleTrack
from firenet_tf.tracking.track_map import TrackMap

MAX_TRACK_AGE_S = 30.0
"""How long a confirmed fire that is hidden or out of view is followed by the camera's motion alone."""
MAX_PLUME_RATIO = 100
"""A plume over this many times the area of the adjacent flames has other sources, so it is a separate event."""
MAX_BASELINE_M = 500.0
"""Images taken further apart are not registered to each other, however similar they look."""


@dataclass(frozen=True)
class TrackerInput:
    """One image of a capture, which is all that the cameras of a gimbal record at one time."""

    detections: Detections
    locations: Sequence[Location | None]
    """The location of each region."""
    frame_time: FrameTime
    pose: CameraPose | None
    alignment: Alignment = field(default_factory=Alignment)


class TrackerUpdate(NamedTuple):
    event_ids: list[int | None]
    """Each region's event."""
    new_events: list[Event]
    """The events that this image confirmed, or raised to a more severe label."""
    updated_thumbnails: list[Event]
    """The events for which this image is the new thumbnail."""


class ImageContext(NamedTuple):
    features: OrbFeatures
    video_source: str | None
    pose: CameraPose | None


class Tracker:
    """`events` are those of an earlier run to continue."""

    def __init__(self, events: Sequence[Event] = ()) -> None:
        self.events = list(events)
        self.visible_tracks: list[VisibleTrack] = []
        self.previous_image: ImageContext | None = None
        self.last_pass_id = max((view.pass_id for event in events for view in event.position.views), default=0)
        self._camera_name = ""
        self._suspended_cameras: dict[str, tuple[ImageContext | None, list[VisibleTrack]]] = {}
        self._maps = {label: TrackMap() for label in LABELS_BY_SEVERITY}
        for event in events:
            for track in event.tracks:
                self._maps[track.label].update(track)

    def select_camera(self, name: str) -> None:
        """Continue the images of camera `name`. Simultaneous cameras share the events, but not image coordinates."""
        self._suspended_cameras[self._camera_name] = self.previous_image, self.visible_tracks
        self.previous_image, self.visible_tracks = self._suspended_cameras.pop(name, (None, []))
        self._camera_name = name

    def update(
        self,
        features: OrbFeatures,
        detections: Detections,
        locations: Sequence[Location | None],
        frame_time: FrameTime,
        pose: CameraPose | None,
        is_photo: bool,
    ) -> TrackerUpdate:
        """Add a capture of one image."""
        return self.update_capture(features, [TrackerInput(detections, locations, frame_time, pose)], is_photo)[0]

    def update_capture(
        self, features: OrbFeatures, images: Sequence[TrackerInput], is_photo: bool
    ) -> list[TrackerUpdate]:
        """Add `images`, which are aligned to the image with `features`, and return an update for each.

        A photo confirms what it shows, since there may be no second one. A video's frames must agree.
        """
        frame_time = images[0].frame_time
        context = ImageContext(features, None if is_photo else frame_time.source, images[0].pose)
        previous_source = self.previous_image.video_source if self.previous_image else None
        is_continuous = not is_photo and previous_source == frame_time.source
        self._compensate_camera_motion(context, is_continuous, any(image.detections for image in images))
        observed: set[VisibleTrack] = set()
        tolerance = max(image.alignment.tolerance for image in images)
        updates = [self._add_image(image, is_photo, is_continuous, tolerance, observed) for image in images]
        for event_id in {event_id for update in updates for event_id in update.event_ids if event_id}:
            self.events[event_id - 1].image_count += 1
        self.visible_tracks = [
            visible
            for visible in self.visible_tracks
            if visible in observed or not (is_photo or _has_expired(visible, frame_time))
        ]
        return updates

    def _add_image(
        self, image: TrackerInput, is_photo: bool, is_continuous: bool, tolerance: float, observed: set[VisibleTrack]
    ) -> TrackerUpdate:
        """Add the tracks that `image` shows to `observed`. `tolerance` is the capture's alignment error."""
        observations = [
            replace(observation, box=image.alignment.to_reference(observation.box))
            for observation in build_observations(image.detections, image.locations, is_photo)
        ]
        matches = self._associate(observations, image.frame_time, is_photo, is_continuous)
        observed.update(matches)
        for visible in self.visible_tracks:
            visible.update(matches.get(visible), image.frame_time, is_photo)
        new_events = self._confirm_tracks(list(matches), image.frame_time, tolerance)

        event_ids: list[int | None] = [None] * len(image.detections)
        pass_ids_by_event: defaultdict[int, dict[Observation, int]] = defaultdict(dict)
        for visible, observation in matches.items():
            if event_id := visible.track.event_id:
                pass_ids_by_event[event_id][observation] = visible.pass_id
                for index in observation.region_indices:
                    event_ids[index] = event_id
        updated_thumbnails = []
        for event_id, pass_ids in pass_ids_by_event.items():
            event = self.events[event_id - 1]
            if event.update(pass_ids, image.frame_time, image.pose):
                updated_thumbnails.append(event)
        return TrackerUpdate(event_ids, new_events, updated_thumbnails)

    def _compensate_camera_motion(self, image: ImageContext, is_continuous: bool, has_regions: bool) -> None:
        previous = self.previous_image
        self.previous_image = image
        if not (previous and self.visible_tracks):
            return
        can_register = is_continuous or (has_regions and _compute_baseline_m(previous, image) <= MAX_BASELINE_M)
        motion = estimate_camera_motion(previous.features, image.features) if can_register else None
        if motion is not None:
            for visible in self.visible_tracks:
                visible.apply_motion(motion)
        elif not is_continuous:  # A video frame with no features, such as one full of smoke, has hardly moved.
            self.visible_tracks = []

    def _associate(
        self, observations: Sequence[Observation], frame_time: FrameTime, is_photo: bool, is_continuous: bool
    ) -> dict[VisibleTrack, Observation]:
        """Match by position in the image, then on the ground, and start a track for each remaining observation."""
        matches = match_boxes(observations, self.visible_tracks, is_continuous)
        if not is_continuous:
            for visible in matches.values():
                visible.pass_id = self._allocate_pass_id()
        unmatched = [observation for observation in observations if observation not in matches]
        tracks = self._match_on_ground(unmatched, {visible.track for visible in matches.values()})
        reacquired = set(tracks.values())
        self.visible_tracks = [visible for visible in self.visible_tracks if visible.track not in reacquired]
        started: list[VisibleTrack] = []
        for observation in unmatched:
            track = tracks.get(observation)
            adjacent = None if track or is_photo else _find_adjacent_track(observation, started)
            if not adjacent:
                track = track or Track(observation.label, frame_time, frame_time)
                track.image_areas = AreaHistory()  # The scale of the earlier images is unknown.
                started.append(VisibleTrack(track, observation.box, self._allocate_pass_id()))
            matches[observation] = adjacent or started[-1]
        self.visible_tracks += started
        parts_by_track: defaultdict[VisibleTrack, list[Observation]] = defaultdict(list)
        for observation in observations:
            parts_by_track[matches[observation]].append(observation)
        return {visible: merge_observations(parts) for visible, parts in parts_by_track.items()}

    def _allocate_pass_id(self) -> int:
        self.last_pass_id += 1
        return self.last_pass_id

    def _match_on_ground(self, observations: Sequence[Observation], excluded: set[Track]) -> dict[Observation, Track]:
        matches = {}
        for label, track_map in self._maps.items():
            located = [(item, item.location) for item in observations if item.location and item.label == label]
            for index, track in track_map.match([location for _, location in located], excluded).items():
                matches[located[index][0]] = track
        return matches

    def _confirm_tracks(self, observed: Sequence[VisibleTrack], frame_time: FrameTime, tolerance: float) -> list[Event]:
        """Give each newly confirmed track an event, the most severe first. Return the events that need an alert."""
        new_events = []
        for visible in sorted(observed, key=lambda visible: LABELS_BY_SEVERITY.index(visible.track.label)):
            track = visible.track
            if visible.is_confirmed and not track.event_id:
                event = next(self._find_joinable_events(visible, tolerance), None)
                if not event:
                    track.event_id = len(self.events) + 1
                    event = Event(track.event_id, [track], track.first, frame_time, frame_time, track.image_count - 1)
                    self.events.append(event)
                    new_events.append(event)
                elif event.add_track(track):
                    new_events.append(event)
            if track.event_id:
                self._maps[track.label].update(track)
        return new_events

    def _find_joinable_events(self, visible: VisibleTrack, tolerance: float) -> Iterator[Event]:
        """Yield the events that `visible` may be part of: by the image, nearest and largest first, then by position."""
        track = visible.track
        neighbors = [
            other for other in self.visible_tracks if track.label == "smoke" or other.track.label != track.label
        ]
        gaps = compute_box_gaps(np.array([other.box for other in neighbors]).reshape(-1, 4), visible.box)
        candidates = [
            (neighbors[index].track, gaps[index] <= 0 and tolerance <= CALIBRATED_TOLERANCE)
            for index in sorted(
                range(len(gaps)), key=lambda index: (max(gaps[index], 0), -neighbors[index].track.area_fraction)
            )
            if gaps[index] <= max(MAX_GAP, tolerance)
        ]
        for label, track_map in self._maps.items():
            if track.location and label != track.label:
                candidates += [(other, False) for other in track_map.match([track.location]).values()]
        for other, is_overlapping in candidates:
            if other.event_id and _can_join(track, other, self.events[other.event_id - 1], is_overlapping):
                yield self.events[other.event_id - 1]


def _can_join(track: Track, other: Track, event: Event, is_overlapping: bool) -> bool:
    """Return whether `track` is part of `event`, to which the nearby track `other` belongs.

    Smoke joins the event that it rises from. Two fires stay two, unless one hot area underlies both.
    """
    if are_disjoint(track.location, other.location):
        return False
    if "smoke" not in (track.label, other.label):
        return is_overlapping or not event.has_label(track.label)
    if track.label != "smoke" and event.label != "smoke":
        return False
    flames, plume = (other, track) if track.label == "smoke" else (track, other)
    return flames.label != "fire" or plume.area_fraction <= MAX_PLUME_RATIO * flames.area_fraction


def _find_adjacent_track(observation: Observation, visible_tracks: Sequence[VisibleTrack]) -> VisibleTrack | None:
    """In video, a box that touches a track's would join it in the next frame anyway."""
    gaps = compute_box_gaps(np.array([visible.box for visible in visible_tracks]).reshape(-1, 4), observation.box)
    adjacent = (visible_tracks[index] for index in np.flatnonzero(gaps <= observation.max_gap).tolist())
    return next((visible for visible in adjacent if visible.track.label == observation.label), None)


def _has_expired(visible: VisibleTrack, frame_time: FrameTime) -> bool:
    if visible.track.event_id:
        return abs(frame_time.time_s - visible.track.last.time_s) > MAX_TRACK_AGE_S
    return visible.is_stale


def _compute_baseline_m(first: ImageContext, second: ImageContext) -> float:
    """Return the distance between the cameras, or 0 if it is unknown."""
    poses = (image.pose for image in (first, second) if image.pose)
    positions = [(pose.lat, pose.lon) for pose in poses if pose.lat is not None and pose.lon is not None]
    return compute_distance_m(*positions) if len(positions) == 2 else 0
