"""Caches every region that some thresholds could report for an image, so that threshold search needs no inference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firenet_tf.classes import Label
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.detections import Region
from firenet_tf.evaluation.objects import overlaps_object
from firenet_tf.evaluation.segmentation import ImageResult, PixelCounts, is_true_positive
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.cascade import (
    CANDIDATE_THRESHOLD,
    build_region,
    combine_peaks,
    is_reported,
    overlaps_expanded_box,
)
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.first_stage import FirstStageMaps
from firenet_tf.inference.instances import decode_instances
from firenet_tf.inference.second_stage import needs_verification, verify_candidate
from firenet_tf.metadata import Thresholds
from firenet_tf.utils.typing import ImageArray

MIN_INSTANCE_SCORE = 0.3

type ThresholdsByLabel = dict[Label, Thresholds]
type MaskThresholds = Mapping[Label, Sequence[float]]
"""For each class, the values of `Thresholds.outline` at which to binarize its probability map."""


class CandidateKey(NamedTuple):
    """The settings that determine the shapes of the candidate regions."""

    label: Label
    mask_threshold: float
    uses_second_stage: bool

    @classmethod
    def from_thresholds(cls, label: Label, thresholds: Thresholds) -> CandidateKey:
        return cls(label, thresholds.outline, thresholds.second_stage_weight > 0)


class CandidateRegion(NamedTuple):
    """A region with the inputs of `combine_peaks`, which give its probability under any thresholds."""

    key: CandidateKey
    region: Region
    second_peak: float | None = None
    tile_exposure: float = 0


class ScoredCandidate(NamedTuple):
    """A `CandidateRegion` whose pixels are reduced to their comparison with the annotations."""

    first_peak: float
    second_peak: float | None
    tile_exposure: float
    area_px: int
    intersection_px: int
    is_true_positive: bool | None
    object_indices: frozenset[int]
    """The target objects that it overlaps."""
    adjacent_smoke: tuple[tuple[CandidateKey, ScoredCandidate], ...] = ()
    """For a flame that the second stage verified, the smoke candidates within `SMOKE_MARGIN_FRACTION` of it."""

    def compute_probability(self, thresholds: Thresholds) -> float:
        """Return the uncalibrated probability, with the stage weight and tile penalty of `thresholds`."""
        return combine_peaks(thresholds, self.first_peak, self.second_peak, self.tile_exposure)

    def reaches_threshold(self, thresholds: Thresholds) -> bool:
        return is_reported(thresholds, self.compute_probability(thresholds))


@dataclass(frozen=True)
class ImageCandidates:
    """The candidates of one image."""

    empty_result: ImageResult
    """The result if no region were reported."""
    object_labels: Sequence[Label]
    """The class of each target object."""
    candidates: Mapping[CandidateKey, Sequence[ScoredCandidate]]

    @property
    def example(self) -> Example:
        return self.empty_result.example

    def select_reported(self, label: Label, thresholds_by_label: ThresholdsByLabel) -> list[ScoredCandidate]:
        """Return the candidates of class `label` that `run_cascade` would report, if it had no crop budget."""
        thresholds = thresholds_by_label[label]
        smoke_thresholds = thresholds_by_label["smoke"]
        smoke_key = CandidateKey.from_thresholds("smoke", smoke_thresholds)
        reported = []
        for candidate in self.candidates.get(CandidateKey.from_thresholds(label, thresholds), ()):
            if candidate.reaches_threshold(thresholds):
                reported.append(candidate)
            elif any(
                key == smoke_key and smoke.reaches_threshold(smoke_thresholds)
                for key, smoke in candidate.adjacent_smoke
            ):
                unverified = candidate._replace(second_peak=None)
                if unverified.reaches_threshold(thresholds):
                    reported.append(unverified)
        return reported

    def compute_result(self, thresholds_by_label: ThresholdsByLabel) -> ImageResult:
        """Return the result of a detector with `thresholds_by_label` on this image."""
        reported = {label: self.select_reported(label, thresholds_by_label) for label in thresholds_by_label}
        pixel_counts = {
            label: PixelCounts(
                intersection=sum(candidate.intersection_px for candidate in reported[label]),
                predicted=sum(candidate.area_px for candidate in reported[label]),
                target=counts.target,
            )
            for label, counts in self.empty_result.pixel_counts.items()
        }
        return replace(self.empty_result, has_detection=any(reported.values()), pixel_counts=pixel_counts)

    def flag_missed_objects(self, label: Label, thresholds: ThresholdsByLabel) -> list[bool]:
        """Return, for each target object of class `label`, whether a detector with `thresholds` would miss it."""
        reported = self.select_reported(label, thresholds)
        detected_indices = {index for candidate in reported for index in candidate.object_indices}
        return [
            index not in detected_indices
            for index, object_label in enumerate(self.object_labels)
            if object_label == label
        ]


def collect_candidates(
    detector: Detector,
    example: Example,
    image: ImageArray,
    masks: Masks,
    mask_thresholds: MaskThresholds,
    targets: Sequence[Region] = (),
) -> ImageCandidates:
    """Run `detector` on `image` (H, W, 3) at all `mask_thresholds`, and compare regions with `masks` and `targets`.

    `image` may be a transformed copy of the image of `example`, which supplies the image-level labels.
    """
    metadata = detector.runner.metadata
    height, width = image.shape[:2]
    model_input = resize_image(image, metadata.input_px, metadata.input_px)
    generate_regions = _generate_instances if metadata.kind == "instances" else _generate_components
    scored_regions = [
        (candidate.key, candidate.region, _score_candidate(candidate, example, masks, targets))
        for candidate in generate_regions(detector, image, model_input, mask_thresholds)
    ]
    candidates = defaultdict(list)
    smoke_regions = [(key, region, scored) for key, region, scored in scored_regions if key.label == "smoke"]
    for key, region, scored in scored_regions:
        if key.label != "fire" or scored.second_peak is None:
            candidates[key].append(scored)
            continue
        adjacent_smoke = tuple(
            (smoke_key, scored_smoke)
            for smoke_key, smoke_region, scored_smoke in smoke_regions
            if overlaps_expanded_box(smoke_region, region.box, (width, height))
        )
        candidates[key].append(scored._replace(adjacent_smoke=adjacent_smoke))
    pixel_counts = {label: PixelCounts(0, 0, target=int(np.count_nonzero(mask))) for label, mask in masks.items()}
    empty_result = ImageResult(example, has_detection=False, pixel_counts=pixel_counts)
    return ImageCandidates(empty_result, [target.label for target in targets], candidates)


def _generate_instances(
    detector: Detector, image: ImageArray, model_input: ImageArray, mask_thresholds: MaskThresholds
) -> Iterator[CandidateRegion]:
    """Yield the instances that an instance segmentation model predicts."""
    height, width = image.shape[:2]
    model_output = detector.runner(model_input)
    for label, label_thresholds in mask_thresholds.items():
        for mask_threshold in label_thresholds:
            key = CandidateKey(label, mask_threshold, uses_second_stage=False)
            thresholds = Thresholds(outline=mask_threshold, report=MIN_INSTANCE_SCORE)
            for region in decode_instances(model_output, label, thresholds, width, height):
                yield CandidateRegion(key, region)


def _generate_components(
    detector: Detector, image: ImageArray, model_input: ImageArray, mask_thresholds: MaskThresholds
) -> Iterator[CandidateRegion]:
    """Yield each connected component that a semantic model predicts, without and then with the second stage."""
    maps = FirstStageMaps(detector.runner, image, model_input, detector.tiles)
    for label, label_thresholds in mask_thresholds.items():
        for mask_threshold in label_thresholds:
            first_stage_key = CandidateKey(label, mask_threshold, uses_second_stage=False)
            second_stage_key = CandidateKey(label, mask_threshold, uses_second_stage=True)
            for candidate in maps.find_candidates(label, mask_threshold, CANDIDATE_THRESHOLD):
                region = build_region(candidate, None, mask_threshold, candidate.peak)
                second_peak = None
                yield CandidateRegion(first_stage_key, region, second_peak, candidate.tile_exposure)
                if detector.second_stage and needs_verification(candidate):
                    verification = verify_candidate(detector.second_stage, image, candidate)
                    region = build_region(candidate, verification, mask_threshold, candidate.peak)
                    second_peak = verification.peak
                yield CandidateRegion(second_stage_key, region, second_peak, candidate.tile_exposure)


def _score_candidate(
    candidate: CandidateRegion, example: Example, masks: Masks, targets: Sequence[Region]
) -> ScoredCandidate:
    region = candidate.region
    pixels = region.pixels
    if masks.ignore_mask is not None:
        pixels = pixels & ~masks.ignore_mask[region.window]
    intersection_px = 0
    if region.label in masks:
        intersection_px = int(np.count_nonzero(pixels & masks[region.label][region.window]))
    return ScoredCandidate(
        first_peak=region.score,
        second_peak=candidate.second_peak,
        tile_exposure=candidate.tile_exposure,
        area_px=int(np.count_nonzero(pixels)),
        intersection_px=intersection_px,
        is_true_positive=is_true_positive(region, example, masks),
        object_indices=frozenset(index for index, target in enumerate(targets) if overlaps_object(region, target)),
    )
