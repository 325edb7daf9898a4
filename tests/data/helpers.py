"""Builders and assertions that the tests of `firenet_tf.data` share."""

import cv2
import numpy as np
from PIL import Image

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.augmentation.copy_paste import extract_patch
from firenet_tf.data.augmentation.geometric import Sample
from firenet_tf.data.loading import open_dataset

FIRE_MASK = np.zeros((20, 30), bool)
FIRE_MASK[4:10, 5:15] = True
SMOKE_MASK = np.zeros((20, 30), bool)
SMOKE_MASK[12:, 20:] = True


def write_png(path, pixels):
    """Write `pixels` as a uint8 PNG, whatever the suffix of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path, "PNG")


def load_examples(directory):
    with open_dataset(str(directory)) as dataset:
        return dataset.examples


def load_single_example(directory):
    (example,) = load_examples(directory)
    return example


def assert_masks_equal(example, **expected_masks):
    _, masks = example.read()
    assert example.annotation_types.keys() == expected_masks.keys()
    assert masks.keys() == expected_masks.keys()
    for label, expected in expected_masks.items():
        assert np.array_equal(masks[label], expected)


def pool_to_target_size(plane):
    """Average `plane` (H, W) over blocks of 4×4 pixels."""
    return plane.reshape(len(plane) // 4, 4, -1, 4).mean((1, 3))


def build_negative_sample(image):
    target_size = len(image) // 4
    return Sample(image.astype(np.uint8), np.zeros((target_size, target_size, 2), np.float32))


def generate_forest_sample(rng):
    return build_negative_sample(rng.integers((20, 60, 20), (36, 76, 36), (192, 192, 3)))


def build_flame_patch(color):
    mask = np.zeros((100, 100), bool)
    mask[30:70, 20:80] = True
    return extract_patch(np.full((100, 100, 3), color, np.uint8), mask, "fire")


def build_identity_config(**overrides):
    """Return a config whose only augmentations are `overrides`."""
    disabled = ("horizontal_flip", "color_jitter", "haze", "blur", "noise", "compression", "copy_paste")
    return AugmentationConfig(**dict.fromkeys(disabled, 0), max_log_aspect_ratio=0, scale_range=(1, 1), **overrides)


def generate_texture(rng, height=96, width=128):
    """Return a smooth random RGB image."""
    return cv2.resize(rng.integers(0, 256, (height // 8, width // 8, 3), np.uint8), (width, height))
