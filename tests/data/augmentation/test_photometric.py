import numpy as np
import pytest

from firenet_tf.data.augmentation import photometric


@pytest.mark.parametrize(
    "augment",
    [
        photometric.apply_haze,
        photometric.apply_color_jitter,
        photometric.apply_camera_artifacts,
        photometric.apply_blur,
        photometric.apply_noise,
        photometric.apply_jpeg_compression,
        photometric.apply_video_compression,
    ],
)
def test_augmentation_changes_pixels_and_preserves_content(augment, fire_image, rng):
    augmented = augment(fire_image, rng)
    assert augmented.dtype == np.uint8
    assert augmented.shape == fire_image.shape
    assert not np.array_equal(augmented, fire_image)
    assert np.corrcoef(augmented.ravel(), fire_image.ravel())[0, 1] > 0.9
