"""Reads a video file, including the intact parts of a truncated or corrupt one."""

import heapq
import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from firenet_tf.errors import InputError
from firenet_tf.video.color import Transfer, parse_color_mode
from firenet_tf.video.frame import DECODER_OPTIONS, Frame, FrameLossTracker, Gap, is_corrupt
from firenet_tf.video.freeze import FreezeDetector
from firenet_tf.video.sampling import MAX_LAG_S, FrameSampler
from firenet_tf.video.timeline import Timeline

# A playlist that is named as a video would otherwise make FFmpeg open other files, or the network.
_DEMUXER_WHITELISTS = {"protocol_whitelist": "file", "format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv"}
MAX_KEY_INTERVAL_S = 2.1
"""Where decoding alone is slower than real time, only key frames are decoded, if they come at least this often."""
DURATION_TOLERANCE_S = 0.5
DISCONTINUITY_PACKET_COUNT = 4
"""The MPEG-TS demuxer flags a packet as corrupt up to this many packets before the discontinuity."""
MAX_TRANSPORT_STEP_S = 1.0
"""A longer DTS step in MPEG-TS is a loss even without that flag, since its 4-bit counters can match by chance."""
MAX_MATROSKA_OVERHEAD_BYTES = 256
"""More unread bytes than this between packets mean that the demuxer skipped corrupt data."""
LOG_HEADER_BYTES = 4096


class VideoReader:
    """Decodes the best video stream of a PyAV container. `gaps` is complete once `read_frames` is exhausted."""

    has_container_timestamps = True

    def __init__(self, container: Any, logged_transfer: Transfer | None = None) -> None:
        self._container = container
        self._logged_transfer = logged_transfer
        self._stream = container.streams.best("video")
        self._stream.codec_context.thread_type = "AUTO"
        self._stream.codec_context.options = dict(DECODER_OPTIONS)
        self._start_s = float((self._stream.start_time or 0) * self._stream.time_base)
        self._stream_duration_s = float((self._stream.duration or 0) * self._stream.time_base)
        self.duration_s: float | None = self._stream_duration_s or (container.duration or 0) / 1e6 or None
        self.gaps: list[Gap] = []
        self._timeline = Timeline()
        self._pending_pts: list[int] = []
        """A heap with the timestamp of every frame that has no index yet, decoded or skipped."""
        self._resume_timestamps: deque[int] = deque()
        """Where packets resume after each loss. The decoder's delay puts frames from before a loss after it."""
        self._packet_count = 0
        self._video_end_s = 0.0
        self._container_end_s = 0.0

    def read_frames(self, sampler: FrameSampler | None = None) -> Iterator[Frame]:
        """Yield the frames that `sampler` selects, or all. Their times never decrease."""
        frame_index = -1
        time_s = 0.0
        loss_tracker = FrameLossTracker(self.gaps)
        freeze_detector = FreezeDetector()
        for decoded in self._decode_frames(sampler):
            if decoded is None or is_corrupt(decoded):
                loss_tracker.mark_lost(time_s)
                continue
            pts = decoded.best_effort_timestamp if decoded.pts is None else decoded.pts
            while self._resume_timestamps and pts is not None and self._resume_timestamps[0] <= pts:
                self._resume_timestamps.popleft()
                loss_tracker.mark_lost(time_s)
            is_first = frame_index < 0
            frame_index += max(self._pop_timestamps(pts), 1)
            nominal_time_s = frame_index / float(self._stream.guessed_rate or 30)
            time_s = max(time_s, nominal_time_s if pts is None else self._convert_to_seconds(pts))
            if is_first and frame_index > 0 and time_s > DURATION_TOLERANCE_S and loss_tracker.gap_start_s is None:
                self.gaps.append(Gap(0, time_s, "it does not start with a key frame"))
            if loss_tracker.check_frame(decoded, time_s):
                is_frozen = freeze_detector.check_frame(decoded, time_s)
                if not sampler or sampler.should_process(time_s):
                    yield Frame(frame_index, time_s, decoded, is_frozen, self._logged_transfer)
        if frame_index < 0 or self._is_truncated():
            loss_tracker.mark_lost(time_s)
        if loss_tracker.gap_start_s is not None:
            self.gaps.append(Gap(loss_tracker.gap_start_s, None, "it is truncated or corrupt"))

    def _pop_timestamps(self, pts: int | None) -> int:
        """Remove the pending timestamps up to `pts`, and return their count."""
        count = 0
        while pts is not None and self._pending_pts and self._pending_pts[0] <= pts:
            heapq.heappop(self._pending_pts)
            count += 1
        return count

    def _is_truncated(self) -> bool:
        """Compare the packets that were read with the container's frame count, or else with its duration."""
        format_name = self._container.format.name
        if "mov" in format_name and self._packet_count < len(self._stream.index_entries):
            return True
        if format_name == "avi" and self._stream.frames:
            # The header counts ticks of the time base, including the empty chunks of dropped frames.
            return (self._timeline.last_dts or 0) + max(self._timeline.dts_step, 1) < self._stream.frames
        if self._timeline.has_restarted or not self.duration_s or not self._video_end_s:
            return False
        end_s = self._video_end_s - self._start_s if self._stream_duration_s else self._container_end_s
        return end_s < self.duration_s - DURATION_TOLERANCE_S

    def _decode_frames(self, sampler: FrameSampler | None) -> Iterator[Any]:
        """Yield PyAV frames, and None for each loss."""
        import av

        key_frame_s = -math.inf
        is_skipping = False
        try:
            for packet in self._read_packets():
                if packet is None:
                    yield None
                    continue
                if packet.is_keyframe and packet.pts is not None and sampler:
                    time_s = self._convert_to_seconds(packet.pts)
                    is_lagging = sampler.get_lag_s(time_s) > 1.25 * MAX_LAG_S
                    is_skipping = is_lagging and time_s - key_frame_s <= MAX_KEY_INTERVAL_S
                    key_frame_s = time_s
                elif is_skipping:
                    continue
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    yield None
            is_complete = True
        except av.FFmpegError:
            is_complete = False
        try:
            yield from self._stream.decode(None)
        except av.FFmpegError:
            is_complete = False
        if not is_complete:
            yield None

    def _read_packets(self) -> Iterator[Any]:
        """Yield the video's packets on a continuous clock, and None for a corrupt one."""
        is_transport_stream = self._container.format.name == "mpegts"
        is_matroska = "matroska" in self._container.format.name
        last_corrupt_index = -math.inf
        end_position = math.inf
        for packet in self._container.demux():
            if not packet.size:
                continue
            if is_matroska and packet.pos is not None:
                if packet.pos - end_position > MAX_MATROSKA_OVERHEAD_BYTES:
                    last_corrupt_index = self._packet_count
                end_position = packet.pos + packet.size
            if packet.stream.index != self._stream.index:
                self._container_end_s = max(self._container_end_s, _get_end_s(packet))
                continue
            # Concatenation also breaks the continuity counters of MPEG-TS, so there the flag alone is no loss.
            if packet.is_corrupt and not is_transport_stream:
                yield None
                continue
            self._timeline.rebase_packet(packet)
            self._packet_count += 1
            self._video_end_s = max(self._video_end_s, _get_end_s(packet, self._timeline.dts_step))
            self._container_end_s = max(self._container_end_s, self._video_end_s)
            if packet.pts is not None and not packet.is_discard:
                heapq.heappush(self._pending_pts, packet.pts)
            if packet.is_corrupt:
                last_corrupt_index = self._packet_count
            has_skipped_frames = self._timeline.dts_step > 1.5 * (packet.duration or math.inf)
            is_long_step = is_transport_stream and self._timeline.dts_step * packet.time_base > MAX_TRANSPORT_STEP_S
            follows_corruption = self._packet_count - last_corrupt_index <= DISCONTINUITY_PACKET_COUNT
            if has_skipped_frames and (follows_corruption or is_long_step):
                self._resume_timestamps.append(packet.dts)
            yield packet

    def _convert_to_seconds(self, pts: int) -> float:
        return float(pts * self._stream.time_base) - self._start_s


