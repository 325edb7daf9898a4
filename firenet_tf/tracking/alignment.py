"""Maps boxes between the images that the cameras of one gimbal take at the same time."""

from dataclasses import dataclass

import numpy as np

from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.utils.typing import FloatArray

CALIBRATED_TOLERANCE = 0.04
"""Covers the boresight error, the parallax and the delay between the two shutters."""
UNCALIBRATED_TOLERANCE = 0.2
UNCALIBRATED_SCALE = 0.8
"""A drone's thermal camera sees between 0.6 and 1 times the width that its wide camera does."""


@dataclass(frozen=True)
class Alignment:
    """A transform from one image to a reference image, in image units: fractions of each image's longer side."""

    scale: float = 1
    offset: tuple[float, float] = (0, 0)
    tolerance: float = 0
    """The largest expected error, in the reference's units."""

    def to_reference(self, box: FloatArray) -> FloatArray:
        """Map `box` (x0, y0, x1, y1) to the reference image."""
        return box * self.scale + np.tile(self.offset, 2)

    def from_reference(self, box: FloatArray) -> FloatArray:
        """Map `box` (x0, y0, x1, y1) from the reference image."""
        return (box - np.tile(self.offset, 2)) / self.scale


def estimate_alignment(
    size: tuple[int, int],
    intrinsics: CameraIntrinsics | None,
    reference_size: tuple[int, int],
    reference_intrinsics: CameraIntrinsics | None,
) -> Alignment:
    """Align two images with parallel optical axes by their focal lengths. Each size is a width and height in pixels."""
    if intrinsics and reference_intrinsics:
        scale = reference_intrinsics.focal / intrinsics.focal
        is_calibrated = intrinsics.is_focal_known and reference_intrinsics.is_focal_known
    else:
        scale = 1 if size == reference_size else UNCALIBRATED_SCALE
        is_calibrated = False
    offset = np.divide(reference_size, 2 * max(reference_size)) - scale * np.divide(size, 2 * max(size))
    return Alignment(scale, tuple(offset.tolist()), CALIBRATED_TOLERANCE if is_calibrated else UNCALIBRATED_TOLERANCE)
