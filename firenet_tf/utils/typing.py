"""Type aliases for the arrays that pass between packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ImageArray = NDArray[Any]
"""uint8 RGB (H, W, 3) unless documented otherwise. The dtype is `Any` because OpenCV's stubs do not preserve it."""
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
type Tensor = Any
"""A tensor of the active Keras backend."""
