"""Deterministic image corruptions. They share no code with the training augmentations, so that a model cannot fit it.

Every function takes and returns a uint8 RGB image (H, W, 3).
"""

from collections.abc import Callable
from fractions import Fraction

import cv2
import numpy as np

from firenet_tf.imaging.resize import resize_image, resize_to_fit
from firenet_tf.utils.typing import ImageArray

WORKING_SIZE_PX = 640
"""Corruptions are applied with the image's longer side at this size, to which the other sizes refer."""
DEFOCUS_DIAMETER_PX = 9
H264_QUANTIZER = 42
LOW_RESOLUTION_PX = 160
HAZE_COLOR = np.array([190, 198, 208], np.float32)
HAZE_OPACITY = (0.6, 0.3)
"""The opacity at the top of the image, which is the most distant part, and at the bottom."""


def apply_defocus(image: ImageArray, diameter_px: int = DEFOCUS_DIAMETER_PX) -> ImageArray:
    """Convolve `image` with a disk of `diameter_px`."""
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_px, diameter_px))
    return cv2.filter2D(image, -1, disk / disk.sum())


def apply_h264_compression(image: ImageArray, quantizer: int = H264_QUANTIZER) -> ImageArray:
    """Encode `image` as one H.264 frame with the given `quantizer` (QP), and decode it. Odd sides grow by 1 px."""
    import av  # It is slow to import, and evaluation without corruptions does not need it.

    height, width = image.shape[:2]
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height = height + height % 2
    encoder.width = width + width % 2
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, 30)
    encoder.thread_count = 1
    encoder.options = {"qp": str(quantizer), "preset": "superfast", "tune": "zerolatency"}
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
    # None flushes the encoder, and then the decoder.
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    decoder = av.CodecContext.create("h264", "r")
    [decoded_frame] = [decoded for packet in packets for decoded in decoder.decode(packet)]
    return decoded_frame.to_ndarray(format="rgb24")


def apply_low_resolution(image: ImageArray) -> ImageArray:
    """Downscale `image` to `LOW_RESOLUTION_PX` on its longer side."""
    return resize_to_fit(image, LOW_RESOLUTION_PX)


def apply_haze(image: ImageArray) -> ImageArray:
    """Blend `image` with `HAZE_COLOR`, at an opacity that falls from top to bottom."""
    opacity = np.linspace(*HAZE_OPACITY, len(image), dtype=np.float32)[:, None, None]
    return (image + opacity * (HAZE_COLOR - image)).astype(np.uint8)


def apply_poor_video(image: ImageArray) -> ImageArray:
    """Downscale `image` by half, then defocus, overexpose and compress it."""
    image = resize_to_fit(image, WORKING_SIZE_PX // 2)
    image = apply_defocus(image, diameter_px=3)
    image = cv2.convertScaleAbs(image, alpha=1.2, beta=20)
    return apply_h264_compression(image, quantizer=36)


CORRUPTIONS: dict[str, Callable[[ImageArray], ImageArray]] = {
    "blur": apply_defocus,
    "compression": apply_h264_compression,
    "low resolution": apply_low_resolution,
    "haze": apply_haze,
    "poor video": apply_poor_video,
}
"""Each corruption by its condition name, which is a key in the JSON output."""


def resize_to_working_size(image: ImageArray) -> ImageArray:
    """Return a copy of `image` whose longer side is `WORKING_SIZE_PX`."""
    longer_side_px = max(image.shape[:2])
    height, width = (max(2, side_px * WORKING_SIZE_PX // longer_side_px) for side_px in image.shape[:2])
    return resize_image(image, width, height).copy()


def apply_corruption(image: ImageArray, name: str) -> ImageArray:
    """Apply `CORRUPTIONS[name]` to `image`. The result has the size of `image`, so that its masks still align."""
    height, width = image.shape[:2]
    corrupted_image = CORRUPTIONS[name](resize_to_working_size(image))
    return resize_image(corrupted_image, width, height)
