"""Routes the frames of one video or stream to the recorder and to the optional outputs."""

from datetime import datetime

from firenet_tf.flight.gaps import GapTracker
from firenet_tf.flight.processing import View
from firenet_tf.flight.recorder import ResultRecorder
from firenet_tf.flight.sources import Source
from firenet_tf.flight.writers.coco import CocoWriter
from firenet_tf.flight.writers.formatting import describe_exception
from firenet_tf.imaging.drawing import draw_outlines
from firenet_tf.tracking.track import FrameTime
from firenet_tf.video.frame import Frame, Gap
from firenet_tf.video.writer import VideoWriter

COCO_INTERVAL_S = 2.0
ALERT_DELAY_S = 2.0
"""A stream whose frames are unusable for less than this has a gap, but raises no alert."""
THERMAL_VIDEO_MESSAGE = (
    "{} has thermal video from {:.1f} s, with no temperatures: hot spots are reported, but it cannot show that "
    "there is no fire. For a monochrome visible-light camera, give --thermal-palette none"
)


class FrameSink:
    def __init__(self, source: Source, recorder: ResultRecorder, coco: CocoWriter | None, write_video: bool) -> None:
        self.summary = recorder.add_source(source.name)
        self._source = source
        self._recorder = recorder
        self._directory = recorder.directory
        self._coco = coco
        self._next_coco_s = 0.0
        self._has_thermal_frames = False
        self._gaps = GapTracker()
        video_path = self._directory.reserve_path("videos", source.stem, ".mp4", source.name) if write_video else None
        self._video_writer = VideoWriter(self._directory.path / video_path) if video_path else None

    def add_frame(self, frame: Frame, view: View, timestamp: datetime | None) -> None:
        frame_time = FrameTime(self._source.name, frame.time_s, timestamp)
        try:
            self._recorder.record_frame(self._source, view, frame_time, self.summary, frame.frame_index)
        except Exception as error:
            self.add_failure(frame.time_s, describe_exception(error))
            return
        self._record_closed_gap(self._gaps.record_success(frame.time_s))
        if view.is_candidates_only and not self._has_thermal_frames:
            self._has_thermal_frames = True
            self._recorder.record_error(
                self._source.name, THERMAL_VIDEO_MESSAGE.format(self._source.name, frame.time_s)
            )
        if self._coco and not view.is_thermal and frame.time_s >= self._next_coco_s:
            self._next_coco_s = frame.time_s + COCO_INTERVAL_S
            with self._directory.catch_write_errors(self._coco.dataset.directory_name):
                stem = self._coco.reserve_stem(f"{self._source.stem}_{frame.frame_index:06}")
                self._coco.dataset.images.append(self._coco.write_image(stem, view.image, view.result.detections, None))
        if self._video_writer:
            with self._directory.catch_write_errors("videos"):
                self._video_writer.write_frame(draw_outlines(view.result.preview, view.result.detections), frame.time_s)

    def add_failure(self, time_s: float, cause: str, is_outage: bool = False) -> None:
        """Record that nothing was examined at `time_s`. For a stream, `is_outage` raises the alert without delay."""
        self._recorder.record_unexamined_frame(self.summary, time_s)
        self._record_closed_gap(self._gaps.record_failure(time_s, cause))
        gap = self._gaps.current_gap
        is_unreported = self._source.kind == "stream" and not self.summary.open_gap
        if gap and is_unreported and (is_outage or time_s - gap.from_s >= ALERT_DELAY_S):
            self._recorder.record_stream_status(self.summary, gap)

    def close(self) -> None:
        gap = self._gaps.current_gap
        if gap and not (self.summary.open_gap and gap.to_s is None):
            self._record_closed_gap(gap)
        if self._video_writer:
            with self._directory.catch_write_errors("videos"):
                self._video_writer.close()
        self._recorder.finish_source(self.summary)

    def _record_closed_gap(self, gap: Gap | None) -> None:
        if gap and self.summary.open_gap:
            self._recorder.record_stream_status(self.summary, gap)
        elif gap:
            self._recorder.record_gap(self.summary, gap)
