import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firenet_tf.imaging.resize import resize_image, resize_to_fit


@given(st.integers(0, 1495), st.integers(0, 2095))
def test_resize_image_keeps_small_bright_spot(top, left):
    image = np.zeros((1500, 2100), np.uint8)
    image[top : top + 5, left : left + 5] = 255
    assert resize_image(image, 128, 128).max() > 0


@pytest.mark.parametrize(
    ("shape", "expected_shape"), [((300, 400), (75, 100)), ((30, 40), (30, 40)), ((1000, 2), (100, 1))]
)
def test_resize_to_fit_only_downscales(shape, expected_shape):
    assert resize_to_fit(np.zeros(shape, np.uint8), 100).shape == expected_shape