def _get_end_s(packet: Any, default_duration: int = 0) -> float:
    return float(((packet.pts or packet.dts or 0) + (packet.duration or default_duration)) * packet.time_base)


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    import av  # Slow to import, and not needed for photos.

    try:
        container = av.open(path, options=_DEMUXER_WHITELISTS | DECODER_OPTIONS)
    except av.FFmpegError as error:
        cause = (
            error.strerror
            if isinstance(error, OSError)
            else "it is not a video, or it was truncated before its index was written"
        )
        raise InputError(f"cannot read {path}: {cause}") from error
    with container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise InputError(f"cannot read {path}: it holds no video that can be decoded")
        yield container


@contextmanager
def open_video(path: Path) -> Iterator[VideoReader]:
    with open_container(path) as container:
        yield VideoReader(container, read_logged_transfer(path))


def find_sidecar_log(video_path: Path) -> Path | None:
    """Return the `.SRT` file with the video's name, in any letter case."""
    name = f"{video_path.stem}.srt".lower()
    paths = sorted(path for path in video_path.parent.iterdir() if path.name.lower() == name)
    return min(paths, key=lambda path: path.stem != video_path.stem, default=None)


def read_logged_transfer(video_path: Path) -> Transfer | None:
    """Return the transfer function that the flight log names. An unreadable log is reported where it is parsed."""
    with suppress(OSError, InputError):
        if log_path := find_sidecar_log(video_path):
            with log_path.open("rb") as file:
                return parse_color_mode(file.read(LOG_HEADER_BYTES).decode(errors="replace"))
        with closing(read_embedded_subtitles(video_path)) as subtitles:
            for _, _, text in subtitles:
                return parse_color_mode(text)
    return None


def read_embedded_subtitles(path: Path) -> Generator[tuple[float, float, str]]:
    """Yield the start and end in seconds, and the text, of each cue in the first subtitle track."""
    import av

    with open_container(path) as container, suppress(av.FFmpegError):
        video = container.streams.best("video")
        for track in container.streams.subtitles[:1]:
            for stream in container.streams:
                stream.discard = av.stream.Discard.default if stream is track else av.stream.Discard.all
            prefix_size = 2 if track.codec_context and track.codec_context.name == "mov_text" else 0  # A length field.
            for packet in container.demux(track):
                if packet.pts is not None and (text := bytes(packet)[prefix_size:].decode(errors="replace")):
                    start_s = float(packet.pts * track.time_base - (video.start_time or 0) * video.time_base)
                    yield start_s, start_s + float((packet.duration or 0) * track.time_base), f"{text}\n"
