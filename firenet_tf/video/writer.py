"""Writes the annotated frames as a video."""

from fractions import Fraction
from pathlib import Path
from typing import Any

from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import ImageArray

TIME_BASE = Fraction(1, 1000)


class VideoWriter:
    """Writes variable-frame-rate H.264 in a fragmented MP4, which is playable even if it is never closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_pts = -1
        self._container: Any = None

    def write_frame(self, rgb: ImageArray, time_s: float) -> None:
        """Encode `rgb` (H, W, 3) at `time_s`, resized to the first frame's size."""
        import av

        if self._container is None:
            flags = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
            self._container = av.open(self.path, "w", format="mp4", options=flags)
            height, width = (max(2, length // 2 * 2) for length in rgb.shape[:2])
            options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "26", "g": "30"}
            self._stream = self._container.add_stream(
                "libx264", 30, options, width=width, height=height, time_base=TIME_BASE
            )
        encoder = self._stream.codec_context
        frame = av.VideoFrame.from_ndarray(resize_image(rgb, encoder.width, encoder.height), format="rgb24")
        self._last_pts = max(self._last_pts + 1, round(time_s / TIME_BASE))
        frame.pts = self._last_pts
        frame.time_base = TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._container is not None:
            self._container.mux(self._stream.encode(None))
            self._container.close()
