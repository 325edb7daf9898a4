from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments import label
from firenet_tf.data.dataset import Example
from firenet_tf.data.pseudo_labels import hash_image
from tests.helpers.stubs import StubRunner

RED = (255, 0, 0)
BLUE = (0, 0, 255)


def draw_square(color, size_px=128, background=(0, 0, 0)):
    """Return a 512×512 image with a square whose top-left corner is at row 64 and column 128."""
    image = np.full((512, 512, 3), background, np.uint8)
    image[64 : 64 + size_px, 128 : 128 + size_px] = color
    return image


@pytest.mark.parametrize("size_px", [32, 128], ids=["with_quadrants", "flip_only"])
def test_predict_with_tta_keeps_position_of_fire(size_px):
    expected_mask = np.zeros((256, 256), bool)
    expected_mask[32 : 32 + size_px // 2, 64 : 64 + size_px // 2] = True
    probabilities = label.predict_with_tta(StubRunner(), draw_square(RED, size_px))
    assert np.array_equal(probabilities[..., 0] > 0.5, expected_mask)
    assert not probabilities[..., 1].any()


@pytest.mark.parametrize(("teacher_fire", "expected_fire"), [(0.0, 0.54), (0.6, 0.9), (1.0, 0.94)])
def test_ensemble_predictions_lowers_fire_only_if_teacher_detects_none(teacher_fire, expected_fire):
    segmenter = np.full((256, 256, 2), (0.9, 0.0), np.float32)
    teacher = np.full((72, 72, 2), (teacher_fire, 1.0), np.float32)
    assert label.ensemble_predictions(segmenter, teacher)[9, 9] == pytest.approx([expected_fire, 0.55])


def test_mark_uncertain_pixels_ignores_embers_but_not_flame_borders():
    image = np.zeros((256, 256, 3), np.uint8)
    image[10:20, 10:22] = RED
    image[100, 100] = RED
    pseudo_label = np.zeros((256, 256, 3), np.uint8)
    pseudo_label[10:20, 10:20, 0] = 255
    pseudo_label[200, 200, 0] = 30
    label.mark_uncertain_pixels(pseudo_label, image)
    assert pseudo_label[15, 15, 0] == 255
    assert pseudo_label[15, 21, 0] == 0
    assert np.argwhere(pseudo_label == 117).tolist() == [[100, 100, 0], [200, 200, 0]]


@pytest.mark.parametrize(
    ("annotation_types", "peaks", "expected"),
    [
        ({"fire": "yes"}, (0.9, 0), True),
        ({"fire": "yes"}, (0.6, 0.9), False),
        ({"fire": "mask"}, (0, 0), True),
        ({}, (0, 0.9), True),
        ({}, (0.6, 0.6), False),
    ],
)
def test_matches_image_labels_requires_confident_detection(annotation_types, peaks, expected):
    example = Example(Path("image.png"), "group", "train", annotation_types)
    assert label.matches_image_labels(example, np.full((2, 2, 2), peaks)) == expected


def test_is_hard_negative_checks_quadrants():
    # A 3-pixel square covers 9/16 of an output pixel in the full image, and a whole one in a quadrant.
    assert label.is_hard_negative(StubRunner(), draw_square(RED, size_px=3))
    assert not label.is_hard_negative(StubRunner(), draw_square(RED, size_px=1))


def test_main_writes_pseudo_labels_and_hard_examples_for_train_split_only(tmp_path, monkeypatch, capsys):
    annotations = {
        "unlabeled": (draw_square(BLUE), "train,,"),
        "detected": (draw_square(RED), "train,yes,"),
        "missed": (draw_square((0, 90, 0)), "train,yes,"),
        "easy_negative": (draw_square((0, 200, 0)), "train,no,no"),
        "hard_negative": (draw_square(RED, 64), "train,no,no"),
        "val": (draw_square(RED, 96), "val,yes,"),
        "test": (draw_square(RED, 80), "test,yes,"),
    }
    rows = ["image,split,fire,smoke"]
    hashes = {}
    for name, (image, columns) in annotations.items():
        Image.fromarray(image).save(tmp_path / f"{name}.png")
        rows.append(f"{name}.png,{columns}")
        hashes[name] = hash_image(tmp_path / f"{name}.png")
    (tmp_path / "index.csv").write_text("\n".join(rows))
    monkeypatch.setattr(label, "LiteRTRunner", lambda _: StubRunner())
    monkeypatch.setattr(
        label, "train_teacher", lambda *_: lambda example: np.float32(StubRunner()(annotations[example.image.stem][0]))
    )

    output_directory = tmp_path / "labels"
    label.main(str(tmp_path), output_directory)
    assert {path.stem for path in output_directory.glob("*.png")} == {hashes["unlabeled"], hashes["detected"]}
    assert (output_directory / "hard.txt").read_text().split() == [hashes["hard_negative"], hashes["missed"]]
    smoke_label = np.array(Image.open(output_directory / f"{hashes['unlabeled']}.png"))
    assert smoke_label[64, 96] == pytest.approx([0, 255, 0], abs=2)
    assert {path.name for path in (output_directory / "sheets").iterdir()} == {"0.png", "hard.png"}
    assert "ensemble on val" in capsys.readouterr().out
