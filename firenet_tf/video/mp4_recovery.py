"""Reads an MP4 that has no `moov` box, as after a crash: a camera writes that box last.

The `mdat` box still holds length-prefixed NAL units, interleaved with audio and data. The parameter sets (SPS and PPS)
are either in band, or the same as those of an intact video in the same directory.
"""

import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from firenet_tf.errors import InputError
from firenet_tf.video.frame import DECODER_OPTIONS, Frame, FrameLossTracker, Gap, is_corrupt
from firenet_tf.video.freeze import FreezeDetector
from firenet_tf.video.reader import open_container, read_logged_transfer
from firenet_tf.video.sampling import FrameSampler

# A length prefix, and the header of a slice, a parameter set, a delimiter or an SEI message.
_NAL_UNIT_PATTERNS = {
    "h264": re.compile(rb"\x00[\x00-\x7f]..[\x01\x21\x41\x61\x25\x45\x65\x06\x09\x27\x47\x67\x28\x48\x68]", re.DOTALL),
    "hevc": re.compile(rb"\x00[\x00-\x7f]..[\x00\x02\x10\x12\x26\x28\x2a\x40\x42\x44\x46\x4e\x50]\x01", re.DOTALL),
}
_START_CODE = b"\0\0\0\1"
_FORBIDDEN_SEQUENCE = re.compile(rb"\x00\x00[\x00-\x02]")
DEFAULT_FPS = 30.0
PROBE_NAL_UNIT_COUNT = 300
PROBE_FRAME_COUNT = 5
MAX_SIBLING_COUNT = 50
MAX_NAL_UNITS_PER_CHUNK = 500
"""A camera that records audio or data interleaves them at least this often."""


class _CodecParameters(NamedTuple):
    codec: str
    parameter_sets: bytes = b""
    fps: float | None = None


class RecoveredVideo:
    """Like `VideoReader`, but its timestamps are derived from a frame rate, so no flight log is matched to them."""

    has_container_timestamps = False
    duration_s = None

    def __init__(self, path: Path, parameters: _CodecParameters) -> None:
        self._path = path
        self._parameters = parameters
        self.gaps: list[Gap] = []

    def read_frames(self, sampler: FrameSampler | None = None) -> Iterator[Frame]:
        """Yield the intact frames that `sampler` selects, or all of them."""
        time_s = 0.0
        loss_tracker = FrameLossTracker(self.gaps)
        freeze_detector = FreezeDetector()
        logged_transfer = read_logged_transfer(self._path)
        for frame_index, (decoded, fps) in enumerate(_decode_frames(self._path, self._parameters)):
            if decoded is None or is_corrupt(decoded):
                loss_tracker.mark_lost(time_s)
                continue
            time_s = frame_index / fps
            if loss_tracker.check_frame(decoded, time_s):
                is_frozen = freeze_detector.check_frame(decoded, time_s)
                if not sampler or sampler.should_process(time_s):
                    yield Frame(frame_index, time_s, decoded, is_frozen, logged_transfer)
        end_s = time_s if loss_tracker.gap_start_s is None else loss_tracker.gap_start_s
        self.gaps.append(Gap(end_s, None, "it was truncated before its index was written, so its times are estimates"))


