"""The image-quality check: rejects blank, covered and saturated images before inference."""

import cv2
import numpy as np

from firenet_tf.errors import UnusableImageError
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import ImageArray

# LEVEL constants are 8-bit intensities. A thumbnail pixel averages enough source pixels to cancel sensor noise.
THUMBNAIL_PX = 64
BACKGROUND_KERNEL_PX = 9
MIN_DETAIL_LEVELS = 3
MIN_BLANK_DETAIL_LEVELS = 2
"""Lower, because snow and calm water have less contrast than a dark sensor's amplified noise."""
MAX_DETAIL_FRACTION = 0.2
"""The largest fraction of the thumbnail that an on-screen display is assumed to occupy."""
MAX_BLACK_LEVEL = 32
MIN_SATURATED_LEVEL = 245
MAX_BLANK_RANGE_LEVELS = 2
MIN_FINGER_RED_RATIO = 2.0
MIN_OBJECT_LEVELS = 8
OBJECT_SEARCH_PX = 512
MIN_OBJECT_PX = 8
"""The smallest object at `OBJECT_SEARCH_PX`, which is wider than the strokes of an on-screen display."""
DISPLAY_MARGIN_PX = 64
MIN_FLAME_CONTRAST_LEVELS = 50
MIN_FLAME_YELLOW_LEVELS = 20
MAX_FLAME_BLUE_RATIO = 0.8
MIN_IMAGE_PX = 16
MAX_BAR_LEVEL = 20
MIN_TEXT_LEVEL = 200
"""On a dark or colored background, white this bright is treated as text, such as "NO SIGNAL"."""
TEXT_FILL_SIZE = (49, 49)
MAX_NOISE_RANGE_LEVELS = 24
MIN_NOISE_STD_LEVELS = 15
MAX_NOISE_CORRELATION = 0.1
NOISE_CROP_PX = 128
NOISE_LAG_PX = 3
_BLANK_CAUSE = "the image is blank (one uniform color), or the lens is covered"


def check_image_quality(image: ImageArray, model_input: ImageArray) -> None:
    """Raise `UnusableImageError` if `image` shows no scene. `model_input` is its copy at the model's input size."""
    if min(image.shape[:2]) < MIN_IMAGE_PX:
        raise UnusableImageError(f"the image is too small: it has a side under {MIN_IMAGE_PX} px")
    thumbnail = resize_image(model_input, THUMBNAIL_PX, THUMBNAIL_PX)
    if content_box := _find_content_box(thumbnail):
        image = _crop_to_box(image, content_box)
        model_input = _crop_to_box(model_input, content_box)
        thumbnail = resize_image(model_input, THUMBNAIL_PX, THUMBNAIL_PX)
    pixels = cv2.medianBlur(thumbnail, 5)[2::4, 2::4].reshape(-1, 3)
    decile_size = len(pixels) // 10
    low, high = np.sort(pixels, axis=0, kind="stable")[[decile_size, -1 - decile_size]]
    if (high - low).max() <= MAX_NOISE_RANGE_LEVELS and low.min() > MAX_BLACK_LEVEL and _is_noise(image):
        raise UnusableImageError("the image is only noise, as from a lost video link")
    cause = _diagnose_colors(pixels, low, high)
    if cause is None:
        return
    min_detail_levels = MIN_BLANK_DETAIL_LEVELS if cause == _BLANK_CAUSE else MIN_DETAIL_LEVELS
    if _has_texture(thumbnail, cv2.medianBlur(thumbnail, BACKGROUND_KERNEL_PX), min_detail_levels):
        return
    search_image = model_input if len(model_input) >= OBJECT_SEARCH_PX else image
    search_image = resize_image(search_image, OBJECT_SEARCH_PX, OBJECT_SEARCH_PX)
    search_image = _inpaint_white_text(search_image, np.median(pixels, axis=0))
    background = cv2.medianBlur(resize_image(search_image, THUMBNAIL_PX, THUMBNAIL_PX), BACKGROUND_KERNEL_PX)
    if not _has_object(search_image, background) and not _has_flame(image, background):
        raise UnusableImageError(cause)


def _find_content_box(thumbnail: ImageArray) -> tuple[int, int, int, int] | None:
    """Return x0, y0, x1, y1 in `thumbnail` of the part between symmetric black bars, or None if it has no bars."""
    if thumbnail[0, 0].max() > MAX_BAR_LEVEL:
        return None
    x, y, width, height = cv2.boundingRect((thumbnail.max(axis=2) > MAX_BAR_LEVEL).view(np.uint8))
    is_centered = abs(2 * x + width - THUMBNAIL_PX) <= 1 and abs(2 * y + height - THUMBNAIL_PX) <= 1
    if not is_centered or (x > 0) == (y > 0) or min(width, height) < THUMBNAIL_PX // 4:
        return None
    x += x > 0  # The first and last thumbnail pixels are partly bar.
    y += y > 0
    return x, y, THUMBNAIL_PX - x, THUMBNAIL_PX - y


def _crop_to_box(image: ImageArray, box: tuple[int, int, int, int]) -> ImageArray:
    """Crop `image` to `box`, which is x0, y0, x1, y1 in thumbnail pixels."""
    x0, y0, x1, y1 = np.multiply(box, image.shape[1::-1] * 2) // THUMBNAIL_PX
    return image[y0:y1, x0:x1]


