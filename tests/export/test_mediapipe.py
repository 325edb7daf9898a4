"""Runs the bundled models in MediaPipe Tasks, which scripts/test-tools installs."""

from ctypes.util import find_library

import numpy as np
import pytest

from firenet_tf import Classifier
from firenet_tf.export.tflite_metadata import write_litert
from firenet_tf.imaging.resize import resize_image
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import resolve_model_path

mp = pytest.importorskip("mediapipe")
pytestmark = pytest.mark.skipif(not find_library("GLESv2"), reason="MediaPipe needs libGLESv2")
vision = mp.tasks.vision


@pytest.fixture(params=["bundled", "rewritten"])
def get_base_options(request, tmp_path):
    """Return a function from a preset name to its file: as bundled, or with its metadata written by this version."""

    def get_options(preset):
        path = resolve_model_path(preset)
        if request.param == "rewritten":
            path = write_litert(tmp_path / "model.tflite", path.read_bytes(), ModelMetadata.read_from(path))
        return mp.tasks.BaseOptions(model_asset_path=str(path))

    return get_options


def test_mediapipe_segmenter_matches_detector(get_base_options, fire_image, detector):
    thresholds = ModelMetadata.read_from(resolve_model_path("seg_512")).thresholds
    detections = detector.detect(fire_image)
    options = vision.ImageSegmenterOptions(get_base_options("seg_512"))
    with vision.ImageSegmenter.create_from_options(options) as segmenter:
        confidence_masks = segmenter.segment(mp.Image(mp.ImageFormat.SRGB, fire_image)).confidence_masks
        assert segmenter.labels == ["fire", "smoke"]
        for label, confidence_mask in zip(segmenter.labels, confidence_masks, strict=True):
            actual = confidence_mask.numpy_view().squeeze() > thresholds[label].outline
            expected = detections.mask(label)
            assert (actual & expected).sum() > 0.85 * (actual | expected).sum()


def test_mediapipe_classifier_matches_classifier(get_base_options, fire_image):
    image = resize_image(fire_image, 250, 250)
    channel_swapped_image = np.ascontiguousarray(image[..., ::-1])
    reference = Classifier()
    options = vision.ImageClassifierOptions(get_base_options("cls_250"))
    with vision.ImageClassifier.create_from_options(options) as classifier:
        for pixels in image, channel_swapped_image:
            categories = classifier.classify(mp.Image(mp.ImageFormat.SRGB, pixels)).classifications[0].categories
            scores = {category.category_name: category.score for category in categories}
            assert set(scores) == {"no_fire", "fire"}
            assert scores["fire"] == pytest.approx(reference.classify(pixels).score, abs=0.03)
