"""The resizing that training and inference share. `ground_app/resize.js` is a port."""

import cv2

from firenet_tf.utils.typing import ImageArray


def resize_image(image: ImageArray, width: int, height: int) -> ImageArray:
    """Resize `image` (H, W) or (H, W, C) to `width` × `height`, ignoring its aspect ratio.

    Each bilinear step at most halves the size, so every source pixel contributes and a small flame is not lost to
    aliasing. This is several times faster than OpenCV's area filter at an arbitrary ratio.
    """
    while image.shape[:2] != (height, width):
        current_height, current_width = image.shape[:2]
        next_size = max(width, (current_width + 1) // 2), max(height, (current_height + 1) // 2)
        image = cv2.resize(image, next_size, interpolation=cv2.INTER_LINEAR)
    return image


def resize_to_fit(image: ImageArray, max_size_px: int) -> ImageArray:
    """Downscale `image`, keeping its aspect ratio, so that no side exceeds `max_size_px`. It is never upscaled."""
    height, width = image.shape[:2]
    long_side_px = max(height, width, max_size_px)
    target_width = max(1, width * max_size_px // long_side_px)
    target_height = max(1, height * max_size_px // long_side_px)
    return resize_image(image, target_width, target_height)