def _is_noise(image: ImageArray) -> bool:
    """Whether `image` is white noise: its center has strong contrast with no spatial correlation."""
    top, left = (max((length - NOISE_CROP_PX) // 2, 0) for length in image.shape[:2])
    center = image[top : top + NOISE_CROP_PX, left : left + NOISE_CROP_PX]
    crop = center[..., 1].astype(np.float32)
    crop -= crop.mean()
    variance = np.mean(crop * crop)
    if variance < MIN_NOISE_STD_LEVELS**2 or len(crop) <= NOISE_LAG_PX:
        return False
    is_uncorrelated = abs(np.mean(crop[NOISE_LAG_PX:] * crop[:-NOISE_LAG_PX])) < MAX_NOISE_CORRELATION * variance
    # Foliage at low resolution is uncorrelated too, but it is green.
    mean_color = cv2.mean(center)[:3]
    return bool(is_uncorrelated and np.ptp(mean_color) <= MIN_DETAIL_LEVELS)


def _diagnose_colors(pixels: ImageArray, low: ImageArray, high: ImageArray) -> str | None:
    """Return the failure that `pixels` (N, 3) and their 10th and 90th percentiles suggest. Most images give None."""
    if high.max() <= MAX_BLACK_LEVEL:
        return "the lens is covered, or the image is black"
    if low.min() >= MIN_SATURATED_LEVEL:
        return "the image is saturated (overexposed to white)"
    if (high - low).max() <= MAX_BLANK_RANGE_LEVELS:
        return _BLANK_CAUSE
    is_red = pixels[:, 0] >= MIN_FINGER_RED_RATIO * np.maximum(pixels[:, 1], pixels[:, 2])
    red_or_black_count = np.count_nonzero(is_red | (pixels[:, 0] <= MAX_BLACK_LEVEL))
    if red_or_black_count >= len(pixels) - len(pixels) // 10 and is_red.any():
        return "the lens is covered (a red blur, as from a finger)"
    return None


def _inpaint_white_text(image: ImageArray, background_color: ImageArray) -> ImageArray:
    """Replace white pixels of `image` with the local mean of the others, unless `background_color` (3,) is bright."""
    if background_color.min() >= MIN_TEXT_LEVEL - MIN_FLAME_CONTRAST_LEVELS:
        return image
    is_text = cv2.dilate(cv2.inRange(image, np.full(3, MIN_TEXT_LEVEL), np.full(3, 255)), np.ones((7, 7), np.uint8))
    if not is_text.any():
        return image
    weights = (is_text == 0).astype(np.float32)
    local_weight = cv2.blur(weights, TEXT_FILL_SIZE)[..., None] + 1e-6
    local_mean = cv2.blur(image * weights[..., None], TEXT_FILL_SIZE) / local_weight
    return np.where(is_text[..., None], local_mean.round().astype(np.uint8), image)


def _has_texture(thumbnail: ImageArray, background: ImageArray, min_detail_levels: int) -> bool:
    """Whether more of `thumbnail` differs from `background` than an on-screen display could explain."""
    difference = cv2.cvtColor(cv2.absdiff(thumbnail, background), cv2.COLOR_RGB2GRAY)
    return bool(np.mean(difference >= min_detail_levels) > MAX_DETAIL_FRACTION)


def _has_object(image: ImageArray, background: ImageArray) -> bool:
    """Whether a solid area, wider than a text stroke and outside the margins, differs from `background`."""
    difference = cv2.absdiff(image, resize_image(background, OBJECT_SEARCH_PX, OBJECT_SEARCH_PX))
    difference = cv2.blur(cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY), (2, 2))
    kernel = np.ones((MIN_OBJECT_PX, MIN_OBJECT_PX), np.uint8)
    local_minimum = cv2.erode(difference, kernel)
    is_solid = (local_minimum >= MIN_OBJECT_LEVELS) & (local_minimum >= cv2.dilate(difference, kernel) // 2)
    return bool(is_solid[DISPLAY_MARGIN_PX:-DISPLAY_MARGIN_PX, DISPLAY_MARGIN_PX:-DISPLAY_MARGIN_PX].any())


def _has_flame(image: ImageArray, background: ImageArray) -> bool:
    """Whether any 2×2 pixels at full resolution are orange or yellow, and brighter than `background`."""
    background_red, background_green, background_blue = np.median(background, axis=(0, 1))
    min_red_level = background_red + MIN_FLAME_CONTRAST_LEVELS
    if min_red_level >= 255:
        return False
    smoothed = cv2.blur(image, (2, 2))
    red, green, blue = smoothed[smoothed[..., 0] > int(min_red_level)].astype(np.int16).T
    # White or green text, a pure red recording indicator and the bright center of a finger each fail one condition.
    is_yellower = green - blue >= background_green - background_blue + MIN_FLAME_YELLOW_LEVELS
    is_brighter = green >= int(background[..., 1].max()) + MIN_FLAME_YELLOW_LEVELS
    return bool(np.any(is_yellower & is_brighter & (red >= green) & (blue < MAX_FLAME_BLUE_RATIO * red)))
