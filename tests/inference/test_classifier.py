import cv2
import numpy as np
import pytest
from PIL import Image

from firenet_tf import Classifier, InputError, read_picture
from firenet_tf.data.synthetic import generate_scene
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import resolve_model_path


def test_classify_file_matches_classify_on_large_jpeg(fire_image, tmp_path):
    path = tmp_path / "large.jpg"
    Image.fromarray(cv2.resize(fire_image, (4000, 3000))).save(path)
    classifier = Classifier(tiles=False)
    expected = classifier.classify(rgb=read_picture(path))
    assert classifier.classify_file(path).score == pytest.approx(expected.score, abs=0.05)


def test_classify_file_finds_small_flame_in_large_photo(fire_image, tmp_path):
    image = cv2.resize(generate_scene(np.random.default_rng(0), False)[0], (4000, 400))
    classifier = Classifier()
    assert not classifier.classify(image)
    image[150:300, 1700:1900] = cv2.resize(fire_image, (200, 150), interpolation=cv2.INTER_AREA)
    Image.fromarray(image).save(tmp_path / "large.jpg", quality=95)
    assert not Classifier(tiles=False).classify_file(tmp_path / "large.jpg")
    assert classifier.classify_file(tmp_path / "large.jpg")


class RedTileRunner:
    """A classifier whose probability of fire is the image's mean red value."""

    metadata = ModelMetadata(name="stub", kind="classifier", input_px=250, threshold=0.5)

    def __call__(self, image):
        probability = image[..., 0].mean() / 255
        return np.array([1 - probability, probability])


@pytest.mark.parametrize(("red", "expected"), [(230, True), (180, False)])
def test_own_classifier_needs_higher_odds_in_a_tile(red, expected):
    image = np.zeros((500, 4000, 3), np.uint8)
    image[:, :1000, 0] = red
    assert Classifier(RedTileRunner(), check_quality=False).classify(image).fire == expected


@pytest.mark.parametrize("is_copy", [False, True])
def test_preset_classifier_leaves_tiles_to_the_detector(is_copy, tmp_path):
    path = resolve_model_path("cls_250")
    classifier = Classifier(path.copy(tmp_path / "copy.tflite") if is_copy else path, check_quality=False)
    runner = RedTileRunner()
    runner.metadata = classifier.runner.metadata
    classifier.runner = runner
    image = np.full((500, 4000, 3), (0, 90, 0), np.uint8)
    image[:, :1000] = 230, 0, 230  # A tile that the stub calls fire, in a color that neither flame nor smoke has.
    assert not classifier.classify(image)


def test_classifier_rejects_segmenter_model():
    with pytest.raises(InputError, match="not a classifier"):
        Classifier("seg_512")


def test_classify_rejects_float_image(fire_image):
    with pytest.raises(InputError, match="uint8"):
        Classifier().classify(fire_image / 255)
