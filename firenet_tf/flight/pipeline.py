"""Runs detection over photos, videos and a live stream, in order."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple, Protocol

from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.flight.capture import Photo, process_capture
from firenet_tf.flight.frame_sink import FrameSink
from firenet_tf.flight.live.watch import StreamWatcher, WatchOptions
from firenet_tf.flight.pairing import group_captures
from firenet_tf.flight.processing import View
from firenet_tf.flight.recorder import ResultRecorder
from firenet_tf.flight.resume.checkpointer import Checkpointer
from firenet_tf.flight.resume.plan import RunPlan
from firenet_tf.flight.sources import Source
from firenet_tf.flight.view_processor import ViewProcessor, create_map_sampler
from firenet_tf.flight.writers.coco import CocoDataset, CocoImage, CocoWriter
from firenet_tf.flight.writers.formatting import describe_exception, describe_failure
from firenet_tf.geo.ground_plane import FlatGround, Ground
from firenet_tf.geo.pose import GpsOrder, PoseDefaults
from firenet_tf.imaging.drawing import draw_outlines
from firenet_tf.imaging.modality import diagnose_thermal_name
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.pool import ModelPool
from firenet_tf.telemetry.flight_log import load_flight_log
from firenet_tf.telemetry.klv import read_klv_log
from firenet_tf.telemetry.pose_history import PoseSource
from firenet_tf.thermal import HotspotDetector
from firenet_tf.tracking.track import FrameTime, get_wall_clock_s
from firenet_tf.utils.files import find_unused_path
from firenet_tf.video.frame import Frame
from firenet_tf.video.mp4_recovery import RecoveredVideo, recover_mp4
from firenet_tf.video.reader import VideoReader, open_video
from firenet_tf.video.sampling import FrameSampler

STOPPED_CAUSE = "the run was stopped"
OVERLAY_QUALITY = 88


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    overlays: bool = True
    video: bool = False
    coco: bool = False
    fps: float | None = None
    max_lag_s: float | None = None
    """The longest that video may lag its telemetry; None for the source's default."""
    thermal_palette: str | None = None
    watch: WatchOptions = field(default_factory=WatchOptions)
    gps_order: GpsOrder | None = None
    hotspot_threshold_c: float | None = None
    pose_defaults: PoseDefaults = field(default_factory=PoseDefaults)
    ground: Ground = field(default_factory=FlatGround)


class Shutdown(Protocol):
    def is_stopped(self) -> bool:
        """Whether to start no further image. What remains is recorded as not examined."""

    def is_aborted(self) -> bool:
        """Whether to skip the queued images and the pending alerts too."""


class _PhotoTask(NamedTuple):
    source: Source
    overlay_path: str | None
    coco_stem: str | None


