from itertools import groupby

import pytest

from firenet_tf import InputError
from tests.data.helpers import FIRE_MASK, assert_masks_equal, load_examples, load_single_example, write_png
from tests.helpers.dataset_layouts import encode_rle, generate_scenes, write_coco, write_file

CATEGORIES = ({"id": 0, "name": "tree"}, {"id": 42, "name": "Flame"})
TRIANGLE = [[5, 4, 15, 4, 15, 10]]
FIRE_OUTLINE = [5, 4, 10, 4, 15, 4, 15, 10, 5, 10]


def create_coco_example(
    directory, *segmentations, categories=CATEGORIES, bbox=(5, 4, 10, 6), image_name="a.png", **image_fields
):
    """Write a dataset of one 30×20 image with instances of category 42, and return its example."""
    write_png(directory / "images" / image_name, FIRE_MASK)
    content = {
        "images": [{"id": 7, "file_name": "images\\a.png", "width": 30, "height": 20, **image_fields}],
        "categories": categories,
        "annotations": [
            {"image_id": 7, "category_id": 42, "segmentation": segmentation, "bbox": bbox}
            for segmentation in segmentations
        ],
    }
    write_file(directory / "annotations.json", content)
    return load_single_example(directory)


@pytest.mark.parametrize(
    "segmentation",
    [
        pytest.param([FIRE_OUTLINE, [1, 1, 9, 9]], id="polygon_and_degenerate_polygon"),
        pytest.param(FIRE_OUTLINE, id="flat_polygon"),
        pytest.param({"size": [20, 30], "counts": [len(list(run)) for _, run in groupby(FIRE_MASK.T.flat)]}, id="rle"),
        pytest.param(encode_rle(FIRE_MASK), id="compressed_rle"),
    ],
)
def test_coco_decodes_each_segmentation_type(tmp_path, segmentation):
    assert_masks_equal(create_coco_example(tmp_path, segmentation), fire=FIRE_MASK)


def test_coco_box_gives_image_level_label(tmp_path):
    assert create_coco_example(tmp_path, TRIANGLE, []).annotation_types == {"fire": "yes"}


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([[1, 2, 3]], "odd number"),
        ([[0, 0, 1e9, 0, 5, 5]], "far outside"),
        ({"size": [20, 30], "counts": [9999]}, "do not cover 30×20"),
        ({"size": [9, 9], "counts": "0"}, "do not cover 30×20"),
        ({"size": [20, 30], "counts": "0"}, "do not cover 30×20"),
        ([[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]], "must be pixels"),
        ("text", "is not COCO"),
    ],
)
def test_coco_rejects_invalid_segmentation(tmp_path, segmentation, message):
    with pytest.raises(InputError, match=rf"annotations\.json.*{message}"):
        create_coco_example(tmp_path, segmentation).read()


def test_coco_ignores_roboflow_project_category(tmp_path):
    categories = [
        {"id": 0, "name": "smoke", "supercategory": "none"},
        {"id": 42, "name": "fire", "supercategory": "smoke"},
    ]
    assert create_coco_example(tmp_path, TRIANGLE, categories=categories).annotation_types == {"fire": "mask"}


def test_coco_resolves_same_file_name_by_split(tmp_path):
    for split, scene in zip(("train", "val"), generate_scenes(2), strict=True):
        write_coco(tmp_path, [scene._replace(name="same")], f"annotations/instances_{split}2017.json", f"{split}2017")
    examples = load_examples(tmp_path)
    assert [(example.split, example.image.parent.name, example.has_positive_label()) for example in examples] == [
        ("train", "train2017", False),
        ("val", "val2017", True),
    ]


@pytest.mark.parametrize("segmentation", [[], [[]], {}, "", None])
@pytest.mark.parametrize("bbox", [[], [3, 3, 0, 0], None])
def test_coco_ignores_empty_annotation(tmp_path, segmentation, bbox):
    example = create_coco_example(tmp_path, segmentation, bbox=bbox)
    assert not example.has_positive_label()
    assert "annotations.0 has neither a segmentation nor a box" in example.warnings[0]


@pytest.mark.parametrize("size", [None, 0])
def test_coco_takes_missing_size_from_image(tmp_path, size):
    assert_masks_equal(create_coco_example(tmp_path, [FIRE_OUTLINE], width=size, height=size), fire=FIRE_MASK)


@pytest.mark.parametrize(
    ("reference", "image_name"),
    [
        ("images/fire%201.png", "fire 1.png"),
        ("images/100%20.png", "100%20.png"),
        ("https://example.com/a.png?signature=x/y", "a.png"),
        ("/data/local-files/?d=day%201%5Ca.png", "a.png"),
        ("/data/upload/3/0a1b2c3d-a.png", "a.png"),
        ("fore\u0302t.png", "for\u00eat.png"),
    ],
)
def test_coco_resolves_encoded_file_name(tmp_path, reference, image_name):
    example = create_coco_example(tmp_path, TRIANGLE, image_name=image_name, file_name=reference)
    assert example.image == tmp_path / "images" / image_name


@pytest.mark.parametrize(
    ("segmentations", "expected"),
    [
        pytest.param([[[5, 4, 15, 4, 15, 10, 5, 10]]], "yes", id="rectangle"),
        pytest.param([[[5, 4, 15, 4, 15, 10, 5, 10, 5, 4]]], "yes", id="closed_rectangle"),
        pytest.param([[[5, 5, 9, 2, 15, 10, 11, 13]]], "yes", id="rotated_rectangle"),
        pytest.param([TRIANGLE, [[2, 2, 22, 2, 22, 18, 2, 18]]], "yes", id="rectangle_among_outlines"),
        pytest.param([TRIANGLE, [[2, 2, 5, 2, 5, 5, 2, 5]]], "mask", id="tiny_outline"),
        pytest.param([[[2, 2, 22, 2, 15, 18, 8, 18]]], "mask", id="trapezoid"),
    ],
)
def test_coco_reads_rectangular_polygons_as_boxes(tmp_path, segmentations, expected):
    example = create_coco_example(tmp_path, *segmentations)
    assert example.annotation_types == {"fire": expected}
    assert bool(example.warnings) == (expected == "yes")


def test_coco_rejects_duplicate_category_id(tmp_path):
    with pytest.raises(InputError, match="one id to several categories"):
        create_coco_example(tmp_path, TRIANGLE, categories=[{"id": 42, "name": "fire"}, {"id": 42, "name": "smoke"}])


def test_coco_reads_file_without_geometry_as_tags(tmp_path):
    write_png(tmp_path / "a.png", FIRE_MASK)
    images = [{"id": 1, "file_name": "a.png"}]
    annotations = [{"image_id": 1, "category_id": 42}]
    write_file(tmp_path / "labels.json", {"images": images, "categories": CATEGORIES, "annotations": annotations})
    assert load_single_example(tmp_path).annotation_types == {"fire": "yes"}
