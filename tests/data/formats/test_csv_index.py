import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firenet_tf import InputError
from firenet_tf.data.formats.csv_index import read_csv_index
from tests.data.helpers import write_png

VALID_INDEX = "image,mask,group,split,fire,smoke\nsub/é.png,m.png,g,val,mask,\nb.png,,g,test,no,no\n"
FILE_NAMES = st.text(" ,;\"'é火a.", min_size=1).filter(lambda name: name == name.strip())


def write_and_read_index(directory, content):
    (directory / "index.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_csv_index(directory)


def write_and_read_mask(directory, values, smoke=""):
    """Return, as lists, the masks of a one-row image whose mask file has `values`. `smoke` is that column's value."""
    write_png(directory / "a.png", np.zeros((1, len(values), 3)))
    write_png(directory / "m.png", np.array([values]))
    (example,) = write_and_read_index(directory, f"image,mask,fire,smoke\na.png,m.png,mask,{smoke}")
    _, masks = example.read()
    return {label: mask[0].tolist() for label, mask in masks.items()}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(VALID_INDEX, id="plain"),
        pytest.param("\ufeff" + VALID_INDEX.replace("\n", "\r\n"), id="bom_and_crlf"),
        pytest.param("My labels\n\n" + VALID_INDEX.replace(",", ";") + ";;;;;\n", id="title_and_semicolons"),
        pytest.param(VALID_INDEX.replace(",", "\t").replace("/", "\\"), id="tabs_and_backslashes"),
        pytest.param(
            VALID_INDEX.replace("fire", "Flame").replace("no", "NO").replace("val", "Validation").replace(",", ", "),
            id="synonyms_case_and_spaces",
        ),
    ],
)
def test_csv_index_accepts_dialects(tmp_path, content):
    examples = write_and_read_index(tmp_path, content)
    assert [(example.image, example.group, example.split, example.annotation_types) for example in examples] == [
        (tmp_path / "sub/é.png", "g", "val", {"fire": "mask"}),
        (tmp_path / "b.png", "g", "test", {"fire": "no", "smoke": "no"}),
    ]


@given(file_name=FILE_NAMES, delimiter=st.sampled_from(",;\t"))
def test_csv_index_preserves_file_names(tmp_path_factory, file_name, delimiter):
    directory = tmp_path_factory.mktemp("index")
    with (directory / "index.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("image", "fire"), (file_name, "yes")])
    assert [example.image for example in read_csv_index(directory)] == [directory / file_name]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_INDEX.replace("no,no", "maybe,no"), "line 3: fire is 'maybe'"),
        (VALID_INDEX.replace("m.png", ""), "line 2: the mask column is empty"),
        (VALID_INDEX.replace("test", "later"), "line 3: the split is 'later'"),
        (VALID_INDEX.encode("utf-16"), "not UTF-8"),
        ("photo,label\n", "no header"),
    ],
)
def test_csv_index_reports_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        write_and_read_index(tmp_path, content)


@pytest.mark.parametrize("values", [[0, 1, 0], [0, 255, 0], [0, 76, 0], [9, 250, 40]])
def test_binary_mask_leaves_other_class_unknown(tmp_path, values):
    assert write_and_read_mask(tmp_path, values) == {"fire": [False, True, False]}


@pytest.mark.parametrize("values", [[0, 1, 2], [0, 127, 254]])
def test_two_class_mask_maps_values_to_classes(tmp_path, values):
    masks = write_and_read_mask(tmp_path, values, smoke="mask")
    assert masks == {"fire": [False, True, False], "smoke": [False, False, True]}


@pytest.mark.parametrize(("values", "smoke"), [([0, 1, 2], ""), ([0, 2, 255], ""), ([0, 1, 9], "mask")])
def test_mask_rejects_ambiguous_values(tmp_path, values, smoke):
    with pytest.raises(InputError, match=r"m\.png.*value"):
        write_and_read_mask(tmp_path, values, smoke=smoke)


def test_mask_rejects_size_mismatch(tmp_path):
    write_png(tmp_path / "a.png", np.zeros((2, 6, 3)))
    write_png(tmp_path / "m.png", np.array([[0, 1, 0]]))
    (example,) = write_and_read_index(tmp_path, "image,mask,fire\na.png,m.png,mask")
    with pytest.raises(InputError, match="is 6×2 but its mask is 3×1"):
        example.read()