class FlightPipeline:
    """A failure costs one photo, one frame or the rest of one video, and never the batch."""

    def __init__(
        self,
        plan: RunPlan,
        pool: ModelPool[Detector],
        recorder: ResultRecorder,
        options: PipelineOptions,
        shutdown: Shutdown,
    ) -> None:
        self._sources = plan.sources
        self._state = plan.checkpoint
        self._pool = pool
        self._recorder = recorder
        self._directory = recorder.directory
        self._options = options
        self._shutdown = shutdown
        self._processor = ViewProcessor(
            HotspotDetector(options.hotspot_threshold_c), options.pose_defaults, options.ground, options.thermal_palette
        )
        self._coco: CocoWriter | None = None
        if options.coco:
            self._state.coco = self._state.coco or CocoDataset(find_unused_path(self._directory.path / "coco").name)
            self._coco = CocoWriter(self._directory.path, self._state.coco)
        self._checkpointer = Checkpointer(plan, self._directory)

    def process_sources(self) -> None:
        if self._coco:
            with self._directory.catch_write_errors(self._coco.dataset.directory_name):
                self._coco.prepare_directory()
        first_index = self._state.completed_count
        for kind, group in groupby(self._sources, lambda source: source.kind):
            if kind == "photo":
                self._process_photos(list(group))
            elif kind == "stream":
                self._watch_streams(list(group))
            else:
                for source in self._take_until_stopped(group):
                    self._process_video_source(source)
            if self._shutdown.is_stopped():
                break
        self._checkpointer.save(force=True)
        for source in self._sources[self._state.completed_count - first_index :]:
            record_error = self._recorder.record_photo_error if source.kind == "photo" else self._recorder.record_error
            record_error(source.name, f"{source.name} was not examined, as {STOPPED_CAUSE}")
        if self._coco:
            with self._directory.catch_write_errors(self._coco.dataset.directory_name):
                self._coco.write_annotations()

    def _process_photos(self, sources: Sequence[Source]) -> None:
        captures = self._take_until_stopped(group_captures(sources))
        tasks = ([self._create_photo_task(source) for source in capture] for capture in captures)
        for capture, outcome in self._map_parallel(self._process_capture, tasks):
            if not self._checkpointer.are_inputs_unchanged(len(capture)):
                self._checkpointer.save(force=True)
                self._checkpointer.freeze()
            try:
                if isinstance(outcome, InputError):
                    raise outcome
                self._record_capture(*outcome)
            except Exception as error:
                for task in capture:
                    self._recorder.record_photo_error(task.source.name, describe_failure(task.source.name, error))
            self._complete_inputs(len(capture), is_checkpoint_due=False)

    def _create_photo_task(self, source: Source) -> _PhotoTask:
        """Output names are reserved here, in input order, so that they do not depend on thread scheduling."""
        overlay_path = None
        if self._options.overlays and not source.error:
            overlay_path = self._directory.reserve_path("overlays", source.path.stem, ".jpg", source.name)
        coco_stem = self._coco.reserve_stem(source.path.stem) if self._coco and not source.error else None
        return _PhotoTask(source, overlay_path, coco_stem)

    def _process_capture(self, detector: Detector, tasks: Sequence[_PhotoTask]) -> tuple[list[Photo], list[CocoImage]]:
        photos = process_capture(self._processor, detector, [task.source for task in tasks])
        coco_images = []
        for task, photo in zip(tasks, photos, strict=True):
            if not photo.view:
                continue
            image = photo.view.image
            detections = photo.view.result.detections
            if self._coco and task.coco_stem and not photo.view.is_thermal:
                with self._directory.catch_write_errors(self._coco.dataset.directory_name):
                    coco_images.append(self._coco.write_image(task.coco_stem, image, detections, task.source.path))
            render = partial(draw_outlines, image, detections)
            photo.overlay_path = self._directory.write_image(task.overlay_path, render, OVERLAY_QUALITY)
        return photos, coco_images

    def _record_capture(self, photos: Sequence[Photo], coco_images: Sequence[CocoImage]) -> None:
        self._recorder.record_capture(photos, self._get_frame_time)
        if self._coco:
            self._coco.dataset.images += coco_images

    def _get_frame_time(self, photo: Photo) -> FrameTime:
        """A photo's `time_s` counts from the run's first timestamp."""
        timestamp = photo.view.result.timestamp if photo.view else None
        if not timestamp:
            return FrameTime(photo.source.name, 0.0, None)
        self._state.first_photo_time = self._state.first_photo_time or timestamp.isoformat()
        time_s = get_wall_clock_s(timestamp) - get_wall_clock_s(datetime.fromisoformat(self._state.first_photo_time))
        return FrameTime(photo.source.name, time_s, timestamp)

    def _process_video_source(self, source: Source) -> None:
        self._checkpointer.save(force=True)  # No checkpoint can be taken within a video.
        try:
            self._process_video(source)
        except Exception as error:
            self._recorder.record_error(source.name, describe_failure(source.name, error))
        if not self._checkpointer.are_inputs_unchanged(1):
            self._checkpointer.freeze()
        self._complete_inputs(1, is_checkpoint_due=True)

    def _process_video(self, source: Source) -> None:
        with ExitStack() as stack:
            video = _open_or_recover(source.path, stack)
            log = self._load_log(source.path) if video.has_container_timestamps else None
            sink = stack.enter_context(closing(self._create_sink(source)))
            frames = self._take_until_stopped(video.read_frames(FrameSampler(self._options.fps)))
            map_sampler = create_map_sampler()
            tasks = ((frame, map_sampler.should_process(frame.time_s)) for frame in frames)
            process_frame = partial(self._process_frame, log, bool(diagnose_thermal_name(source.path)))
            try:
                for (frame, _), outcome in self._map_parallel(process_frame, tasks):
                    if isinstance(outcome, InputError):
                        sink.add_failure(frame.time_s, str(outcome))
                    else:
                        sink.add_frame(frame, outcome, outcome.result.timestamp)
                    fraction = min(frame.time_s / (video.duration_s or math.inf), 1)
                    self._recorder.listener.report_progress(self._state.completed_count + fraction)
            except Exception as error:
                sink.add_failure(sink.summary.end_s, describe_exception(error))
            if self._shutdown.is_stopped():
                self._checkpointer.freeze()
                sink.add_failure(sink.summary.end_s, STOPPED_CAUSE)
            elif not (sink.summary.frame_count or video.gaps):
                sink.add_failure(0, "it has no frames")
            for gap in video.gaps:
                self._recorder.record_gap(sink.summary, gap)

    def _watch_streams(self, sources: Sequence[Source]) -> None:
        self._checkpointer.save(force=True)
        self._checkpointer.freeze()  # A stream cannot be resumed.
        watcher = StreamWatcher(
            pool=self._pool,
            processor=self._processor,
            recorder=self._recorder,
            create_sink=self._create_sink,
            is_stopped=self._shutdown.is_stopped,
            options=self._options.watch,
            fps=self._options.fps,
            max_lag_s=self._options.max_lag_s,
        )
        watcher.watch_streams(sources)
        self._complete_inputs(len(sources), is_checkpoint_due=False)

    def _create_sink(self, source: Source) -> FrameSink:
        return FrameSink(source, self._recorder, self._coco, self._options.video)

    def _process_frame(
        self, log: PoseSource | None, has_thermal_name: bool, detector: Detector, task: tuple[Frame, bool]
    ) -> View:
        frame, is_mapped = task
        pose = log.interpolate_pose(frame.time_s) if log else None
        return self._processor.process_video_frame(detector, frame.to_rgb(), pose, has_thermal_name, is_mapped)

    def _load_log(self, video_path: Path) -> PoseSource | None:
        """An unusable log costs the positions, and never the detections."""
        try:
            log = load_flight_log(video_path, self._options.gps_order)
            return log or read_klv_log(video_path, self._options.max_lag_s)
        except Exception as error:
            self._recorder.record_warning(f"{video_path} is examined without positions: {describe_exception(error)}")
            return None

    def _complete_inputs(self, input_count: int, is_checkpoint_due: bool) -> None:
        self._checkpointer.complete_inputs(input_count, force=is_checkpoint_due)
        self._recorder.listener.report_progress(self._state.completed_count)

    def _take_until_stopped[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        return takewhile(lambda _: not self._shutdown.is_stopped(), items)

    def _map_parallel[Item, Result](
        self, work: Callable[[Detector, Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result | InputError]]:
        """Yield each item with its result or its failure, in order, until the run is aborted."""

        def process_item(detector: Detector, item: Item) -> Result:
            try:
                return work(detector, item)
            except InputError:
                raise
            except Exception as error:
                raise UnusableImageError(describe_exception(error)) from error

        for outcome in self._pool.map_parallel(process_item, items):
            yield outcome
            if self._shutdown.is_aborted():
                return


def _open_or_recover(path: Path, stack: ExitStack) -> VideoReader | RecoveredVideo:
    try:
        return stack.enter_context(open_video(path))
    except InputError as error:
        if recovered := recover_mp4(path):
            return recovered
        if isinstance(error.__cause__, OSError) or path.suffix.lower() not in (".mp4", ".mov", ".m4v"):
            raise
        hint = "an intact video from the same camera and mode, in the same directory, may let it be read"
        raise InputError(f"{error}; {hint}") from error
