"""Local background estimation, shared by the detector and the palette decoder."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def estimate_background(values: NDArray[Any], stride: int | None = None) -> NDArray[Any]:
    """Return the median of `values` (H, W; uint8 or float32) over windows of 5×5 samples, `stride` pixels apart.

    The default `stride` gives windows of about a quarter of the height.
    """
    row_count, column_count = values.shape
    stride = stride or math.ceil(row_count / 21)
    size = math.ceil(column_count / stride), math.ceil(row_count / stride)
    samples = cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT)
    # Reflection keeps a hot sample on the border from filling its own window.
    medians = cv2.medianBlur(np.pad(samples, 2, "reflect"), 5)[2:-2, 2:-2]
    return cv2.resize(medians, (column_count, row_count), interpolation=cv2.INTER_LINEAR)
