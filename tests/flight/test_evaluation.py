from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from firenet_tf import Detector
from firenet_tf.data.dataset import DEFAULT_GROUP, NEGATIVE, Example, Masks
from firenet_tf.errors import InputError
from firenet_tf.flight.evaluation import compute_flight_metrics, evaluate_photo, group_by_directory
from tests.helpers.stubs import StubRunner

PHOTO_SHAPE = (1500, 2000)


class Square(NamedTuple):
    x: int
    y: int
    size_px: int


def draw_mask(squares):
    mask = np.zeros(PHOTO_SHAPE, bool)
    for x, y, size_px in squares:
        mask[y : y + size_px, x : x + size_px] = True
    return mask


def write_example(path, flight, detected=(), annotated=()):
    """Write a photo whose `detected` squares are red. With no `annotated` squares, it is a negative."""
    image = np.zeros((*PHOTO_SHAPE, 3), np.uint8)
    image[..., 1] = np.random.default_rng(0).integers(40, 160, (15, 20)).repeat(100, 0).repeat(100, 1)
    image[draw_mask(detected)] = (255, 0, 0)
    Image.fromarray(image).save(path, compress_level=1)
    if not annotated:
        return Example(path, flight, "val", NEGATIVE)
    return Example(path, flight, "val", {"fire": "mask"}, lambda: Masks(fire=draw_mask(annotated)))


def test_flight_metrics_count_false_events_and_recall_by_size(tmp_path):
    large = Square(200, 200, 80)
    small = Square(900, 900, 10)
    examples = [
        write_example(tmp_path / "a.png", "survey"),
        write_example(tmp_path / "b.png", "survey", detected=[large, Square(1500, 1200, 80)]),
        write_example(tmp_path / "c.png", "survey"),
        write_example(tmp_path / "d.png", "field"),
        write_example(tmp_path / "e.png", "burn", detected=[large], annotated=[large, small]),
        write_example(tmp_path / "f.png", "burn", annotated=[small]),
    ]
    detector = Detector(StubRunner(), check_quality=False)

    metrics = compute_flight_metrics((example, evaluate_photo(detector, example)) for example in examples)

    assert metrics["false_alarms"] == 1 / 4
    assert metrics["false_events_per_100_photos"] == 50
    assert metrics["flights"]["survey"]["false_alarms"] == 1 / 3
    assert metrics["recall"] == 1 / 2
    assert metrics["sizes"] == {
        "fire under 16 px": {"count": 2, "recall": 0},
        "fire from 64 px": {"count": 1, "recall": 1},
    }


def test_evaluate_photo_rejects_black_photo(tmp_path):
    Image.new("RGB", (640, 480)).save(tmp_path / "black.jpg")
    example = Example(tmp_path / "black.jpg", "survey", "val", NEGATIVE)
    with pytest.raises(InputError, match=r"black\.jpg is left out of the flights: .*black"):
        evaluate_photo(Detector(StubRunner(), check_quality=False), example)


@pytest.mark.parametrize(
    "expected",
    [
        {"data/images/ridge/1.jpg": "ridge", "data/images/town/1.jpg": "town"},
        {"data/No_Fire/ridge/1.jpg": "ridge", "data/fire/ridge/2.jpg": "ridge", "data/fire/3.jpg": "all"},
        {"ridge/Val/JPEGImages/1.jpg": "ridge", "town/day2/images/1.jpg": "town/day2"},
        {"data/0/1.jpg": "0", "data/1/1.jpg": "1"},
        {"data/photos/1.jpg": "all", "data/photos/2.jpg": "all"},
    ],
)
def test_group_by_directory_names_flights(expected):
    grouped = group_by_directory([Example(Path(name), DEFAULT_GROUP, None, NEGATIVE) for name in expected])
    assert {example.image.as_posix(): example.group for example in grouped} == expected


def test_group_by_directory_keeps_groups_of_dataset():
    examples = [Example(Path("b/1.jpg"), "ridge", None, NEGATIVE), Example(Path("a/1.jpg"), "ridge", None, NEGATIVE)]
    assert group_by_directory(examples) == examples
