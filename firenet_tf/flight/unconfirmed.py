"""Collects the regions that never became part of an event, merged into a bounded number of detections."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from firenet_tf.flight.processing import View
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.imaging.drawing import crop_around_box
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import TrackerUpdate

MAX_DETECTIONS = 50
MAX_CANDIDATES = 50
MAX_BOX_DISTANCE = 0.06
"""The largest gap from a region to the candidate that it continues, as a fraction of the image's longer side."""
MAX_AGE_S = 2.0
MAX_AGE_FRAMES = 4
"""A candidate that has been absent for both can no longer be confirmed."""
MERGE_INTERVAL_S = 10.0

type Box = tuple[int, int, int, int]


@dataclass
class Observation:
    """One region in one frame."""

    frame: int
    time_s: float
    seen: str | None
    score: float
    lat: float | None
    lon: float | None
    error_m: float | None
    drone_lat: float | None
    drone_lon: float | None
    picture: str | None = None
    crop: str | None = None
    pending_images: Any = None
    """The frame's preview, the region as `Detections`, and its crop, until `picture` and `crop` are written."""
    region_index: int = 0


@dataclass
class UnconfirmedDetection:
    source: str
    label: str
    first_time_s: float
    last_time_s: float
    best: Observation

    def can_merge(self, other: UnconfirmedDetection) -> bool:
        interval_s = max(self.first_time_s - other.last_time_s, other.first_time_s - self.last_time_s)
        if (self.source, self.label) != (other.source, other.label) or interval_s > MERGE_INTERVAL_S:
            return False
        first = self.best
        second = other.best
        if first.lat is None or first.lon is None or second.lat is None or second.lon is None:
            return True
        return compute_distance_m((first.lat, first.lon), (second.lat, second.lon)) <= (first.error_m or 0)

    def merge(self, other: UnconfirmedDetection) -> UnconfirmedDetection:
        return replace(
            self,
            first_time_s=min(self.first_time_s, other.first_time_s),
            last_time_s=max(self.last_time_s, other.last_time_s),
            best=max(self.best, other.best, key=lambda observation: observation.score),
        )

    def to_dict(self) -> dict[str, Any]:
        fields = vars(self) | vars(self.best)
        return {name: value for name, value in fields.items() if name not in ("best", "pending_images", "region_index")}


@dataclass
class UnconfirmedList:
    """Keeps the `MAX_DETECTIONS` most important: flames and hot spots before smoke, and then by score."""

    detections: list[UnconfirmedDetection] = field(default_factory=list)
    omitted_count: int = 0

    def add(self, detection: UnconfirmedDetection) -> None:
        separate = []
        for other in self.detections:
            if other.can_merge(detection):
                detection = other.merge(detection)
            else:
                separate.append(other)
        ranked = sorted([*separate, detection], key=lambda entry: (entry.label == "smoke", -entry.best.score))
        self.detections = ranked[:MAX_DETECTIONS]
        self.omitted_count += len(ranked) - len(self.detections)


@dataclass(eq=False)
class _Candidate:
    """Regions at about the same image position in recent frames, which may yet be confirmed."""

    detection: UnconfirmedDetection
    box: Box
    frame_index: int


class UnconfirmedTracker:
    """Collects the unconfirmed detections of all sources, which may be examined at the same time, in `final`."""

    def __init__(self, final: UnconfirmedList) -> None:
        self._final = final
        self._trackers: defaultdict[str, _SourceTracker] = defaultdict(lambda: _SourceTracker(final))

    def update(self, view: View, update: TrackerUpdate, frame_time: FrameTime, frame: int) -> None:
        self._trackers[frame_time.source].update(view, update, frame_time, frame)

    def finish_source(self, source_name: str) -> None:
        for detection in self._trackers[source_name].list_pending():
            self._final.add(detection)
        del self._trackers[source_name]

    def get_current(self) -> UnconfirmedList:
        """Return the list as it would be if every source ended now."""
        current = replace(self._final)
        for detection in self._list_pending():
            current.add(detection)
        return current

    def list_image_paths(self) -> set[str]:
        """Return the written images of every observation that `get_current` may still show."""
        detections = [*self._final.detections, *self._list_pending()]
        return {path for detection in detections for path in (detection.best.picture, detection.best.crop) if path}

    def _list_pending(self) -> list[UnconfirmedDetection]:
        return [detection for tracker in self._trackers.values() for detection in tracker.list_pending()]