def recover_mp4(path: Path) -> RecoveredVideo | None:
    """Return a reader for `path`, or None if no candidate codec parameters decode its first frames."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(8)[4:] == b"ftyp":
            for parameters in (*map(_CodecParameters, _NAL_UNIT_PATTERNS), *_read_sibling_parameters(path)):
                frames = (frame for frame, _ in _decode_frames(path, parameters, PROBE_NAL_UNIT_COUNT) if frame)
                probe_frames = list(islice(frames, PROBE_FRAME_COUNT))
                if probe_frames and not any(map(is_corrupt, probe_frames)):
                    return RecoveredVideo(path, parameters)
    return None


def _read_sibling_parameters(path: Path) -> set[_CodecParameters]:
    """Return the codec parameters of the intact videos in the directory of `path`."""
    import av

    candidates = set()
    sibling_paths = [sibling for sibling in sorted(path.parent.iterdir()) if sibling.suffix == path.suffix]
    for sibling_path in sibling_paths[:MAX_SIBLING_COUNT]:
        with suppress(InputError, av.FFmpegError), open_container(sibling_path) as container:
            stream = container.streams.best("video")
            codec = stream.codec_context.name
            if codec in _NAL_UNIT_PATTERNS and stream.average_rate:
                # The filter inserts the parameter sets before the first frame, in Annex B format.
                bitstream_filter = av.BitStreamFilterContext(f"{codec}_mp4toannexb", stream)
                packets = bitstream_filter.filter(next(container.demux(stream)))
                units = re.split(b"\0?\0\0\1", b"".join(map(bytes, packets)))[1:]
                parameter_sets = b"".join(_START_CODE + unit for unit in units if _is_parameter_set(unit, codec))
                candidates.add(_CodecParameters(codec, parameter_sets, float(stream.average_rate)))
    return candidates


def _is_parameter_set(unit: bytes, codec: str) -> bool:
    if not unit:
        return False
    return unit[0] & 31 in (7, 8) if codec == "h264" else 32 <= unit[0] >> 1 <= 34


def _decode_frames(
    path: Path, parameters: _CodecParameters, max_unit_count: int | None = None
) -> Iterator[tuple[Any, float]]:
    """Yield each PyAV frame, or None for a lost one, with the frame rate."""
    import av

    decoder = av.CodecContext.create(parameters.codec, "r")
    decoder.options = dict(DECODER_OPTIONS)

    def read_annex_b() -> Iterator[bytes | None]:
        if parameters.parameter_sets:
            yield parameters.parameter_sets
        for unit in _read_nal_units(path, parameters.codec, max_unit_count):
            yield unit and _START_CODE + unit

    def decode_packet(packet: Any) -> list[Any]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            return [None]

    def decode_bitstream() -> Iterator[Any]:
        for data in read_annex_b():
            if not data:
                yield None
                continue
            for packet in decoder.parse(data):
                yield from decode_packet(packet)
        for packet in (*decoder.parse(None), None):
            yield from decode_packet(packet)

    for frame in decode_bitstream():
        signaled_fps = float(decoder.framerate or 0)
        yield frame, parameters.fps or (signaled_fps if 1 <= signaled_fps <= 240 else DEFAULT_FPS)


def _read_nal_units(path: Path, codec: str, max_unit_count: int | None) -> Iterator[bytes | None]:
    """Yield each NAL unit, and None for a skipped range too long to be audio or data: a decoder may not detect it."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = list(islice(_find_nal_unit_spans(data, codec), max_unit_count))
        skip_sizes = [0, *(start - 4 - end for (_, end), (start, _) in pairwise(spans))]
        chunk_sizes = [size for size in skip_sizes if size]
        is_interleaved = len(chunk_sizes) >= max(4, len(spans) / MAX_NAL_UNITS_PER_CHUNK)
        median_chunk_size = median(chunk_sizes) if is_interleaved else 0
        for (start, end), skip_size in zip(spans, skip_sizes, strict=False):
            if skip_size > 3 * median_chunk_size:
                yield None
            yield data[start:end]


def _find_nal_unit_spans(data: mmap.mmap, codec: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each NAL unit, without its length prefix."""
    offset = data.find(b"mdat", 0, 2**24) + 4
    while match := _NAL_UNIT_PATTERNS[codec].search(data, offset):
        start = match.start() + 4
        end = start + int.from_bytes(data[start - 4 : start])
        if start + 1 < end <= len(data) and not _FORBIDDEN_SEQUENCE.search(data, start, end):
            yield start, end
            offset = end
        else:
            offset = start - 3
