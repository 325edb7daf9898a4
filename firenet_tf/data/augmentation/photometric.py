"""Photometric augmentations, which simulate the atmosphere, the camera and the video link.

Each function takes a uint8 RGB `image` (H, W, 3), and returns one of the same shape.
"""

from io import BytesIO

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.augmentation.distributions import sample_bernoulli
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import ImageArray

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
CONTRAST_PIVOT = 110
"""The gray level that a contrast change leaves constant."""


def apply_photometric(image: ImageArray, config: AugmentationConfig, rng: np.random.Generator) -> ImageArray:
    """Apply each augmentation with its probability in `config`, in the order of a physical imaging pipeline."""
    for probability, augment in (
        (config.haze, apply_haze),
        (config.color_jitter, apply_color_jitter),
        (config.harsh, apply_camera_artifacts),
        (config.blur, apply_blur),
        (config.noise, apply_noise),
        (config.compression, apply_jpeg_compression),
        (config.smear, apply_video_compression),
    ):
        if sample_bernoulli(probability, rng):
            image = augment(image, rng)
    return image


def apply_haze(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Blend `image` uniformly with a light gray."""
    opacity = rng.uniform(0.08, 0.4)
    airlight = rng.uniform(140, 230) + rng.uniform(-10, 10, 3)
    return cv2.transform(image, np.column_stack([np.eye(3) * (1 - opacity), airlight * opacity]))


def apply_color_jitter(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Jitter exposure, contrast, saturation and white balance. Hue is preserved, since it identifies a flame."""
    saturation = rng.uniform(0.65, 1.3)
    contrast = rng.uniform(0.75, 1.2)
    exposure = rng.uniform(0.75, 1.2)
    channel_gains = exposure * rng.uniform(0.94, 1.06, (3, 1))
    color_matrix = channel_gains * contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA_WEIGHTS)
    offsets = channel_gains * CONTRAST_PIVOT * (1 - contrast)
    return cv2.transform(image, np.column_stack([color_matrix, offsets]))


def apply_camera_artifacts(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Simulate a low-quality or misconfigured camera, in which flames clip to pale yellow or darken to dull red."""
    image = _jitter_tone_curve(image, rng)
    image = _degrade_chroma(image, rng)
    match rng.integers(4):
        case 0:  # Horizontal or vertical motion blur.
            kernel_length = 2 * int(rng.integers(1, 6)) + 1
            return cv2.blur(image, rng.permutation([1, kernel_length]).tolist())
        case 1:  # Unsharp masking.
            return cv2.addWeighted(image, 2.2, cv2.blur(image, (5, 5)), -1.2, 0)
        case 2:  # Defocus.
            return cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 3.5))
    return image


def apply_blur(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Apply a Gaussian blur, or downscale and upscale."""
    if rng.random() < 0.5:
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.2))
    height, width = image.shape[:2]
    return resize_image(_downscale_image(image, rng.uniform(1.5, 4)), width, height)


def apply_noise(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Add uniform sensor noise, with an amplitude of 3 to 13 gray levels."""
    amplitude = int(rng.integers(3, 14))
    unsigned_noise = rng.integers(0, 2 * amplitude + 1, image.shape, np.uint8)
    return cv2.addWeighted(image, 1, unsigned_noise, 1, -amplitude)


def apply_jpeg_compression(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Encode and decode a JPEG of quality 12 to 79."""
    return simplejpeg.decode_jpeg(encode_jpeg(image, quality=int(rng.integers(12, 80))))


def apply_video_compression(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Simulate low-bitrate video: downscale, encode as WebP (a VP8 key frame), decode and upscale."""
    height, width = image.shape[:2]
    frame = Image.fromarray(_downscale_image(image, rng.uniform(1, 3)))
    buffer = BytesIO()
    frame.save(buffer, "webp", quality=int(40 * rng.random() ** 2), method=0)
    return resize_image(np.asarray(Image.open(buffer)), width, height)


def _downscale_image(image: ImageArray, factor: float) -> ImageArray:
    height, width = image.shape[:2]
    return resize_image(image, round(width / factor), round(height / factor))


def _jitter_tone_curve(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    exposure = rng.uniform(0.7, 1.6)
    channel_gains = exposure * rng.uniform(0.9, 1.1, 3)
    gamma = rng.uniform(0.65, 1.45)
    lookup_table = 255 * (np.arange(256)[:, None, None] / 255) ** gamma * channel_gains
    return cv2.LUT(image, lookup_table.clip(0, 255).astype(np.uint8))


def _degrade_chroma(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Blur the chroma planes, as chroma subsampling does, and scale the saturation."""
    luma, *chroma_planes = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    kernel_size = int(rng.choice((1, 1, 3, 5)))
    saturation = rng.uniform(0.55, 1.15)
    blurred_planes = [cv2.blur(plane, (kernel_size, kernel_size)) for plane in chroma_planes]
    scaled_planes = [cv2.convertScaleAbs(plane, None, saturation, 128 * (1 - saturation)) for plane in blurred_planes]
    return cv2.cvtColor(cv2.merge([luma, *scaled_planes]), cv2.COLOR_YCrCb2RGB)