class _SourceTracker:
    """Follows one video's regions without an event ID. Those that do not get one later are added to `final`."""

    def __init__(self, final: UnconfirmedList) -> None:
        self._final = final
        self._candidates: list[_Candidate] = []
        self._frame_index = 0

    def update(self, view: View, update: TrackerUpdate, frame_time: FrameTime, frame: int) -> None:
        self._frame_index += 1
        for index, event_id in enumerate(update.event_ids):
            if event_id is None:
                self._add_region(view, index, frame_time, frame)
        absorbed = [
            candidate
            for index, event_id in enumerate(update.event_ids)
            if event_id is not None
            for candidate in self._find_candidates(view, index)
            if candidate.frame_index < self._frame_index
        ]
        self._candidates = [candidate for candidate in self._candidates if candidate not in absorbed]
        for event in update.new_events:
            self._drop_candidates_by_time(event.to_dict(), absorbed, frame_time)
        for candidate in list(self._candidates):
            is_stale = (
                frame_time.time_s - candidate.detection.last_time_s > MAX_AGE_S
                and self._frame_index - candidate.frame_index >= MAX_AGE_FRAMES
            )
            if is_stale or len(self._candidates) > MAX_CANDIDATES:
                self._candidates.remove(candidate)
                self._final.add(candidate.detection)

    def list_pending(self) -> list[UnconfirmedDetection]:
        return [candidate.detection for candidate in self._candidates]

    def _add_region(self, view: View, index: int, frame_time: FrameTime, frame: int) -> None:
        region = view.result.detections.regions[index]
        location = view.result.fields["regions"][index]["location"] or {}
        camera = view.result.fields["camera"] or {}
        time_s = round(frame_time.time_s, 3)
        observation = Observation(
            frame=frame,
            time_s=time_s,
            seen=frame_time.format_timestamp(),
            score=round(float(region.score), 3),
            lat=location.get("lat"),
            lon=location.get("lon"),
            error_m=location.get("error_m"),
            drone_lat=camera.get("lat"),
            drone_lon=camera.get("lon"),
            pending_images=(
                view.result.preview,
                replace(view.result.detections, regions=(region,)),
                crop_around_box(view.image, region.box),
            ),
            region_index=index,
        )
        detection = UnconfirmedDetection(frame_time.source, region.label, time_s, time_s, observation)
        for candidate in self._find_candidates(view, index):
            if candidate.frame_index < self._frame_index:
                candidate.detection = candidate.detection.merge(detection)
                candidate.box = region.box
                candidate.frame_index = self._frame_index
                return
        self._candidates.append(_Candidate(detection, region.box, self._frame_index))

    def _find_candidates(self, view: View, index: int) -> list[_Candidate]:
        """Return those near the region at `index`, the nearest first."""
        detections = view.result.detections
        region = detections.regions[index]
        max_distance_px = MAX_BOX_DISTANCE * max(detections.width, detections.height)
        distances_px = {
            candidate: _compute_box_distance(candidate.box, region.box)
            for candidate in self._candidates
            if candidate.detection.label == region.label
        }
        nearby = (candidate for candidate, distance_px in distances_px.items() if distance_px <= max_distance_px)
        return sorted(nearby, key=distances_px.__getitem__)

    def _drop_candidates_by_time(
        self, event: dict[str, Any], absorbed: Sequence[_Candidate], frame_time: FrameTime
    ) -> None:
        """If camera motion broke a new event's chain of boxes, drop what has ended since that event's first frame."""
        is_new = event["confirmed_time_s"] == round(frame_time.time_s, 3) and event["source"] == frame_time.source
        if not is_new or any(candidate.detection.first_time_s <= event["first_time_s"] for candidate in absorbed):
            return

        def is_separate(detection: UnconfirmedDetection) -> bool:
            is_within = event["first_time_s"] <= detection.first_time_s <= detection.last_time_s < event["last_time_s"]
            return not is_within or (detection.source, detection.label) != (event["source"], event["label"])

        self._candidates = [candidate for candidate in self._candidates if is_separate(candidate.detection)]
        self._final.detections = list(filter(is_separate, self._final.detections))


def _compute_box_distance(first: Box, second: Box) -> int:
    """Return the larger of the horizontal and vertical clearances in pixels, which is negative for an overlap."""
    return max(
        max(first[axis] - second[axis] - second[axis + 2], second[axis] - first[axis] - first[axis + 2])
        for axis in (0, 1)
    )
