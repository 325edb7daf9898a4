"""Every format with boxes gives the same objects."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from firenet_tf.data.formats.detection import detect_and_read_dataset
from firenet_tf.errors import InputError
from firenet_tf.evaluation.objects import convert_box_to_region, find_objects

WIDTH, HEIGHT = 200, 100


def write_yolo(directory, x, y, width, height):
    (directory / "classes.txt").write_text("fire\n")
    values = (x + width / 2) / WIDTH, (y + height / 2) / HEIGHT, width / WIDTH, height / HEIGHT
    (directory / "a.txt").write_text("0 {} {} {} {}".format(*values))


def write_coco_annotations(directory, *annotations):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "fire"}],
        "annotations": [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations],
    }
    (directory / "annotations.json").write_text(json.dumps(content))


def write_coco(directory, *box):
    write_coco_annotations(directory, {"bbox": box})


def write_coco_rectangle(directory, x, y, width, height):
    write_coco_annotations(directory, {"segmentation": [[x, y, x + width, y, x + width, y + height, x, y + height]]})


def write_labelme(directory, x, y, width, height):
    shape = {"label": "fire", "shape_type": "rectangle", "points": [[x + width, y], [x, y + height]]}
    (directory / "a.json").write_text(json.dumps({"shapes": [shape]}))


def write_voc(directory, x, y, width, height, size=(WIDTH, HEIGHT)):
    (directory / "a.xml").write_text(
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size><object><name>fire</name>"
        f"<bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox>"
        "</object></annotation>"
    )


@pytest.fixture
def directory(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "a.jpg")
    return tmp_path


def read_object_boxes(directory):
    [example] = detect_and_read_dataset(directory).examples
    return [target.box for target in find_objects(example, example.read_masks(), WIDTH, HEIGHT)]


@pytest.mark.parametrize("write_labels", [write_yolo, write_coco, write_coco_rectangle, write_labelme, write_voc])
@pytest.mark.parametrize(("box", "expected"), [((30, 10, 50, 20),) * 2, ((180, -5, 30, 25), (180, 0, 20, 20))])
def test_box_becomes_object_clipped_to_image(directory, write_labels, box, expected):
    write_labels(directory, *box)
    assert read_object_boxes(directory) == [expected]


def test_polygon_beside_box_of_its_class_is_object(directory):
    write_coco_annotations(
        directory, {"bbox": [30, 10, 50, 20]}, {"segmentation": [[100, 40, 140, 40, 140, 70, 120, 80, 100, 70]]}
    )
    box, polygon_box = read_object_boxes(directory)
    assert box == (30, 10, 50, 20)
    assert polygon_box == pytest.approx((100, 40, 40, 40), abs=1)


def test_image_tag_is_no_object(directory):
    write_coco_annotations(directory, {})
    assert read_object_boxes(directory) == []


@pytest.mark.parametrize("box", [(300, 10, 20, 20), (0.2, 0.1, 0.3, 0.3), (None, 10, 20, 20)])
def test_invalid_box_is_error(directory, box):
    write_coco(directory, *box)
    with pytest.raises(InputError, match=r"has a box outside a\.jpg"):
        read_object_boxes(directory)


def test_voc_size_of_another_image_fails_only_its_boxes(directory):
    write_voc(directory, 30, 10, 50, 20, size=(400, 200))
    [example] = detect_and_read_dataset(directory).examples
    assert example.read()[1] == {}
    with pytest.raises(InputError, match="400×200"):
        example.read_boxes()


@given(st.tuples(*[st.floats(0, 1)] * 4))
def test_box_region_is_nonempty_and_inside_image(values):
    (x0, x1), (y0, y1) = sorted(values[:2]), sorted(values[2:])
    region = convert_box_to_region("fire", (x0, y0, x1, y1), WIDTH, HEIGHT)
    x, y, width, height = region.box
    assert region.pixels.shape == (height, width)
    assert 0 <= x < x + width <= WIDTH
    assert 0 <= y < y + height <= HEIGHT
