"""Model-labels the flames of the Boreal burns by color. Elsewhere the rule would also mark roofs and autumn leaves."""

from pathlib import Path

import cv2
import numpy as np

from firenet_tf.data.dataset import Masks
from firenet_tf.imaging.io import read_image
from firenet_tf.utils.typing import ImageArray

STRICT_LEVELS = (175, 75, 40)
LOOSE_LEVELS = (140, 50, 24)
IGNORE_THRESHOLDS = (110, 30, 20)
"""Each is the minimum of red, of red minus blue, and of red minus green."""
MIN_STRICT_PIXELS = 8
CLOSING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


def threshold_colors(rgb: ImageArray, levels: tuple[int, int, int]) -> ImageArray:
    red, green, blue = cv2.split(rgb)
    return (red > levels[0]) & (cv2.subtract(red, blue) > levels[1]) & (cv2.subtract(red, green) > levels[2])


def label_flames(image_path: Path) -> Masks:
    """Return the loosely flame-colored components that contain enough strictly flame-colored pixels."""
    rgb = read_image(image_path)
    loose = cv2.morphologyEx(threshold_colors(rgb, LOOSE_LEVELS).view(np.uint8), cv2.MORPH_CLOSE, CLOSING_KERNEL)
    count, labels = cv2.connectedComponents(loose)
    component_ids = labels.astype(np.intp)
    strict_counts = np.bincount(component_ids[threshold_colors(rgb, STRICT_LEVELS)], minlength=count)
    masks = Masks(fire=(strict_counts >= MIN_STRICT_PIXELS)[component_ids])
    # Dim flames fail the rule, and must not be taught as background. The edges of labeled flames are still taught.
    ignore_candidates = cv2.dilate(threshold_colors(rgb, IGNORE_THRESHOLDS).view(np.uint8), CLOSING_KERNEL)
    masks.ignore_mask = ignore_candidates > cv2.dilate(masks["fire"].view(np.uint8), CLOSING_KERNEL, iterations=2)
    return masks
