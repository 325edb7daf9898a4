"""Takes examined images in order: tracks their regions, writes the outputs, and raises the alerts."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from firenet_tf.flight.alerts.dispatcher import AlertDispatcher
from firenet_tf.flight.capture import Photo, select_reference
from firenet_tf.flight.processing import View
from firenet_tf.flight.resume.plan import RunPlan
from firenet_tf.flight.review.exclusions import find_exclusion_zone, load_exclusion_zones
from firenet_tf.flight.sources import Source
from firenet_tf.flight.thumbnails import write_event_images, write_unconfirmed_images
from firenet_tf.flight.time_budget import TimeBudget
from firenet_tf.flight.unconfirmed import UnconfirmedList, UnconfirmedTracker
from firenet_tf.flight.writers.directory import OutputDirectory
from firenet_tf.flight.writers.formatting import describe_gap, serialize_gap
from firenet_tf.flight.writers.summary import FrameStatus, RunResults, SourceSummary
from firenet_tf.tracking.event import Event
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import TrackerInput, TrackerUpdate
from firenet_tf.video.frame import Gap

AUTOSAVE_INTERVAL_S = 3.0
MAX_UNTHROTTLED_EVENTS = 10
"""Up to this many, each new event is saved before its alert, whatever the time budget."""
COUNTS_WARNING = (
    "Some thermal images have no temperatures, so --hotspot-threshold only lowers the contrast that a hot spot needs "
    "in them: a spot over that temperature may be missed"
)
PALETTE_WARNING = (
    "Some thermal images have only a palette and no temperatures: their hot spots may be merely warm, and others "
    "may be missed"
)


class Listener(Protocol):
    """Shows a run's progress to the user. `report_warning` may be called from any thread."""

    def report_progress(self, completed_count: float) -> None: ...
    def report_line(self, line: dict[str, Any]) -> None: ...
    def report_event(self, event: dict[str, Any], is_photo: bool) -> None: ...
    def report_stream_status(self, source_name: str, gap: Gap) -> None: ...
    def report_source(self, source: SourceSummary) -> None: ...
    def report_warning(self, text: str) -> None: ...


class _Image(NamedTuple):
    source: Source
    view: View
    frame_time: FrameTime
    frame_index: int | None
    """None for a photo."""

    @property
    def time_s(self) -> float | None:
        """The offset in the video, as the outputs give it."""
        return None if self.frame_index is None else round(self.frame_time.time_s, 3)


