import base64
import io

import numpy as np
import pytest
from PIL import Image

from firenet_tf import InputError
from tests.data.helpers import FIRE_MASK, SMOKE_MASK, load_examples, write_png
from tests.helpers.dataset_layouts import write_file

FIRE_SHAPE = {"label": "fire", "points": [[5, 4], [15, 4], [15, 10], [5, 10]]}


def encode_base64_png(mask):
    buffer = io.BytesIO()
    Image.fromarray(mask).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


@pytest.fixture
def dataset_directory(tmp_path):
    """The images a.png and b.png. Only the first has a label file, whose `imagePath` is stale."""
    smoke_png = encode_base64_png(SMOKE_MASK[12:, 20:])
    shapes = [
        {"label": "fire", "shape_type": "circle", "points": [[10, 8], [10, 13]]},
        {"label": "Smoke", "shape_type": "mask", "points": [[20, 12], [29, 19]], "mask": smoke_png},
        {"label": "tree", "shape_type": "rectangle", "points": [[0, 0], [3, 3]]},
    ]
    write_png(tmp_path / "a.png", FIRE_MASK)
    write_png(tmp_path / "b.png", FIRE_MASK)
    write_file(tmp_path / "a.json", {"shapes": shapes, "imagePath": "C:\\old name.png"})
    return tmp_path


def test_labelme_rasterizes_circle_and_mask(dataset_directory):
    _, masks = load_examples(dataset_directory)[0].read()
    assert np.array_equal(masks["smoke"], SMOKE_MASK)
    assert masks["fire"].sum() == pytest.approx(np.pi * 5**2, rel=0.1)


def test_labelme_warns_of_unknown_class(dataset_directory):
    (warning,) = load_examples(dataset_directory)[0].warnings
    assert "unknown class 'tree'" in warning


def test_labelme_leaves_image_without_file_unlabeled(dataset_directory):
    assert load_examples(dataset_directory)[1].annotation_types == {}


def test_labelme_defers_error_of_truncated_file(dataset_directory):
    write_file(dataset_directory / "b.json", '{"shapes": [')
    valid_example, invalid_example = load_examples(dataset_directory)
    assert valid_example.has_positive_label()
    with pytest.raises(InputError, match=r"b\.json is not a LabelMe file"):
        invalid_example.read()


def create_labelme_example(directory, shapes, flags=None):
    write_png(directory / "a.png", FIRE_MASK)
    write_file(directory / "a.json", {"shapes": shapes, "flags": flags})
    return load_examples(directory)[0]


@pytest.mark.parametrize(("is_drawn_last", "expected_px"), [(True, 60 - 8), (False, 60)])
@pytest.mark.parametrize(
    ("shape_type", "points"), [("polygon", [[6, 5], [10, 5], [10, 7], [6, 7]]), ("rectangle", [[10, 7], [6, 5]])]
)
def test_labelme_subtracts_background_from_earlier_shapes(tmp_path, shape_type, points, is_drawn_last, expected_px):
    background = {"label": "_background_", "shape_type": shape_type, "points": points}
    example = create_labelme_example(tmp_path, [FIRE_SHAPE, background] if is_drawn_last else [background, FIRE_SHAPE])
    assert example.read_masks()["fire"].sum() == expected_px
    assert np.count_nonzero(example.read_instances()["fire"]) == expected_px


@pytest.mark.parametrize(
    ("shapes", "flags", "expected"),
    [
        ([], {"fire": True}, {"fire": "yes"}),
        ([], {"Wildfire": True, "smoke": False}, {"fire": "yes"}),
        ([FIRE_SHAPE], {"fire": True, "smoke": True}, {"fire": "mask", "smoke": "yes"}),
        ([FIRE_SHAPE], {"__ignore__": True}, {}),
    ],
)
def test_labelme_reads_image_flags(tmp_path, shapes, flags, expected):
    assert create_labelme_example(tmp_path, shapes, flags).annotation_types == expected
