"""The cascade's second stage: a small segmenter that verifies one candidate on a crop of the original image."""

from typing import NamedTuple, Protocol

import numpy as np

from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.postprocessing import Box, Candidate, warp_to_box
from firenet_tf.inference.runtime import QUANTIZATION_SCALE, quantize_probabilities
from firenet_tf.utils.typing import FloatArray, ImageArray

CONTEXT_FACTOR = 2.2
"""The crop size, as a multiple of the longer side of the candidate's box."""
MIN_CROP_MAP_PX = 16
"""The minimum crop size, in pixels of the first stage's probability map."""
MAX_REFINED_CROP_MAP_PX = 32
"""Up to this crop size, the second stage's map is about as fine as the first's or finer, and refines the mask."""
CONFIDENT_PEAK = 0.97
"""A candidate with this peak skips verification, unless it is small enough to refine or the image is tiled."""
REFINEMENT_WEIGHT = 0.7
"""The second stage's weight in a refined probability map."""


class CropSegmenter(Protocol):
    """The second-stage model."""

    input_px: int

    def __call__(self, crop: ImageArray, /) -> FloatArray:
        """Return probabilities (H, W, 2) for a uint8 RGB `crop` (input_px, input_px, 3)."""
        ...


class Verification(NamedTuple):
    """The second stage's result for one candidate."""

    peak: float
    """The highest probability within the candidate's box."""
    refined_map: ImageArray | None
    """The uint8 probability map (box.height, box.width), or None if it is too coarse to refine the mask."""


def needs_verification(candidate: Candidate) -> bool:
    """Return whether the second stage could change the decision on `candidate`, or refine its mask."""
    is_tiled = candidate.tile_exposure > 0
    return is_tiled or candidate.peak < CONFIDENT_PEAK or _is_refinable(candidate)


def compute_crop_box(candidate: Candidate) -> Box:
    """Return the square centered on `candidate`, shifted and clipped to lie within the image."""
    crop_px = max(round(_compute_crop_map_px(candidate) * max(candidate.scale)), 1)
    image_width, image_height = candidate.image_size
    width = min(crop_px, image_width)
    height = min(crop_px, image_height)
    box = candidate.box
    x = min(max(box.x + (box.width - width) // 2, 0), image_width - width)
    y = min(max(box.y + (box.height - height) // 2, 0), image_height - height)
    return Box(x, y, width, height)


def verify_candidate(segmenter: CropSegmenter, image: ImageArray, candidate: Candidate) -> Verification:
    """Run `segmenter` on the crop of the uint8 RGB `image` (H, W, 3) around `candidate`."""
    crop_box = compute_crop_box(candidate)
    crop = image[crop_box.y : crop_box.y + crop_box.height, crop_box.x : crop_box.x + crop_box.width]
    probabilities = segmenter(resize_image(crop, segmenter.input_px, segmenter.input_px))
    crop_map = quantize_probabilities(np.ascontiguousarray(probabilities[..., candidate.channel]))
    box = candidate.box
    map_size = len(crop_map)
    top = (box.y - crop_box.y) * map_size // crop_box.height
    left = (box.x - crop_box.x) * map_size // crop_box.width
    bottom = (box.y + box.height - 1 - crop_box.y) * map_size // crop_box.height
    right = (box.x + box.width - 1 - crop_box.x) * map_size // crop_box.width
    peak = int(crop_map[top : bottom + 1, left : right + 1].max()) / QUANTIZATION_SCALE
    return Verification(peak, warp_to_box(crop_map, crop_box, box) if _is_refinable(candidate) else None)


def _is_refinable(candidate: Candidate) -> bool:
    return _compute_crop_map_px(candidate) <= MAX_REFINED_CROP_MAP_PX


def _compute_crop_map_px(candidate: Candidate) -> float:
    """Return the size of the crop around `candidate`, in pixels of the first stage's probability map."""
    crop_px = CONTEXT_FACTOR * max(candidate.box.width, candidate.box.height)
    return max(crop_px / max(candidate.scale), MIN_CROP_MAP_PX)
