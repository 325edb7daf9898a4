"""What was examined and what was not, in a size that is bounded however long a video or stream runs."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from firenet_tf.flight.writers.formatting import describe_gap
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.pose import CameraPose
from firenet_tf.mapping.layers import MapLayers
from firenet_tf.video.frame import Gap

MAX_PATH_POINTS = 2000
MAX_TIMELINE_RUNS = 2000
MAX_BRIDGED_STEPS = 3
MAX_GAPS = 50


class FrameStatus(IntEnum):
    """A frame's outcome, in ascending precedence within one step of the timeline."""

    CLEAR = 0
    NOT_EXAMINED = 1
    UNCONFIRMED = 2
    SMOKE = 3
    FIRE = 4


@dataclass
class SourceSummary:
    """The counts and timeline of a video, a stream, or all the photos, whose index stands in for the time."""

    name: str
    is_photos: bool = False
    frame_count: int = 0
    examined_count: int = 0
    positive_count: int = 0
    end_s: float = 0
    step_count: int = 0
    """The number of intervals between two consecutive examined frames."""
    total_step_s: float = 0
    longest_step_s: float = 0
    is_in_gap: bool = True
    gaps: list[Gap] = field(default_factory=list)
    open_gap: Gap | None = None
    """A stream's current outage."""
    timeline: list[tuple[int, int, FrameStatus]] = field(default_factory=list)
    """Runs of equal status: the first and the last step, in units of `timeline_step_s`."""
    timeline_step_s: int = 1
    path: list[tuple[float, float]] = field(default_factory=list)
    path_spacing_m: float = 2

    @property
    def frame_rate(self) -> float:
        return self.step_count / self.total_step_s if self.total_step_s > 0 else 0

    def list_gaps(self) -> list[Gap]:
        return sorted([*self.gaps, *filter(None, [self.open_gap])], key=lambda gap: gap.from_s)

    def add_frame(self, time_s: float, status: FrameStatus, pose: CameraPose | None = None) -> None:
        is_examined = status != FrameStatus.NOT_EXAMINED
        if is_examined and not self.is_in_gap:
            self.step_count += 1
            self.total_step_s += time_s - self.end_s
            self.longest_step_s = max(self.longest_step_s, time_s - self.end_s)
        self.is_in_gap = not is_examined
        self.end_s = time_s
        self.frame_count += 1
        self.examined_count += is_examined
        self.positive_count += status >= FrameStatus.UNCONFIRMED
        if is_examined or self.is_photos:
            step = int(time_s / self.timeline_step_s)
            self._append_run(step, step, status)
        if len(self.timeline) > MAX_TIMELINE_RUNS:
            self._halve_timeline_resolution()
        if pose and pose.lat is not None and pose.lon is not None:
            self._append_position((pose.lat, pose.lon))

    def add_gap(self, gap: Gap) -> None:
        self.gaps.append(gap)
        if len(self.gaps) > MAX_GAPS:
            first, second, *others = sorted(self.gaps, key=lambda gap: gap.from_s)
            to_s = None if first.to_s is None or second.to_s is None else max(first.to_s, second.to_s)
            self.gaps = [Gap(first.from_s, to_s, "it has several gaps there, which detections.jsonl lists"), *others]

    def _append_run(self, first: int, last: int, status: FrameStatus) -> None:
        if not self.timeline:
            self.timeline.append((first, last, status))
            return
        previous_first, previous_last, previous_status = self.timeline[-1]
        if status == previous_status and first - previous_last <= MAX_BRIDGED_STEPS:
            self.timeline[-1] = (previous_first, max(last, previous_last), status)
        elif first > previous_last:
            self.timeline.append((first, last, status))
        elif status > previous_status:
            self.timeline.pop()
            if previous_first < previous_last:
                self.timeline.append((previous_first, previous_last - 1, previous_status))
            self._append_run(previous_last, max(last, previous_last), status)
        elif last > previous_last:
            self.timeline.append((previous_last + 1, last, status))

    def _halve_timeline_resolution(self) -> None:
        runs = self.timeline
        self.timeline = []
        self.timeline_step_s *= 2
        for first, last, status in runs:
            self._append_run(first // 2, last // 2, status)

    def _append_position(self, lat_lon: tuple[float, float]) -> None:
        if not self.path or compute_distance_m(self.path[-1], lat_lon) >= self.path_spacing_m:
            self.path.append(lat_lon)
        if len(self.path) > MAX_PATH_POINTS:
            self.path = self.path[::2]
            self.path_spacing_m *= 2


@dataclass
class RunSummary:
    sources: list[SourceSummary] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """One for each input that could not be examined at all."""
    warnings: list[str] = field(default_factory=list)

    def list_not_examined(self) -> list[str]:
        return [
            *(describe_gap(source.name, gap) for source in self.sources for gap in source.list_gaps()),
            *self.errors,
        ]


@dataclass(frozen=True, kw_only=True)
class RunResults:
    """A snapshot of all that the maps, the report and the terminal summary show."""

    is_finished: bool
    events: list[dict[str, Any]]
    unconfirmed: list[dict[str, Any]]
    unconfirmed_omitted_count: int
    not_examined: list[str]
    undelivered_alerts: list[dict[str, Any]]
    write_errors: list[str]
    warnings: list[str]
    sources: list[SourceSummary]
    layers: MapLayers = field(default_factory=MapLayers)
    start_time: str | None = None
    """The time of the earliest image, in ISO 8601, with its UTC offset where that is known."""
    end_time: str | None = None

    @property
    def examined_count(self) -> int:
        return sum(source.examined_count for source in self.sources)

    @property
    def positive_count(self) -> int:
        return sum(source.positive_count for source in self.sources)

    def list_coverage_caveats(self) -> list[str]:
        """Return a sentence for each reason why fire may have been missed."""
        statuses = {change["properties"]["status"] for change in self.layers.changes}
        caveats = {
            "The run is unfinished.": not self.is_finished,
            "Part of this flight was not examined.": self.not_examined,
            "Part of the search area was not examined.": self.layers.gaps,
            "An earlier fire was not revisited.": "not_revisited" in statuses,
        }
        return [sentence for sentence, applies in caveats.items() if applies]
