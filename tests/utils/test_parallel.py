import cv2
import numpy as np
import pytest

from firenet_tf.utils.parallel import map_parallel


@pytest.mark.parametrize(
    "allocate",
    [
        pytest.param(lambda side_px: np.zeros((side_px, side_px), np.uint8), id="numpy"),
        pytest.param(lambda side_px: cv2.resize(np.zeros((2, 2), np.uint8), (side_px, side_px)), id="opencv"),
    ],
)
def test_map_parallel_continues_after_allocation_failure(allocate):
    results = dict(map_parallel(allocate, [2**30, 4], threads=1))
    assert "not enough memory" in str(results[2**30])
    assert results[4].shape == (4, 4)


def test_map_parallel_propagates_other_opencv_errors():
    with pytest.raises(cv2.error):
        list(map_parallel(lambda size: cv2.resize(np.zeros((2, 2), np.uint8), size), [(0, 0)], threads=1))
