import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firenet_tf.evaluation.robustness.corruptions import CORRUPTIONS, apply_corruption


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruption_changes_pixels_but_keeps_scene_aligned(name, fire_image):
    corrupted_image = apply_corruption(fire_image, name)
    correlation = np.corrcoef(corrupted_image.ravel(), fire_image.ravel())[0, 1]
    assert not np.array_equal(corrupted_image, fire_image)
    assert correlation > 0.8


@settings(max_examples=25)
@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from(list(CORRUPTIONS)))
def test_corruption_preserves_image_shape(height, width, name):
    image = np.zeros((height, width, 3), np.uint8)
    assert apply_corruption(image, name).shape == image.shape
