import pytest

from firenet_tf import InputError
from firenet_tf.data.formats.file_index import FileIndex
from firenet_tf.data.formats.image_folder import read_class_directories
from tests.helpers.dataset_layouts import write_file

NON_IMAGE_PATHS = ("fire/.hidden.jpg", "__MACOSX/fire/a.jpg", "fire/notes.txt")


def create_and_read_files(root, *relative_paths):
    for path in relative_paths:
        write_file(root / path, "")
    return read_class_directories(FileIndex(root))


@pytest.mark.parametrize(
    ("path", "is_positive", "split"),
    [
        ("Fire/a.JPG", True, None),
        ("smoke/day 1/a.png", True, None),
        ("non_fire_images/a.jpg", False, None),
        ("Training and Validation/nofire/fire_like.jpg", False, "train"),
        ("No Fire/Testing/1/a.jpg", False, "test"),
        ("forest_fire/valid/no-fire/a.jpg", False, "val"),
        ("Testing/nofire_0012.jpg", False, "test"),
        ("1/a.jpg", True, None),
    ],
)
def test_read_class_directories_infers_class_and_split(tmp_path, path, is_positive, split):
    (example,) = create_and_read_files(tmp_path, path, *NON_IMAGE_PATHS)
    assert example.has_image_level_positive == is_positive
    assert example.is_negative != is_positive
    assert example.split == split


def test_read_class_directories_rejects_unknown_class(tmp_path):
    with pytest.raises(InputError, match="blaze"):
        create_and_read_files(tmp_path, "fire/a.jpg", "blaze/b.jpg")
