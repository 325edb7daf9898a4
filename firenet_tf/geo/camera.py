"""The pinhole camera model, which gives the ray through each pixel."""

import math
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from firenet_tf.utils.typing import FloatArray

FULL_FRAME_DIAGONAL_MM = 43.27
MAX_FOCAL_RATIO = 1.4
"""The widest `focal_range`, as a ratio, for which the focal length counts as known."""


@dataclass(frozen=True, slots=True)
class CameraIntrinsics:
    """Lengths are fractions of the image's longer side, so they hold for a resized image too."""

    focal: float
    focal_range: tuple[float, float]
    """The minimum and maximum of the true focal length."""
    principal_point: tuple[float, float] = (0, 0)
    """The x and y offsets from the image's center."""
    distortion: tuple[float, ...] = ()
    """OpenCV's k1, k2, p1, p2 and k3."""

    @property
    def is_focal_known(self) -> bool:
        return self.focal_range[1] <= MAX_FOCAL_RATIO * self.focal_range[0]

    @classmethod
    def from_focal(cls, focal: float, relative_error: float, zoom: float = 1) -> Self:
        """Makers differ on whether a focal length includes the digital `zoom`, so the range covers both."""
        return cls(focal * math.sqrt(zoom), (focal / (1 + relative_error), focal * zoom * (1 + relative_error)))

    @classmethod
    def from_35mm(cls, focal_mm: float, aspect: float, relative_error: float, zoom: float = 1) -> Self:
        """`focal_mm` is the 35 mm equivalent by the diagonal. An `aspect` over 1.6 is a crop of a 4:3 sensor."""
        aspect = 4 / 3 if aspect > 1.6 else aspect
        return cls.from_focal(focal_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(1, 1 / aspect), relative_error, zoom)

    @classmethod
    def from_field_of_view(cls, degrees: float) -> Self:
        """`degrees` is along the longer side."""
        return cls.from_focal(0.5 / math.tan(math.radians(degrees) / 2), relative_error=0.05)

    def unproject(self, pixels: FloatArray, width: int, height: int, focal: float | None = None) -> FloatArray:
        """Return the directions (N, 3) through `pixels` (N, 2), as forward (always 1), right and down."""
        centered = (pixels + 0.5 - (width / 2, height / 2)) / max(width, height) - self.principal_point
        plane: Any = centered / (focal or self.focal)
        if self.distortion:
            criteria = cv2.TERM_CRITERIA_COUNT, 30, 0
            plane = cv2.undistortPoints(plane[:, None], np.eye(3), np.array(self.distortion), criteria=criteria)[:, 0]
        return np.column_stack([np.ones(len(plane)), plane])


UNKNOWN_INTRINSICS = CameraIntrinsics(0.75, (0.45, 100))
"""A drone's usual wide lens, with a `focal_range` from ultra-wide to telephoto."""
