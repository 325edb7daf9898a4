import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firenet_tf import Detector, InputError
from firenet_tf.presets import resolve_model_path
from tests.helpers.stubs import StubRunner, generate_flame_image

BACKGROUND_INTENSITY = 20
"""Not 0, which would hide a uint8 underflow when the tiles' maps are merged."""


class DilatingRunner(StubRunner):
    """Predicts masks that are one map pixel too large on every side."""

    def __call__(self, image):
        return cv2.dilate(super().__call__(image), np.ones((3, 3)))


def create_large_image():
    return np.full((3000, 4000, 3), BACKGROUND_INTENSITY, np.uint8)


def test_detect_segments_generated_flame(detector):
    image, class_map = generate_flame_image()
    predicted = detector.detect(image).mask("fire")
    expected = class_map == 1
    dice = 2 * (predicted & expected).sum() / (predicted.sum() + expected.sum())
    assert dice > 0.7


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (512, 512), (1500, 2000)])
@pytest.mark.parametrize("color", [(0, 0, 0), (60, 90, 40)])
def test_detect_accepts_any_shape(shape, color):
    detections = Detector(check_quality=False).detect(np.full((*shape, 3), color, np.uint8))
    assert (detections.height, detections.width) == shape
    assert len(detections) == 0


def test_detect_accepts_noncontiguous_array(detector, fire_image):
    view = fire_image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1]
    assert detector.detect(view).to_dict() == detector.detect(rgb=fire_image).to_dict()


def test_detect_is_thread_safe(detector, fire_image):
    images = [fire_image, fire_image[:, ::-1].copy(), fire_image // 8]
    expected = [detector.detect(image).to_dict() for image in images]
    with ThreadPoolExecutor(4) as executor:
        actual = [detections.to_dict() for detections in executor.map(detector.detect, images * 4)]
    assert actual == expected * 4


@pytest.mark.parametrize(
    "invalid_image",
    [np.zeros((8, 8, 3)), np.zeros((8, 8), "u1"), np.zeros((8, 8, 4), "u1"), np.zeros((0, 8, 3), "u1"), "a.jpg"],
)
def test_detect_rejects_anything_but_uint8_rgb(detector, invalid_image):
    with pytest.raises(InputError, match="uint8 H×W×3"):
        detector.detect(invalid_image)


@settings(max_examples=15)
@given(st.integers(0, 2976), st.integers(0, 3976))
def test_tiles_detect_small_flame_once_at_any_position(top, left):
    image = create_large_image()
    image[top : top + 24, left : left + 24, 0] = 255
    (region,) = Detector(StubRunner(), check_quality=False).detect(image)
    assert region.box == pytest.approx((left, top, 24, 24), abs=5)
    assert not Detector(StubRunner(), check_quality=False, tiles=False).detect(image)


def test_tiles_merge_large_plume_into_one_region():
    image = create_large_image()
    image[500:2500, 300:3700, 2] = 255
    (region,) = Detector(StubRunner(), check_quality=False).detect(image)
    assert region.label == "smoke"
    assert region.area_px == pytest.approx(2000 * 3400, rel=0.02)


def test_tiles_keep_background_between_flames_with_overlapping_boxes():
    image = create_large_image()
    flame_mask = np.zeros(image.shape[:2], np.uint8)
    cv2.line(flame_mask, (1000, 1000), (1500, 1500), 1, 70)
    cv2.line(flame_mask, (1300, 1000), (1800, 1500), 1, 70)
    image[flame_mask > 0, 0] = 255
    detections = Detector(StubRunner(), check_quality=False).detect(image)
    assert len(detections) == 2
    assert detections.mask("fire").sum() == pytest.approx(flame_mask.sum(), rel=0.1)


def test_tiles_replace_global_mask_of_small_flame():
    image = create_large_image()
    image[1200:1300, 1200:1300, 0] = 255
    (tiled_region,) = Detector(DilatingRunner(), check_quality=False).detect(image)
    (global_region,) = Detector(DilatingRunner(), check_quality=False, tiles=False).detect(image)
    assert 100 <= tiled_region.box[2] < 125
    assert global_region.box[2] > 125


def test_detector_resolves_preset_directory_and_file(tmp_path, detector, fire_image):
    shutil.copy(resolve_model_path(None), tmp_path)
    expected = detector.detect(fire_image).to_dict()
    for model in "seg_512", tmp_path, tmp_path / "model_int8.tflite":
        assert Detector(model).detect(fire_image).to_dict() == expected


def test_fast_preset_segments_the_same_flame_as_default(detector, fire_image):
    fast_detector = Detector("seg_512_fast")
    expected = detector.detect(fire_image).mask("fire")
    actual = fast_detector.detect(fire_image).mask("fire")
    assert fast_detector.second_stage
    assert (actual & expected).sum() > 0.7 * (actual | expected).sum()


@pytest.mark.parametrize(
    ("file_name", "message"),
    [("missing", "no model at"), ("truncated.tflite", "is truncated"), ("newer.tflite", "newer FireNet")],
)
def test_detector_rejects_invalid_model_file(tmp_path, file_name, message):
    (tmp_path / "truncated.tflite").write_bytes(resolve_model_path(None).read_bytes()[:100_000])
    with zipfile.ZipFile(tmp_path / "newer.tflite", "w") as archive:
        archive.writestr("firenet.json", '{"format_version": 99, "name": "x", "input_px": 512}')
    with pytest.raises(InputError, match=message):
        Detector(tmp_path / file_name)


def test_detector_rejects_classifier_model():
    with pytest.raises(InputError, match="is a classifier"):
        Detector("cls_250")


def test_detector_loads_without_tensorflow_or_native_logs():
    code = "import os, sys, firenet_tf.cli.main; firenet_tf.Detector(); os.write(2, b'restored'); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    module_names = set(process.stdout.split())
    assert "firenet_tf.inference.runtime" in module_names
    assert not module_names & {"tensorflow", "keras"}
    assert process.stderr == "restored"
