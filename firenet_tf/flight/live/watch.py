"""Watches live streams, one thread each, with FIFO scheduling on a shared detector pool."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from firenet_tf.flight.frame_sink import FrameSink
from firenet_tf.flight.live.state import StreamState
from firenet_tf.flight.processing import View
from firenet_tf.flight.recorder import ResultRecorder
from firenet_tf.flight.sources import Source
from firenet_tf.flight.view_processor import ViewProcessor, create_map_sampler
from firenet_tf.flight.writers.formatting import describe_exception, describe_failure
from firenet_tf.geo.pose import CameraPose
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.pool import ModelPool
from firenet_tf.telemetry.klv import KlvDecoder
from firenet_tf.telemetry.pose_history import PoseHistory
from firenet_tf.video.connection import StreamAddress
from firenet_tf.video.frame import Frame, Gap
from firenet_tf.video.sampling import FrameSampler
from firenet_tf.video.stream import StreamReader

MAX_STREAM_FPS = 60
POSE_WARNING_DELAY_S = 5
POSE_WARNING = "Frames of {} have no position: its telemetry has stopped, has not started, or has no valid GPS fix"


@dataclass(frozen=True, kw_only=True)
class WatchOptions:
    duration_s: float | None = None
    reconnect_timeout_s: float = math.inf
    ca_file: Path | None = None
    accepts_push: bool = False
    telemetry: Sequence[PoseHistory | None] = ()
    """The pose history of each stream in order, or empty. A stream without one uses its own KLV."""
    states: list[StreamState] = field(default_factory=list)
    """Filled with the state of each stream, for the live view."""


@dataclass(frozen=True, kw_only=True)
class StreamWatcher:
    pool: ModelPool[Detector]
    processor: ViewProcessor
    recorder: ResultRecorder
    create_sink: Callable[[Source], FrameSink]
    is_stopped: Callable[[], bool]
    options: WatchOptions
    fps: float | None
    max_lag_s: float | None

    def watch_streams(self, sources: Sequence[Source]) -> None:
        """Return when every stream has ended. A failure ends only its own stream."""
        telemetry = self.options.telemetry or [None] * len(sources)
        # The executor's queue is first in, first out, and each stream has one frame in it at most.
        with ThreadPoolExecutor(self.pool.size) as inference, ThreadPoolExecutor(len(sources)) as watchers:
            for source, history in zip(sources, telemetry, strict=True):
                state = StreamState(source.name)
                self.options.states.append(state)
                watchers.submit(self._watch_stream, source, self.create_sink(source), history, state, inference)

    def _watch_stream(
        self,
        source: Source,
        sink: FrameSink,
        history: PoseHistory | None,
        state: StreamState,
        inference: ThreadPoolExecutor,
    ) -> None:
        """One frame at a time, since a queue would only add latency."""
        options = self.options
        klv = KlvDecoder(self.max_lag_s)
        address = StreamAddress(source.url, options.ca_file, options.accepts_push)
        reader = StreamReader(
            address, options.duration_s, options.reconnect_timeout_s, self.is_stopped, klv.add_payload
        )
        start_time = datetime.now().astimezone()
        sampler = FrameSampler(self.fps or MAX_STREAM_FPS)
        map_sampler = create_map_sampler()
        last_pose_s: float | None = None
        state.history = history or klv.history

        def process_frame(detector: Detector, frame: Frame) -> View:
            pose = _find_pose(frame, reader.start_time, history, klv.history)
            timestamp = start_time + timedelta(seconds=frame.time_s)
            pose = pose and replace(pose, timestamp=timestamp)
            is_mapped = map_sampler.should_process(frame.time_s)
            return self.processor.process_video_frame(
                detector, frame.to_rgb(), pose, has_thermal_name=False, is_mapped=is_mapped
            )

        try:
            with closing(sink):
                for item in reader.read_items():
                    if isinstance(item, Gap):
                        sink.add_failure(max(item.from_s, sink.summary.end_s), item.cause, is_outage=item.to_s is None)
                        state.failure_cause = item.cause
                    elif sampler.should_process(item.time_s):
                        try:
                            view = inference.submit(partial(self.pool.run, process_frame, item)).result()
                        except Exception as error:
                            state.failure_cause = describe_exception(error)
                            sink.add_failure(item.time_s, state.failure_cause)
                        else:
                            sink.add_frame(item, view, start_time + timedelta(seconds=item.time_s))
                            state.set_view(view, time.monotonic())
                            if view.result.pose or last_pose_s is None:
                                last_pose_s = item.time_s
                            elif (history or klv.has_packets) and item.time_s - last_pose_s > POSE_WARNING_DELAY_S:
                                self.recorder.record_warning(POSE_WARNING.format(source.name))
        except Exception as error:
            self.recorder.record_error(source.name, describe_failure(source.name, error))
        state.failure_cause = "its watch has ended"


def _find_pose(frame: Frame, start_time: float, live: PoseHistory | None, klv: PoseHistory) -> CameraPose | None:
    """`live` is on the computer's monotonic clock, and `klv` on the video's own."""
    if live:
        return live.interpolate_pose(start_time + frame.time_s, frame.delay_s)
    return None if frame.decoded.time is None else klv.interpolate_pose(frame.decoded.time)