class ResultRecorder:
    """Updates `plan.tracker` and the members of `plan.checkpoint`. Its lock excludes the autosave thread."""

    def __init__(self, plan: RunPlan, directory: OutputDirectory, alerts: AlertDispatcher, listener: Listener) -> None:
        self.directory = directory
        self.listener = listener
        self.saved_results: RunResults
        """What was last written, with its map layers."""
        self._alerts = alerts
        self._tracker = plan.tracker
        self._summary = plan.checkpoint.summary
        self._unconfirmed = UnconfirmedTracker(plan.checkpoint.unconfirmed)
        self._unconfirmed_paths = self._unconfirmed.list_image_paths()
        self._exclusion_zones = load_exclusion_zones(directory.path)
        self._silenced_ids: set[int] = set()
        self._updated_ids: set[int] = set()
        self._lock = threading.RLock()
        self._budget = TimeBudget()
        self._is_dirty = False
        self._saved_alerts: list[dict[str, Any]] = []
        self._is_finished = False

    @contextmanager
    def record_run(self, is_aborted: Callable[[], bool]) -> Iterator[None]:
        """Keep the maps and the report current during the block; then flush the alerts, and save however it ended."""
        for event in self._tracker.events:
            if not self._is_silenced(event):
                self._alerts.send_event(event.to_dict())
        self.save_results()
        stop_autosave = threading.Event()
        autosave_thread = threading.Thread(target=self._autosave, args=(stop_autosave,), daemon=True)
        autosave_thread.start()
        try:
            yield
            self._update_alerts()
            self._alerts.close(is_aborted)
            self._is_finished = True
        finally:
            stop_autosave.set()
            autosave_thread.join()
            self.save_results()

    def add_source(self, name: str) -> SourceSummary:
        with self._lock:
            self._summary.sources.append(SourceSummary(name))
            return self._summary.sources[-1]

    def record_capture(self, photos: Sequence[Photo], get_frame_time: Callable[[Photo], FrameTime]) -> None:
        """Track the examined `photos` together, and write a line for each of `photos`, in order."""
        with self._lock:
            summary = self._get_photo_summary()
            images = [_Image(photo.source, photo.view, get_frame_time(photo), None) for photo in photos if photo.view]
            updates = self._track_images(images)
            tracked = zip(images, updates, strict=True)
            for photo in photos:
                if photo.view:
                    self._warn_of_missing_temperatures(photo.view)
                    self._write_image_line(*next(tracked), summary, photo.overlay_path)
                elif photo.substitute and photo.untracked_fields:
                    fields = photo.untracked_fields | {"examined_by": photo.substitute.name}
                    self._write_line(_build_line(photo.source, None, None, fields, None))
                else:
                    self.record_photo_error(photo.source.name, photo.error or "")
            self._raise_alerts(images, updates)

    def record_photo_error(self, source_name: str, message: str) -> None:
        with self._lock:
            summary = self._get_photo_summary()
            summary.add_frame(summary.frame_count, FrameStatus.NOT_EXAMINED)
            self.record_error(source_name, message)

    def record_frame(
        self, source: Source, view: View, frame_time: FrameTime, summary: SourceSummary, frame_index: int
    ) -> None:
        with self._lock:
            if source.kind == "stream":
                self._tracker.select_camera(source.name)
            images = [_Image(source, view, frame_time, frame_index)]
            updates = self._track_images(images)
            self._write_image_line(images[0], updates[0], summary, None)
            self._unconfirmed.update(view, updates[0], frame_time, frame_index)
            self._raise_alerts(images, updates)

    def record_unexamined_frame(self, source: SourceSummary, time_s: float) -> None:
        with self._lock:
            source.add_frame(time_s, FrameStatus.NOT_EXAMINED)

    def finish_source(self, source: SourceSummary) -> None:
        with self._lock:
            self._unconfirmed.finish_source(source.name)
            # A checkpoint may follow, which cannot hold unwritten images.
            self._sync_unconfirmed_images(self._unconfirmed.get_current())
        self.listener.report_source(source)

    def record_error(self, source_name: str, message: str) -> None:
        with self._lock:
            self._summary.errors.append(message)
            self._write_line({"source": source_name, "error": message})

    def record_gap(self, source: SourceSummary, gap: Gap) -> None:
        with self._lock:
            source.add_gap(gap)
            self._write_gap(source, gap)

    def record_stream_status(self, source: SourceSummary, gap: Gap) -> None:
        """Raise an alert: the stream is lost if `gap` has no end, and otherwise has recovered."""
        with self._lock:
            source.open_gap = gap if gap.to_s is None else None
            if gap.to_s is not None:
                source.add_gap(gap)
            self._write_gap(source, gap)
            self.save_results()
        self._alerts.send_stream_status(source.name, gap)
        self.listener.report_stream_status(source.name, gap)

    def record_warning(self, text: str) -> None:
        with self._lock:
            if text not in self._summary.warnings:
                self._summary.warnings.append(text)
                self.listener.report_warning(text)

    def _build_results(self) -> RunResults:
        with self._lock:
            unconfirmed = self._unconfirmed.get_current()
            self._sync_unconfirmed_images(unconfirmed)
            return RunResults(
                is_finished=self._is_finished,
                events=[event.to_dict() for event in self._tracker.events],
                unconfirmed=[detection.to_dict() for detection in unconfirmed.detections],
                unconfirmed_omitted_count=unconfirmed.omitted_count,
                not_examined=self._summary.list_not_examined(),
                undelivered_alerts=self._alerts.list_undelivered(),
                write_errors=list(self.directory.write_errors.values()),
                warnings=self._summary.warnings,
                sources=self._summary.sources,
            )

    def list_events(self) -> list[dict[str, Any]]:
        """Return the properties of every event, and whether it `is_excluded`."""
        with self._lock:
            return [event.to_dict() | {"is_excluded": event.id in self._silenced_ids} for event in self._tracker.events]

    def save_results(self) -> None:
        with self._lock, self._budget.measure_cost():
            results = self._build_results()
            self.saved_results = self.directory.write_results(results)
            self._saved_alerts = results.undelivered_alerts
            self._is_dirty = False

    def _autosave(self, stop: threading.Event) -> None:
        while not stop.wait(AUTOSAVE_INTERVAL_S):
            self._update_alerts()
            if self._budget.has_credit and (self._is_dirty or self._alerts.list_undelivered() != self._saved_alerts):
                self.save_results()

    def _update_alerts(self) -> None:
        """Pass the events that were seen again since the last call to the alert channels."""
        with self._lock:
            events = [self._tracker.events[event_id - 1].to_dict() for event_id in sorted(self._updated_ids)]
            self._updated_ids.clear()
            for event in self._alerts.update_events(events):
                self.listener.report_event(event, is_photo=event["picture_time_s"] is None)

    def _warn_of_missing_temperatures(self, view: View) -> None:
        if view.is_candidates_only:
            self.record_warning(PALETTE_WARNING)
        elif (
            view.result.fields.get("hotspot_threshold_c") is not None
            and view.result.detections.max_temperature_c is None
        ):
            self.record_warning(COUNTS_WARNING)

    def _get_photo_summary(self) -> SourceSummary:
        summary = next((source for source in self._summary.sources if source.is_photos), None)
        if not summary:
            summary = SourceSummary("Photos", is_photos=True)
            self._summary.sources.append(summary)
        return summary

    def _track_images(self, images: Sequence[_Image]) -> list[TrackerUpdate]:
        """Add the `images` of one capture to the tracker, update their events, and return an update for each."""
        if not images:
            return []
        views = [image.view for image in images]
        # Thermal first: heat shows which flames are one fire.
        order = sorted(range(len(images)), key=lambda index: not views[index].is_thermal)
        inputs = [_build_tracker_input(images[index]) for index in order]
        is_photo = images[0].frame_index is None
        ordered_updates = self._tracker.update_capture(select_reference(views).result.features, inputs, is_photo)
        for index, update in zip(order, ordered_updates, strict=True):
            self._update_events(images[index], update, views)
        return [ordered_updates[order.index(index)] for index in range(len(images))]

    def _update_events(self, image: _Image, update: TrackerUpdate, capture: Sequence[View]) -> None:
        result = image.view.result
        for fields, event_id in zip(result.fields["regions"], update.event_ids, strict=True):
            fields["event"] = event_id
            if event_id:
                self._updated_ids.add(event_id)
                event = self._tracker.events[event_id - 1]
                event.doubt_reason = fields.get("doubtful") or event.doubt_reason
                event.geolocation_error = result.geolocation_error or event.geolocation_error
        for event in update.updated_thumbnails:
            pairs = zip(result.detections, update.event_ids, strict=True)
            regions = [region for region, event_id in pairs if event_id == event.id]
            if any(region.label == event.label for region in regions):
                write_event_images(self.directory, event, regions, image.view, capture, image.source.name)
                event.thumbnail.picture_source = image.source.name
                event.thumbnail.picture_path = image.source.absolute_path
                event.thumbnail.picture_time_s = image.time_s

    def _write_image_line(
        self, image: _Image, update: TrackerUpdate, summary: SourceSummary, overlay_path: str | None
    ) -> None:
        result = image.view.result
        result.fields["time"] = image.frame_time.format_timestamp()
        self._write_line(_build_line(image.source, image.frame_index, image.time_s, result.fields, overlay_path))
        step = summary.frame_count if image.frame_index is None else image.frame_time.time_s
        summary.add_frame(step, _classify_frame(image.view, update.event_ids), result.pose)

    def _raise_alerts(self, images: Sequence[_Image], updates: Sequence[TrackerUpdate]) -> None:
        """Alert once for each event that is new, or that was silenced and has left its exclusion zone."""
        event_ids = {event.id for update in updates for event in update.new_events}
        event_ids |= self._silenced_ids.intersection(event_id for update in updates for event_id in update.event_ids)
        events = [self._tracker.events[event_id - 1] for event_id in sorted(event_ids)]
        events = [event for event in events if not self._is_silenced(event)]
        if events and (len(self._tracker.events) <= MAX_UNTHROTTLED_EVENTS or self._budget.has_credit):
            self.save_results()
        for event in events:
            self._alerts.send_event(event.to_dict())
            self.listener.report_event(event.to_dict(), images[0].frame_index is None)
            if not event.location and event.geolocation_error and images[0].view.result.fields["camera"]:
                self.record_warning(f"Some events have no position: {event.geolocation_error}")

    def _is_silenced(self, event: Event) -> bool:
        """Return whether `event` is in an exclusion zone, and remember it for `_raise_alerts`."""
        if self._exclusion_zones and find_exclusion_zone(self._exclusion_zones, event.to_dict()):
            self._silenced_ids.add(event.id)
            return True
        self._silenced_ids.discard(event.id)
        return False

    def _sync_unconfirmed_images(self, unconfirmed: UnconfirmedList) -> None:
        """Write the images that `unconfirmed` lacks, and delete those that were superseded or became an event's."""
        for detection in unconfirmed.detections:
            write_unconfirmed_images(self.directory, detection)
        paths = self._unconfirmed.list_image_paths()
        with self.directory.catch_write_errors("unconfirmed"):
            for path in self._unconfirmed_paths - paths:
                (self.directory.path / "unconfirmed" / Path(path).name).unlink(missing_ok=True)
        self._unconfirmed_paths = paths

    def _write_gap(self, source: SourceSummary, gap: Gap) -> None:
        self._write_line({"source": source.name, "gap": serialize_gap(gap), "error": describe_gap(source.name, gap)})

    def _write_line(self, line: dict[str, Any]) -> None:
        self._is_dirty = True
        self.directory.write_line(line)
        self.listener.report_line(line)


def _build_line(
    source: Source, frame_index: int | None, time_s: float | None, fields: dict[str, Any], overlay_path: str | None
) -> dict[str, Any]:
    timing = {"frame": frame_index, "time_s": time_s}
    return {"source": source.name, **timing, **fields, "overlay": overlay_path, "path": source.absolute_path}


def _build_tracker_input(image: _Image) -> TrackerInput:
    result = image.view.result
    return TrackerInput(result.detections, result.locations, image.frame_time, result.pose, image.view.alignment)


def _classify_frame(view: View, event_ids: Sequence[int | None]) -> FrameStatus:
    confirmed = {region.label for region, event_id in zip(view.result.detections, event_ids, strict=True) if event_id}
    if confirmed:
        return FrameStatus.SMOKE if confirmed == {"smoke"} else FrameStatus.FIRE
    if event_ids:
        return FrameStatus.UNCONFIRMED
    return FrameStatus.NOT_EXAMINED if view.is_candidates_only else FrameStatus.CLEAR
