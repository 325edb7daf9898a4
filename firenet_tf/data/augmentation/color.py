"""Color statistics, by which augmentations recognize flames, smoke and sky."""

from typing import NamedTuple

import cv2

from firenet_tf.utils.typing import ImageArray


class MeanColor(NamedTuple):
    """Channel means, from 0 to 255."""

    red: float
    green: float
    blue: float

    @property
    def red_minus_blue(self) -> float:
        """Strongly positive for a flame, and negative for blue sky."""
        return self.red - self.blue


def compute_mean_color(image: ImageArray, mask: ImageArray | None = None) -> MeanColor:
    """Return the mean of `image` (H, W, 3) where the uint8 `mask` (H, W) is nonzero, or of the full image."""
    red, green, blue, _ = cv2.mean(image, mask)
    return MeanColor(red, green, blue)
