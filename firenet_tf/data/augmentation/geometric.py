"""Random resized crops, with flip and rotation, and their segmentation targets."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.imaging.resize import resize_image
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import FloatArray, ImageArray

IGNORE_VALUE = -1.0
"""The target value of a pixel whose class is unknown."""
IMAGE_LEVEL_POSITIVE = -2.0
"""The target value of every pixel of an image that contains the class at an unknown position."""
PSEUDO_LABEL_IGNORE_RANGE = (0.3, 0.62)
"""Teacher probabilities in this range become `IGNORE_VALUE`; lower ones become 0, and higher ones 1."""
SCALE_MODE = 0.8
"""The most frequent zoom. Most crops show most of their image, since smoke and cloud differ mainly by context."""
_FILL_VALUES = {None: IGNORE_VALUE, "yes": IMAGE_LEVEL_POSITIVE, "no": 0.0}


class Sample(NamedTuple):
    """A training crop."""

    image: ImageArray
    """uint8 RGB, (H, W, 3)."""
    target: FloatArray
    """float32, (H / OUTPUT_STRIDE, W / OUTPUT_STRIDE, C), with a channel for each of `LABELS`.

    A value is the mask's coverage from 0 to 1, or `IGNORE_VALUE` or `IMAGE_LEVEL_POSITIVE`. For instance segmentation,
    a channel of instance IDs follows for each label.
    """

    def get_target(self, label: Label) -> FloatArray:
        """Return a writable view of the coverage channel of `label`."""
        return self.target[..., LABELS.index(label)]


@dataclass(frozen=True)
class _CropTransform:
    """Resize to `width` × `height`, crop a square at (`left`, `top`) with reflection padding, rotate, and flip."""

    width: int
    height: int
    left: int
    top: int
    crop_px: int
    rotation_deg: float
    flip: bool

    def apply(self, pixels: ImageArray, nearest: bool = False) -> ImageArray:
        """Transform `pixels` (H, W) or (H, W, 3). Use `nearest` for IDs, which must not be interpolated."""
        resize = _resize_nearest if nearest else resize_image
        size = self.crop_px
        resized = resize(pixels, self.width, self.height)
        crop = resized[max(self.top, 0) : self.top + size, max(self.left, 0) : self.left + size]
        pad_top = max(-self.top, 0)
        pad_left = max(-self.left, 0)
        pad_bottom = size - pad_top - crop.shape[0]
        pad_right = size - pad_left - crop.shape[1]
        crop = cv2.copyMakeBorder(crop, pad_top, pad_bottom, pad_left, pad_right, cv2.BORDER_REFLECT)
        if self.rotation_deg:
            center = (size - 1) / 2
            rotation = cv2.getRotationMatrix2D((center, center), self.rotation_deg, 1)
            interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
            crop = cv2.warpAffine(crop, rotation, (size, size), flags=interpolation, borderMode=cv2.BORDER_REFLECT)
        return cv2.flip(crop, 1) if self.flip else crop


def downsample_mask(mask: ImageArray) -> FloatArray:
    """Average-pool the uint8 `mask` (H, W) by `OUTPUT_STRIDE`, and rescale it from 0–255 to 0–1."""
    rows, columns = (math.ceil(length / OUTPUT_STRIDE) for length in mask.shape)
    return resize_image(mask, columns, rows).astype(np.float32) / 255


def sample_random_crop(
    example: Example,
    image: ImageArray,
    masks: Masks,
    input_px: int,
    crop_px: int,
    config: AugmentationConfig,
    rng: np.random.Generator,
    instances: bool = False,
    pseudo_label: ImageArray | None = None,
) -> Sample:
    """Return a randomly scaled, stretched, rotated and flipped crop of `image`, with its target.

    Args:
        example: The source of the annotation types and instance IDs.
        image: The example's decoded image, uint8 (H, W, 3).
        masks: The example's decoded masks.
        input_px: The model's input size. At a scale of 1, the full image is resized to this square.
        crop_px: The width and height of the crop.
        config: The ranges of the transform.
        rng: The source of randomness.
        instances: Whether the target has instance ID channels.
        pseudo_label: A teacher's probabilities as uint8, a channel per label, for classes that have no mask.
    """
    # With only an image-level label, a crop of a small part of the image might not contain the object.
    limit_zoom = example.has_image_level_positive and pseudo_label is None
    transform = _sample_transform(input_px, crop_px, config, limit_zoom, rng)
    target_size = math.ceil(crop_px / OUTPUT_STRIDE)
    channel_count = len(LABELS) * (2 if instances else 1)
    target = np.zeros((target_size, target_size, channel_count), np.float32)
    for channel, label in enumerate(LABELS):
        annotation_type = example.annotation_types.get(label)
        if label in masks:
            target[..., channel] = downsample_mask(transform.apply(masks[label] * np.uint8(255)))
        elif pseudo_label is not None and annotation_type != "no":
            probabilities = downsample_mask(transform.apply(np.ascontiguousarray(pseudo_label[..., channel])))
            low, high = PSEUDO_LABEL_IGNORE_RANGE
            target[..., channel] = np.select([probabilities < low, probabilities > high], [0, 1], IGNORE_VALUE)
        else:
            target[..., channel] = _FILL_VALUES[annotation_type]
    if masks.ignore_mask is not None:
        is_ignored = downsample_mask(transform.apply(masks.ignore_mask * np.uint8(255))) > 0.5
        target[is_ignored, : len(LABELS)] = IGNORE_VALUE
    if instances:
        for label, full_size_ids in example.read_instances().items():
            instance_ids = _resize_nearest(transform.apply(full_size_ids, nearest=True), target_size, target_size)
            # Dilation gives an ID to the partly covered target pixels on an instance's boundary.
            dilated_ids = cv2.dilate(instance_ids, np.ones((3, 3)))
            target[..., len(LABELS) + LABELS.index(label)] = np.where(instance_ids, instance_ids, dilated_ids)
    return Sample(transform.apply(image), target)


def _sample_transform(
    input_px: int, crop_px: int, config: AugmentationConfig, limit_zoom: bool, rng: np.random.Generator
) -> _CropTransform:
    low, high = sorted(math.log(scale) for scale in config.scale_range)
    log_scale = rng.triangular(low, np.clip(math.log(SCALE_MODE), low, high), high) if low < high else low
    if limit_zoom:
        log_scale = min(log_scale, math.log(1.2 * crop_px / input_px))
    log_aspect_ratio = rng.uniform(-config.max_log_aspect_ratio, config.max_log_aspect_ratio)
    width = max(1, round(input_px * math.exp(log_scale + log_aspect_ratio)))
    height = max(1, round(input_px * math.exp(log_scale - log_aspect_ratio)))
    left = _sample_offset(width - crop_px, rng)
    top = _sample_offset(height - crop_px, rng)
    flip = rng.random() < config.horizontal_flip
    rotation_deg = 0.0
    if config.tilt_deg and rng.random() < 0.5:
        rotation_deg = rng.uniform(-config.tilt_deg, config.tilt_deg)
    return _CropTransform(width, height, left, top, crop_px, rotation_deg, flip)


def _sample_offset(limit_px: int, rng: np.random.Generator) -> int:
    """Return an integer between 0 and `limit_px` inclusive. `limit_px` is negative if the crop needs padding."""
    return int(rng.integers(min(0, limit_px), max(0, limit_px) + 1))


def _resize_nearest(pixels: ImageArray, width: int, height: int) -> ImageArray:
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
