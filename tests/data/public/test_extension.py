import csv

import numpy as np
import pytest

from firenet_tf.data.public.download import SOURCES_FILE, get_source_urls
from firenet_tf.data.public.extension import ExtensionRow, build_examples, download_extension, read_extension_rows
from tests.data.helpers import write_png

VOC_ANNOTATION = """<annotation><size><width>800</width><height>400</height></size><object><name>smoke</name>
<bndbox><xmin>80</xmin><ymin>100</ymin><xmax>400</xmax><ymax>200</ymax></bndbox></object></annotation>"""


@pytest.fixture
def source_directory(mirror_server, mirror_checksums):
    """The mirror's directory for the source `boreal`, with an 800×400 image whose right half is bright."""
    directory = mirror_server.directory / get_source_urls()["boreal"].removeprefix(f"{mirror_server.url}/")
    pixels = np.zeros((400, 800, 3))
    pixels[:, 400:] = 200
    write_png(directory / "a b.png", pixels)
    return directory


def download_example(directory, crop="", fire="", smoke="", labels=""):
    row = ExtensionRow("boreal", "a b.png", crop, "400", "group", "train", fire, smoke, labels)
    download_extension([row], directory / "copy")
    (example,) = build_examples([row], directory / "copy")
    return example


def get_flight_name(row):
    return row.image.rpartition("/")[2].partition("_frame")[0]


@pytest.mark.usefixtures("source_directory")
def test_download_resizes_image_and_mask(tmp_path):
    image, masks = download_example(tmp_path, smoke="mask", labels="a b.png").read()
    assert image.shape == (200, 400, 3)
    assert masks["smoke"].sum() == 200 * 200


@pytest.mark.usefixtures("source_directory")
def test_download_crops_image(tmp_path):
    image, _ = download_example(tmp_path, crop="0.5 0 0.75 0.25").read()
    assert image.shape == (100, 200, 3)
    assert image.min() > 190


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        pytest.param("a.xml", VOC_ANNOTATION, id="voc"),
        pytest.param("a.txt", "1 0.3 0.375 0.4 0.25\r\n\r\n", id="yolo_box"),
        pytest.param("a.txt", "1 0.1 0.25 0.5 0.25 0.3 0.5\n7 0.5 0.5 1 1", id="yolo_polygon_and_unknown_class"),
    ],
)
def test_build_examples_reads_boxes(tmp_path, source_directory, file_name, content):
    (source_directory / file_name).write_text(content)
    example = download_example(tmp_path, fire="boxes", smoke="boxes", labels=file_name)
    assert example.annotation_types == {"smoke": "yes"}
    assert example.read_boxes() == {"fire": (), "smoke": (pytest.approx((0.1, 0.25, 0.5, 0.5)),)}


def test_extension_index_holds_out_complete_flights():
    train, val, test = map(read_extension_rows, ("train", "val", "test"))
    train_flights = {get_flight_name(row) for row in train if row.source == "boreal"}
    assert train_flights.isdisjoint(map(get_flight_name, val + test))
    assert {row.group for row in val}.isdisjoint(row.group for row in train + test)


def test_extension_sources_have_credit_and_license():
    with SOURCES_FILE.open(encoding="utf-8") as file:
        credited_sources = {row["source"] for row in csv.DictReader(file) if row["credit"] and row["licence"]}
    for split in ("train", "val", "test"):
        assert {row.source for row in read_extension_rows(split)} <= credited_sources
