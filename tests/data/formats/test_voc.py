import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.data.formats.detection import detect_and_read_dataset
from tests.data.helpers import FIRE_MASK, SMOKE_MASK, assert_masks_equal, load_examples, write_png
from tests.helpers.dataset_layouts import CVAT_LABEL_MAP, encode_color_mask, write_file

BOX = "<bndbox><xmin>5</xmin><ymin>4.5</ymin><xmax>15</xmax><ymax>10</ymax></bndbox>"


def format_annotation(*class_names, geometry=BOX):
    objects = "".join(f"<object><name> {name} </name>{geometry}</object>" for name in class_names)
    return f'<annotation verified="yes"><filename>stale.jpg</filename>{objects}</annotation>'


def write_voc(directory, **xml_by_stem):
    for stem, xml in xml_by_stem.items():
        write_png(directory / f"JPEGImages/{stem}.png", FIRE_MASK)
        if xml is not None:
            write_file(directory / f"Annotations/{stem}.xml", xml)


def test_voc_boxes_give_image_level_labels(tmp_path):
    write_voc(tmp_path, a=format_annotation("Fire"), b=format_annotation("smoke"), c=format_annotation(), d=None)
    assert [example.annotation_types for example in load_examples(tmp_path)] == [
        {"fire": "yes", "smoke": "no"},
        {"fire": "no", "smoke": "yes"},
        {"fire": "no", "smoke": "no"},
        {},
    ]


def test_voc_reads_image_sets(tmp_path):
    write_voc(tmp_path, **dict.fromkeys("abc", format_annotation("fire")))
    for name, text in {
        "train": "a",
        "val": "b\r\nmissing",
        "trainval": "a\nb",
        "fire_val": "a -1",
        "test": "c 1",
    }.items():
        write_file(tmp_path / f"ImageSets/Main/{name}.txt", text)
    dataset = detect_and_read_dataset(tmp_path)
    assert [example.split for example in dataset.examples] == ["train", "val", "test"]
    assert "1 of the 2 lines" in dataset.warnings[0]


def test_voc_resolves_image_by_file_name(tmp_path):
    write_png(tmp_path / "images/stale.jpg", FIRE_MASK)
    write_file(tmp_path / "Annotations/17.xml", format_annotation("fire"))
    assert load_examples(tmp_path)[0].annotation_types == {"fire": "yes"}


def test_voc_gives_empty_masks_to_image_with_no_mask_and_no_box(tmp_path):
    write_voc(tmp_path, a=format_annotation(), b=format_annotation())
    write_file(tmp_path / CVAT_LABEL_MAP[0], CVAT_LABEL_MAP[1])
    write_png(tmp_path / "SegmentationClass/a.png", encode_color_mask(FIRE_MASK + 2 * SMOKE_MASK))
    _, negative_example = load_examples(tmp_path)
    assert_masks_equal(negative_example, fire=np.zeros_like(FIRE_MASK), smoke=np.zeros_like(SMOKE_MASK))
    assert "has no mask and no box" in negative_example.warnings[0]


def test_voc_prefers_nonempty_masks_to_boxes(tmp_path):
    write_voc(tmp_path, a=format_annotation("fire"), b=format_annotation("fire"), c=None)
    write_file(tmp_path / CVAT_LABEL_MAP[0], CVAT_LABEL_MAP[1])
    for stem, class_map in {"a": FIRE_MASK + 2 * SMOKE_MASK, "b": 2 * SMOKE_MASK, "c": 1 * FIRE_MASK}.items():
        write_png(tmp_path / f"SegmentationClass/{stem}.png", encode_color_mask(class_map))
        write_png(tmp_path / f"SegmentationObject/{stem}.png", class_map)
    outlined_example, boxed_example, mask_only_example = load_examples(tmp_path)
    assert_masks_equal(outlined_example, fire=FIRE_MASK, smoke=SMOKE_MASK)
    assert boxed_example.annotation_types == {"fire": "yes", "smoke": "mask"}
    assert boxed_example.read_masks().keys() == {"smoke"}
    assert mask_only_example.read_masks()["fire"].sum() == 60


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ("<annotation><object>", "not valid XML"),
        ("", "not valid XML"),
        ("<other/>", "root element is <other>"),
        ('<!DOCTYPE a [<!ENTITY e "fire">]>' + format_annotation("&e;"), "declares XML entities"),
        (format_annotation("fire", geometry="<polygon/>"), "object 1 needs a <bndbox>"),
        (format_annotation(""), "object 1 has no <name>"),
        (format_annotation("smok"), "unknown class 'smok'"),
    ],
)
def test_voc_defers_error_of_invalid_file(tmp_path, xml, message):
    write_voc(tmp_path, a=format_annotation("fire"), b=xml)
    valid_example, invalid_example = load_examples(tmp_path)
    assert valid_example.has_positive_label()
    with pytest.raises(InputError, match=message):
        invalid_example.read()
