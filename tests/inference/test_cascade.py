from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firenet_tf import Detector
from firenet_tf.data.dataset import Example, Masks
from firenet_tf.evaluation.candidates import collect_candidates
from firenet_tf.inference.cascade import CROPS_PER_PASS, combine_peaks
from firenet_tf.metadata import ModelMetadata, Thresholds
from tests.helpers.stubs import StubRunner


class StubSecondStage:
    """Predicts red minus green as the probability of fire, so that a yellow square is a false positive."""

    input_px = 96

    def __init__(self):
        self.crops = []

    def __call__(self, image):
        self.crops.append(image)
        red, green, blue = cv2.split(cv2.resize(image, (24, 24), interpolation=cv2.INTER_AREA))
        return np.dstack([cv2.subtract(red, green), blue]).astype(np.float32) / 256


def build_detector(**threshold_values):
    runner = StubRunner()
    thresholds = Thresholds(second_stage_weight=0.5, **threshold_values)
    runner.metadata = ModelMetadata(name="stub", input_px=512, thresholds={"fire": thresholds, "smoke": thresholds})
    detector = Detector(runner, check_quality=False)
    detector.second_stage = StubSecondStage()
    return detector


@settings(max_examples=25)
@given(st.integers(0, 469), st.integers(0, 629))
def test_cascade_refines_small_flame_anywhere(top, left):
    image = np.zeros((480, 640, 3), np.uint8)
    image[top : top + 11, left : left + 11, 0] = 255
    detector = build_detector()
    (region,) = detector.detect(image)
    assert np.abs(np.subtract(region.box, (left, top, 11, 11))).max() <= 2
    assert len(detector.second_stage.crops) == 1


def test_cascade_separates_rejected_candidates_from_regions():
    image = np.zeros((512, 512, 3), np.uint8)
    image[100:120, 100:120] = 255, 0, 0
    image[300:320, 400:420] = 255, 255, 0
    record = build_detector().detect(image).to_dict()
    assert [region["box"] for region in record["regions"]] == [pytest.approx([100, 100, 20, 20], abs=1)]
    assert [region["box"] for region in record["rejected"]] == [[400, 300, 20, 20]]


@pytest.mark.parametrize(
    ("left", "top", "is_reported"), [(204, 150, True), (76, 80, True), (230, 150, False), (0, 0, False)]
)
def test_cascade_reports_rejected_flame_only_beside_smoke(left, top, is_reported):
    image = np.zeros((512, 512, 3), np.uint8)
    image[100:200, 100:200, 2] = 255
    image[top : top + 20, left : left + 20] = 255, 255, 0
    detector = build_detector()
    detections = detector.detect(image)
    assert detections.mask("smoke").any()
    assert detections.mask("fire")[top + 10, left + 10] == is_reported
    assert len(detections.rejected) == (not is_reported)

    # Threshold selection decides on cached candidates, and must agree with the cascade.
    example = Example(Path("image.png"), "all", "val", {})
    candidates = collect_candidates(detector, example, image, Masks(), {"fire": [0.5], "smoke": [0.5]})
    assert len(candidates.select_reported("fire", detector.runner.metadata.thresholds)) == is_reported


def test_second_stage_receives_original_resolution_in_large_photo():
    image = np.zeros((3000, 4000, 3), np.uint8)
    image[1000:1032, 2000:2032, 0] = 255
    image[1000:1032, 2000:2032, 2] = 100 * (np.arange(32) // 2 % 2)  # Stripes that a tile's map cannot resolve.
    detector = build_detector()
    assert len(detector.detect(image)) == 1
    (crop,) = detector.second_stage.crops
    assert np.ptp(crop[48, 40:56, 2]) > 70


@pytest.mark.parametrize(
    ("spacing_px", "flame_px", "region_count", "crop_count"),
    [(512, 0, 0, 0), (512, 200, 1, 0), (128, 8, 16, CROPS_PER_PASS)],
)
def test_cascade_bounds_crop_count_and_loses_no_flame(spacing_px, flame_px, region_count, crop_count):
    image = np.zeros((512, 512, 3), np.uint8)
    stripes = np.arange(512) % spacing_px < flame_px
    image[np.outer(stripes, stripes), 0] = 255
    detector = build_detector()
    assert len(detector.detect(image)) == region_count
    assert len(detector.second_stage.crops) == crop_count


def test_cascade_verifies_every_candidate_in_negative_image():
    image = np.zeros((512, 512, 3), np.uint8)
    stripes = np.arange(512) % 200 < 8
    image[np.outer(stripes, stripes), :2] = 255
    detections = build_detector().detect(image)
    assert not detections
    assert len(detections.rejected) == 9


def test_combine_peaks_averages_logits_and_penalizes_tiles():
    thresholds = Thresholds(second_stage_weight=0.5, tile_penalty=0.5)
    assert combine_peaks(thresholds, 0.9, None, 0) == 0.9
    assert combine_peaks(thresholds, 0.9, 0.5, 0) == pytest.approx(0.75)  # Odds of sqrt(9 * 1).
    assert combine_peaks(thresholds, 0.9, None, np.log(9)) == pytest.approx(0.75)  # Odds of 9 / sqrt(9).
