"""Makes negative samples by inpainting a plume with the adjacent background.

Every image from a lookout camera contains smoke. Without negatives of the same view, the model learns the view.
"""

import cv2
import numpy as np

from firenet_tf.data.augmentation.geometric import Sample
from firenet_tf.metadata import OUTPUT_STRIDE

MARGIN = 3
"""The margin around an inpainted box, in target pixels."""


def remove_smoke(sample: Sample, rng: np.random.Generator) -> None:
    """Inpaint the smoke in `sample` and zero its smoke target, in place.

    Does nothing unless all the smoke is segmented, there is no fire, and there is enough background beside the smoke.
    """
    smoke = sample.get_target("smoke")
    if smoke.min() < 0 or not smoke.any() or sample.get_target("fire").max() > 0:
        return
    box = cv2.boundingRect(smoke.astype(bool).view(np.uint8))
    if _inpaint_box(sample, box, rng):
        smoke[:] = 0


def inpaint_random_background(sample: Sample, rng: np.random.Generator) -> None:
    """Inpaint a random box that has no object, in place, so that inpainting artifacts do not imply a negative."""
    target_size = len(sample.target)
    width, height = rng.integers(2, target_size // 3, 2).tolist()
    x = int(rng.integers(target_size - width))
    y = int(rng.integers(target_size - height))
    neighborhood = sample.target[max(y - MARGIN, 0) : y + height + MARGIN, max(x - MARGIN, 0) : x + width + MARGIN]
    if neighborhood.max() == 0:
        _inpaint_box(sample, (x, y, width, height), rng)


def _inpaint_box(sample: Sample, box: cv2.typing.Rect, rng: np.random.Generator) -> bool:
    """Cover `box` (x, y, width, height, in target pixels) with the mirror image of the area to its left or right.

    Copying within the same rows preserves the horizon. Returns False if neither side has enough background.
    """
    x, y, width, height = box
    target_size = len(sample.image) // OUTPUT_STRIDE
    left = max(x - MARGIN, 0)
    top = max(y - MARGIN, 0)
    right = min(x + width + MARGIN, target_size)
    bottom = min(y + height + MARGIN, target_size)
    span = right - left
    source_columns = [
        column
        for column in (left - span, right)
        if 0 <= column <= target_size - span and sample.target[top:bottom, column : column + span].max() <= 0
    ]
    if not source_columns:
        return False

    box_mask = np.zeros((bottom - top, span), np.float32)
    box_mask[max(y - top - 1, 0) : y - top + height + 1, max(x - left - 1, 0) : x - left + width + 1] = 1
    kernel_size = 2 * OUTPUT_STRIDE + 1
    upsampled_mask = cv2.resize(box_mask, None, fx=OUTPUT_STRIDE, fy=OUTPUT_STRIDE)
    alpha = cv2.blur(upsampled_mask, (kernel_size, kernel_size))[..., None]

    source_column = rng.choice(source_columns)
    strip = sample.image[top * OUTPUT_STRIDE : bottom * OUTPUT_STRIDE]
    source = strip[:, source_column * OUTPUT_STRIDE : (source_column + span) * OUTPUT_STRIDE]
    destination = strip[:, left * OUTPUT_STRIDE : right * OUTPUT_STRIDE]
    destination[:] = destination * (1 - alpha) + source[:, ::-1] * alpha
    return True
