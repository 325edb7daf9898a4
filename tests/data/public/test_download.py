import threading
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from experiments.pin_corpus import list_source_files
from firenet_tf import InputError
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.public.checksums import compute_blob_id, get_pinned_blob_id
from firenet_tf.data.public.download import PUBLIC_INDEX, download_public_dataset, download_rows
from tests.helpers.dataset_layouts import write_file

KHAN_COMMIT_PATH = "adriangambito/fire-segmentation/efc5ff4c7ee29680010c600d8b8135c860dc2f45"
INDEX = "source,image,mask,fire,smoke\nkhan,a b/large(1).jpg,masks/large.png,mask,\nkhan,small.jpg,,no,no\n"


@pytest.fixture
def source_directory(mirror_server, mirror_checksums):
    """The mirror's directory for the source `khan`, with the files of `INDEX`."""
    directory = mirror_server.directory / KHAN_COMMIT_PATH
    mask = np.zeros((600, 1024), np.uint8)
    mask[:, :256] = 1
    write_file(directory / "a b/large(1).jpg", Image.new("RGB", (1024, 600), "red"))
    write_file(directory / "masks/large.png", mask)
    write_file(directory / "small.jpg", Image.new("RGB", (40, 30)))
    return directory


@pytest.fixture
def index_path(tmp_path):
    write_file(tmp_path / "index.csv", INDEX)
    return tmp_path / "index.csv"


def test_download_resizes_only_large_images_and_their_masks(tmp_path, source_directory, index_path):
    download_public_dataset(tmp_path / "copy", index_path)
    large_example, small_example = read_csv_index(tmp_path / "copy", index_path)
    image, masks = large_example.read()
    assert image.shape == (300, 512, 3)
    assert masks["fire"].sum() == 300 * 128
    assert small_example.image.read_bytes() == (source_directory / "small.jpg").read_bytes()


def test_download_resumes_after_failure(tmp_path, mirror_server, source_directory, index_path):
    mask_path = source_directory / "masks/large.png"
    moved_path = mask_path.rename(source_directory / "moved.png")
    with pytest.raises(InputError, match=r"large\.png.*404"):
        download_public_dataset(tmp_path / "copy", index_path)
    assert [path.name for path in (tmp_path / "copy").rglob("*.*")] == ["small.jpg"]

    moved_path.rename(mask_path)
    download_public_dataset(tmp_path / "copy", index_path)
    assert mirror_server.requested_names.count("small.jpg") == 1
    assert (tmp_path / "copy/khan/masks/large.png").exists()


def test_public_index_has_published_split_sizes(tmp_path):
    examples = read_csv_index(tmp_path, PUBLIC_INDEX)
    assert Counter(example.split for example in examples) == {"train": 5406, "val": 623, "test": 966}


def test_download_rejects_changed_file(tmp_path, mirror_server, index_path):
    source_path = "fire_segmentation/Fire Dataset/images_prepped_test/img(1).jpg"
    write_file(mirror_server.directory / KHAN_COMMIT_PATH / source_path, Image.new("RGB", (40, 30)))
    write_file(index_path, f"source,image,mask,fire\nkhan,{source_path},,no\n")
    with pytest.raises(InputError, match=r"has the checksum \w+, but the pinned file has"):
        download_public_dataset(tmp_path / "copy", index_path)
    assert not list((tmp_path / "copy").rglob("*.*"))


def test_download_rows_cancels_pause_on_interrupt(tmp_path, mirror_server):
    mirror_server.faults.append((429, {"Retry-After": "3600"}))
    started_event = threading.Event()

    def download_row(downloader, directory, row):
        if row == "interrupt":
            started_event.wait()
            raise KeyboardInterrupt
        started_event.set()
        downloader.download_file("khan", row, directory / row)

    with pytest.raises(KeyboardInterrupt):
        download_rows(download_row, ["interrupt", "a.jpg"], tmp_path)
    assert mirror_server.requested_names == ["a.jpg"]


def test_compute_blob_id_matches_git():
    assert compute_blob_id(b"test content\n") == "d670460b4b4aece5915c"  # The example in Pro Git, section 10.2.


def test_checksums_cover_every_source_file():
    assert all(get_pinned_blob_id(source, path) for source, path in list_source_files())
