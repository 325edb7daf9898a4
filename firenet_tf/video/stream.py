"""Reads a live stream: always its newest frame, and again after each outage."""

import errno
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from firenet_tf.video.connection import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, StreamAddress
from firenet_tf.video.delay import DelayEstimator
from firenet_tf.video.frame import Frame, Gap, is_corrupt
from firenet_tf.video.freeze import FreezeDetector

FIRST_FRAME_TIMEOUT_S = 30.0
"""A connection that gives no intact frame for this long is closed."""
RETRY_INTERVAL_S = 0.5
POLL_INTERVAL_S = 0.2
BIND_ERRORS = (errno.EADDRINUSE, errno.EADDRNOTAVAIL, errno.EACCES)
MAX_PLAYOUT_DELAY_S = 1.0
PLAYOUT_SPEED = 1.1
"""HLS arrives a segment at a time. Playing it slightly fast keeps the delay from growing."""

type DataHandler = Callable[[bytes, float | None, float], None]
"""Takes a data packet, its timestamp if it has one, and that of the video around it, in seconds."""


class StreamReader:
    """Frame times are arrival times from `start_time`, so the sender's clock may restart.

    It ends after `duration_s`, or once it has been lost for `timeout_s`, which may be `math.inf`.
    """

    def __init__(
        self,
        address: StreamAddress,
        duration_s: float | None,
        timeout_s: float,
        is_stopped: Callable[[], bool],
        handle_data: DataHandler = lambda *_: None,
    ) -> None:
        self.start_time = time.monotonic()
        self._address = address
        self._duration_s = duration_s
        self._timeout_s = timeout_s
        self._is_stopped = is_stopped
        self._handle_data = handle_data
        self._newest: deque[Frame] = deque(maxlen=1)
        self._arrived = threading.Event()
        self._closed = threading.Event()
        self._freeze_detector = FreezeDetector()
        self._frame_count = 0
        self._failure: str | None = None
        self._cannot_listen = False

    def read_items(self) -> Iterator[Frame | Gap]:
        """An outage gives one `Gap` as soon as it is noticed, and another, with its end, when frames come again."""
        threading.Thread(target=self._receive_until_closed, daemon=True).start()
        last_s: float | None = None
        gap: Gap | None = None
        try:
            while not (self._is_stopped() or (self._duration_s and self._get_elapsed_s() >= self._duration_s)):
                self._arrived.wait(POLL_INTERVAL_S)
                self._arrived.clear()
                if self._newest:
                    frame = self._newest.pop()
                    if gap:
                        yield gap._replace(to_s=frame.time_s)
                    last_s = frame.time_s
                    gap = None
                    yield frame
                elif last_s is None:
                    if self._get_elapsed_s() > self._get_first_frame_timeout_s():
                        break
                elif not gap and (self._failure or self._get_elapsed_s() - last_s > READ_TIMEOUT_S):
                    gap = Gap(last_s, None, f"the stream was lost: {self._failure or 'it went silent'}")
                    yield gap
                elif gap and self._get_elapsed_s() - last_s > self._timeout_s:
                    break
            if last_s is None:
                yield Gap(0, None, f"the stream gave no picture: {self._failure or 'it is silent'}")
        finally:
            self._closed.set()

    def _get_elapsed_s(self) -> float:
        return time.monotonic() - self.start_time

    def _get_first_frame_timeout_s(self) -> float:
        """A listener waits for the aircraft to start sending, unless it cannot listen."""
        if self._address.is_listener and not self._cannot_listen:
            return max(self._timeout_s, CONNECT_TIMEOUT_S)
        return CONNECT_TIMEOUT_S if self._failure else FIRST_FRAME_TIMEOUT_S

    def _receive_until_closed(self) -> None:
        import av

        while not self._closed.is_set():
            try:
                self._failure = self._receive_connection()
            except av.ExitError:  # A timeout.
                if self._address.is_listener:
                    continue  # At once, so that the port stays open.
                self._failure = "it did not answer in time"
            except Exception as error:
                self._cannot_listen = getattr(error, "errno", None) in BIND_ERRORS
                # str(error) is never used, since it contains the URL.
                description = getattr(error, "strerror", None) or type(error).__name__
                self._failure = self._address.diagnose_failure() or description
            self._arrived.set()
            self._closed.wait(RETRY_INTERVAL_S)

    def _receive_connection(self) -> str:
        """Publish the frames of one connection, and return why it ended."""
        with self._address.open_container() as container:
            if not container.streams.video:
                return "it has no video"
            frames = _decode_intact_frames(container, self._handle_data)
            delay = DelayEstimator()
            is_segmented = container.format.name == "hls"
            if is_segmented:
                frames = _play_in_real_time(frames)
            time_s = self._get_elapsed_s()
            for decoded in frames:
                if self._closed.is_set():
                    break
                if decoded is not None:
                    delay.update(self._get_elapsed_s(), decoded.time)
                    if delay.is_stale and not is_segmented:  # It must not pass for a sign that the stream is alive.
                        continue
                    time_s = self._get_elapsed_s()
                    is_frozen = self._freeze_detector.check_frame(decoded, time_s)
                    self._failure = None
                    self._newest.append(Frame(self._frame_count, time_s, decoded, is_frozen, delay_s=delay.delay_s))
                    self._frame_count += 1
                    self._arrived.set()
                elif self._get_elapsed_s() - time_s > FIRST_FRAME_TIMEOUT_S:
                    return "its frames cannot be decoded"
        return "it ended"


def _decode_intact_frames(container: Any, handle_data: DataHandler) -> Iterator[Any]:
    """Yield every frame that neither is corrupt nor depends on a corrupt one, and None after each packet."""
    import av

    stream = container.streams.video[0]
    # Intra-refresh H.264 has no key frames. After a flush, its decoder withholds or flags frames until it recovers.
    tracks_recovery = stream.codec_context.name == "h264"
    is_intact = tracks_recovery
    video_time_s = None
    for packet in container.demux(stream, *container.streams.data):
        time_s = None if packet.pts is None else float(packet.pts * packet.time_base)
        if packet.stream.type == "data":
            if video_time_s is not None:
                handle_data(bytes(packet), time_s, video_time_s)
            continue
        video_time_s = time_s
        try:
            decoded_frames = packet.decode()
        except av.InvalidDataError:
            decoded_frames = [None]
        for decoded in decoded_frames:
            if decoded is None or decoded.decode_error_flags:
                is_intact = tracks_recovery
                stream.codec_context.flush_buffers()
                break
            is_intact = (is_intact or decoded.key_frame) and not is_corrupt(decoded)
            if is_intact:
                yield decoded
            is_intact |= tracks_recovery
        yield None


def _play_in_real_time(frames: Iterator[Any]) -> Iterator[Any]:
    """Delay `frames` by their timestamps. Otherwise only the last frame of each burst would be examined."""
    previous_s = None
    due_time = 0.0
    for decoded in frames:
        if decoded is not None and decoded.time is not None:
            step_s = 0 if previous_s is None else min(max(decoded.time - previous_s, 0), MAX_PLAYOUT_DELAY_S)
            previous_s = decoded.time
            due_time = max(due_time + step_s / PLAYOUT_SPEED, time.monotonic())
            time.sleep(max(due_time - time.monotonic(), 0))
        yield decoded
