import json

import cv2
import numpy as np
import pytest
from PIL import Image

from firenet_tf import Classifier, UnusableImageError
from firenet_tf.imaging.quality import check_image_quality
from firenet_tf.imaging.resize import resize_image
from tests.helpers.stubs import run_cli

HEIGHT, WIDTH = 540, 960


def create_image(color, noise_sigma=0.0, vignette=0.0):
    rows, columns = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    gain = 1 - vignette * ((rows - 0.2) ** 2 + columns**2) / 2.5
    noise = np.random.default_rng(0).normal(0, noise_sigma, (HEIGHT, WIDTH, 3))
    return (gain[..., None] * color + noise).clip(0, 255).astype(np.uint8)


def add_on_screen_display(image):
    for row in (30, 60, 270, 490, 520):
        for column in (15, 700):
            cv2.putText(image, "ALT 120m 15.2V", (column, row), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)
    cv2.drawMarker(image, (WIDTH // 2, HEIGHT // 2), (0, 255, 0), cv2.MARKER_CROSS, 50, 2)
    return cv2.circle(image, (WIDTH // 2, 30), 10, (255, 0, 0), cv2.FILLED)


def add_texture(image, sigma):
    texture = np.random.default_rng(1).normal(0, sigma, (36, 64))
    return (image + cv2.resize(texture, (WIDTH, HEIGHT))[..., None]).clip(0, 255).astype(np.uint8)


def check_image(image, input_px):
    check_image_quality(image, resize_image(image, input_px, input_px))


@pytest.mark.parametrize("input_px", [250, 512])
@pytest.mark.parametrize("has_display", [False, True])
@pytest.mark.parametrize(
    ("color", "noise_sigma", "vignette", "expected_cause"),
    [
        ((0, 0, 0), 0, 0, "black"),
        ((12, 10, 14), 12, 0, "black"),
        ((28, 24, 22), 4, 0.8, "black"),
        ((190, 35, 25), 4, 0.8, "finger"),
        ((230, 90, 60), 4, 0.6, "finger"),
        ((70, 12, 8), 6, 0.9, "finger"),
        ((255, 255, 255), 3, 0, "saturated"),
        ((128, 128, 128), 5, 0, "blank"),
        ((0, 0, 255), 0, 0, "blank"),
    ],
)
def test_check_image_quality_rejects_image_without_scene(
    color, noise_sigma, vignette, expected_cause, has_display, input_px
):
    image = create_image(color, noise_sigma, vignette)
    with pytest.raises(UnusableImageError, match=expected_cause):
        check_image(add_on_screen_display(image) if has_display else image, input_px)


@pytest.mark.parametrize(
    ("color", "vignette", "texture_sigma"),
    [
        pytest.param((190, 192, 196), 0.08, 0, id="fog"),
        pytest.param((170, 120, 80), 0.2, 1, id="orange smoke"),
        pytest.param((236, 238, 244), 0, 3, id="snow"),
        pytest.param((20, 60, 90), 0, 3, id="water"),
        pytest.param((160, 70, 40), 0, 10, id="red soil"),
        pytest.param((14, 14, 18), 0, 7, id="moonlit terrain"),
    ],
)
def test_check_image_quality_accepts_low_contrast_scene(color, vignette, texture_sigma):
    check_image(add_texture(create_image(color, 2, vignette), texture_sigma), 512)


def test_classify_file_accepts_three_pixel_flame_in_dark_20_megapixel_photo(tmp_path):
    image = np.full((3648, 5472, 3), 4, np.uint8)
    Image.fromarray(image).save(tmp_path / "dark.jpg", quality=90)
    image[101:104, 201:204] = (255, 150, 40)
    Image.fromarray(image).save(tmp_path / "flame.jpg", quality=90)
    classifier = Classifier()
    classifier.classify_file(tmp_path / "flame.jpg")
    with pytest.raises(UnusableImageError):
        classifier.classify_file(tmp_path / "dark.jpg")


def test_classifier_skips_check_when_disabled():
    assert 0 <= Classifier(check_quality=False).classify(create_image((0, 0, 0))).score <= 1


def test_classify_reports_black_photo_as_not_examined(tmp_path):
    path = tmp_path / "black.jpg"
    Image.new("RGB", (320, 240)).save(path)
    result = run_cli("classify", path)
    assert result.exit_code == 1
    assert json.loads(result.stdout)["error"] == f"{path} was not examined: the lens is covered, or the image is black"


def add_bars(image):
    image[:, :120] = 0
    image[:, -120:] = 0
    return image


def add_large_text(image):
    return cv2.putText(image, "NO SIGNAL", (200, 300), cv2.FONT_HERSHEY_SIMPLEX, 3.5, (255, 255, 255), 18, cv2.LINE_AA)


@pytest.mark.parametrize("input_px", [250, 512])
@pytest.mark.parametrize(
    ("image", "expected_cause"),
    [
        (add_bars(create_image((128, 128, 128), 5)), "blank"),
        (add_bars(create_image((255, 255, 255))), "saturated"),
        (add_large_text(create_image((0, 0, 0))), "black"),
        (add_large_text(create_image((0, 0, 255))), "blank"),
        (np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, 2), "noise"),
        (np.random.default_rng(0).integers(0, 256, (2, 2, 3), np.uint8), "too small"),
    ],
)
def test_check_image_quality_rejects_lost_signal(image, expected_cause, input_px):
    with pytest.raises(UnusableImageError, match=expected_cause):
        check_image(image, input_px)


def test_check_image_quality_accepts_scene_between_bars():
    check_image(add_bars(add_texture(create_image((20, 60, 90), 2), 3)), 512)
