"""Decoded frames, and the gaps between them, of a video file or a stream."""

from typing import Any, NamedTuple

import cv2

from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.utils.typing import ImageArray
from firenet_tf.video.color import Transfer, convert_to_sdr

MAX_FRAME_PIXELS = 70_000_000
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class Frame(NamedTuple):
    frame_index: int
    """Zero-based, including skipped frames."""
    time_s: float
    decoded: Any
    """The PyAV `VideoFrame`."""
    is_frozen: bool = False
    logged_transfer: Transfer | None = None
    """The transfer function that the flight log names."""
    delay_s: float = 0
    """How much later than usual a live frame arrived."""

    def to_rgb(self) -> ImageArray:
        """Return the SDR image with its display rotation applied. Raise `UnusableImageError` if the video is frozen."""
        import av

        if self.is_frozen:
            raise UnusableImageError("the video is frozen")
        try:
            rgb = convert_to_sdr(self.decoded, self.logged_transfer)
        except av.FFmpegError as error:
            raise InputError(f"cannot convert the colors of frame {self.frame_index}: {error.strerror}") from error
        quarter_turn_count = round(self.decoded.rotation / 90) % 4
        return cv2.rotate(rgb, _ROTATE_CODES[quarter_turn_count]) if quarter_turn_count else rgb


class Gap(NamedTuple):
    """A time interval that could not be processed."""

    from_s: float
    to_s: float | None
    """None while the gap is open, or if it extends to the end of the video."""
    cause: str


def is_corrupt(decoded: Any) -> bool:
    """Return whether the decoder concealed errors in `decoded`. Such a frame must not count as "no fire"."""
    return bool(decoded.is_corrupt or decoded.decode_error_flags)


class FrameLossTracker:
    """Tracks decoding errors. Frames up to the next key frame are predicted from a corrupt one, and count as lost."""

    def __init__(self, gaps: list[Gap]) -> None:
        self._gaps = gaps
        self.gap_start_s: float | None = None

    def mark_lost(self, last_intact_s: float) -> None:
        """Open a gap at `last_intact_s`, unless one is open."""
        self.gap_start_s = last_intact_s if self.gap_start_s is None else self.gap_start_s

    def check_frame(self, decoded: Any, time_s: float) -> bool:
        """Return whether the error-free frame `decoded` has intact references. A key frame closes the open gap."""
        if self.gap_start_s is not None and decoded.key_frame:
            self._gaps.append(Gap(self.gap_start_s, time_s, "it is corrupt"))
            self.gap_start_s = None
        return self.gap_start_s is None
