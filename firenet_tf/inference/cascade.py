"""The two-stage cascade: decides which first-stage candidates become regions. `ground_app/cascade.js` is a port."""

import math

import cv2

from firenet_tf.classes import LABELS, Label
from firenet_tf.detections import Detections, Region
from firenet_tf.inference.first_stage import FirstStageMaps
from firenet_tf.inference.postprocessing import Candidate
from firenet_tf.inference.runtime import QUANTIZATION_SCALE, quantize_threshold
from firenet_tf.inference.second_stage import (
    REFINEMENT_WEIGHT,
    CropSegmenter,
    Verification,
    needs_verification,
    verify_candidate,
)
from firenet_tf.metadata import Thresholds
from firenet_tf.utils.typing import ImageArray

CANDIDATE_THRESHOLD = 0.5
"""The minimum first-stage peak of a component that the second stage verifies."""
CROPS_PER_PASS = 2
"""The second stage's budget per first-stage pass once the image has a region. The first stage decides the rest."""
MAX_CROPS_PER_PASS = 16
"""The budget while the image has no region, when one false positive would change the image-level result."""
SMOKE_MARGIN_FRACTION = 0.02
"""Within this fraction of the image's longer side from smoke, the first stage alone can report a flame.

The second stage rejects many flames that smoke dims. The image already has a region, so this adds no false alarm.
"""
_MIN_PROBABILITY = 1 / QUANTIZATION_SCALE
_MAX_PROBABILITY = 1 - _MIN_PROBABILITY


def run_cascade(
    maps: FirstStageMaps, second_stage: CropSegmenter | None, image: ImageArray, thresholds: dict[Label, Thresholds]
) -> Detections:
    """Return the regions and the rejected candidates of an image, each by descending score.

    Args:
        maps: The first stage's output for `image`.
        second_stage: The model that verifies candidates, or None to decide by the first stage alone.
        image: uint8 RGB (H, W, 3), at its original resolution.
        thresholds: The postprocessing parameters of each class.
    """
    candidates = [
        candidate
        for label in LABELS
        for candidate in maps.find_candidates(label, thresholds[label].outline, get_min_peak(thresholds[label]))
    ]
    # Candidates that need no crop come first, then the others by descending peak.
    candidates.sort(key=lambda candidate: (needs_verification(candidate), -candidate.peak))
    regions: list[Region] = []
    rejections: list[tuple[Candidate, float]] = []
    crop_count = 0
    for candidate in candidates:
        class_thresholds = thresholds[candidate.label]
        crop_budget = maps.pass_count * (CROPS_PER_PASS if regions else MAX_CROPS_PER_PASS)
        can_verify = class_thresholds.second_stage_weight > 0 and crop_count < crop_budget
        verification = None
        if second_stage and can_verify and needs_verification(candidate):
            verification = verify_candidate(second_stage, image, candidate)
            crop_count += 1
        second_peak = verification.peak if verification else None
        probability = combine_peaks(class_thresholds, candidate.peak, second_peak, candidate.tile_exposure)
        if is_reported(class_thresholds, probability):
            regions.append(_build_scored_region(candidate, verification, class_thresholds, probability))
        elif verification:
            rejections.append((candidate, probability))

    smoke_regions = [region for region in regions if region.label == "smoke"]
    rejected: list[Region] = []
    for candidate, probability in rejections:
        class_thresholds = thresholds[candidate.label]
        first_probability = combine_peaks(class_thresholds, candidate.peak, None, candidate.tile_exposure)
        is_first_stage_flame = candidate.label == "fire" and is_reported(class_thresholds, first_probability)
        if is_first_stage_flame and any(
            overlaps_expanded_box(region, candidate.box, candidate.image_size) for region in smoke_regions
        ):
            regions.append(_build_scored_region(candidate, None, class_thresholds, first_probability))
        else:
            rejected.append(_build_scored_region(candidate, None, class_thresholds, probability))
    regions.sort(key=lambda region: -region.score)
    rejected.sort(key=lambda region: -region.score)
    return Detections(image.shape[1], image.shape[0], tuple(regions), tuple(rejected))


def get_min_peak(thresholds: Thresholds) -> float:
    """Return the minimum first-stage peak of a candidate."""
    return min(thresholds.report, CANDIDATE_THRESHOLD) if thresholds.second_stage_weight else thresholds.report


def combine_peaks(thresholds: Thresholds, first_peak: float, second_peak: float | None, tile_exposure: float) -> float:
    """Return the probability that is compared with `thresholds.report`.

    Its logit is the weighted mean of the logits of `first_peak` and `second_peak` (None if the second stage did not
    run), minus `thresholds.tile_penalty` × `tile_exposure`.
    """
    if second_peak is None and not tile_exposure:
        return first_peak
    logit = _compute_logit(first_peak)
    if second_peak is not None:
        logit += thresholds.second_stage_weight * (_compute_logit(second_peak) - logit)
    return 1 / (1 + math.exp(thresholds.tile_penalty * tile_exposure - logit))


def build_region(
    candidate: Candidate, verification: Verification | None, mask_threshold: float, score: float
) -> Region:
    """Threshold the upsampled map of `candidate` at `mask_threshold`, after blending in that of `verification`."""
    probability_map = candidate.upsample_map()
    threshold = quantize_threshold(mask_threshold)
    if verification and verification.refined_map is not None:
        blended_map = cv2.addWeighted(
            verification.refined_map, REFINEMENT_WEIGHT, probability_map, 1 - REFINEMENT_WEIGHT, 0
        )
        # Neighboring components are 0 in `probability_map`, so this keeps them out of the mask.
        blended_map *= probability_map > threshold // 8
        if blended_map.max() > threshold:
            probability_map = blended_map
    box = candidate.box
    return Region.from_probability_map(probability_map, threshold, candidate.label, score, box.x, box.y)


def overlaps_expanded_box(region: Region, box: tuple[int, int, int, int], image_size: tuple[int, int]) -> bool:
    """Return whether a pixel of `region` is in `box`, expanded by `SMOKE_MARGIN_FRACTION` of `image_size`."""
    margin_px = round(SMOKE_MARGIN_FRACTION * max(image_size))
    x, y, width, height = box
    left = x - region.box[0]
    top = y - region.box[1]
    rows = slice(max(top - margin_px, 0), max(top + height + margin_px, 0))
    columns = slice(max(left - margin_px, 0), max(left + width + margin_px, 0))
    return bool(region.pixels[rows, columns].any())


def is_reported(thresholds: Thresholds, probability: float) -> bool:
    """Return whether a `probability` from `combine_peaks` reaches the detection threshold."""
    return probability >= min(thresholds.report, _MAX_PROBABILITY)


def _build_scored_region(
    candidate: Candidate, verification: Verification | None, thresholds: Thresholds, probability: float
) -> Region:
    return build_region(candidate, verification, thresholds.outline, thresholds.calibrate_score(probability))


def _compute_logit(probability: float) -> float:
    clipped = min(max(probability, _MIN_PROBABILITY), _MAX_PROBABILITY)
    return math.log(clipped / (1 - clipped))
