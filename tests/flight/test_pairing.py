import numpy as np
import pytest
from PIL import ExifTags, Image

from firenet_tf.flight.pairing import group_captures, order_by_capture
from firenet_tf.flight.sources import find_sources


def list_captures(directory, seconds_by_name):
    """Write a photo for each name, taken at that second or with no time, and return the names in each capture."""
    for name, second in seconds_by_name.items():
        exif = Image.Exif()
        if second is not None:
            exif[ExifTags.Base.DateTime] = f"2026:08:01 12:00:{second:02}"
        (directory / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.zeros((8, 8, 3), np.uint8)).save(directory / name, "JPEG", exif=exif)
    captures = group_captures(order_by_capture(find_sources([directory])))
    return sorted(sorted(source.path.relative_to(directory).as_posix() for source in group) for group in captures)


@pytest.mark.parametrize(
    "captures",
    [
        [{"DJI_0001_T.JPG": 0, "DJI_0001_W.JPG": 0, "DJI_0001_Z.JPG": 1}, {"DJI_0002_T.JPG": 1, "DJI_0002_W.JPG": 1}],
        [{"DJI_20260801120000_0001_V.JPG": 0, "DJI_20260801120001_0001_T.JPG": 1}],
        [{"dji_20260801120000_0001_t_point1.jpg": 0, "dji_20260801120000_0001_v_point1.jpg": 0}],
        [{"DJI_0001_W.JPG": 0, "DJI_0002_T.JPG": 0}, {"DJI_0003_W.JPG": 2, "DJI_0004_T.JPG": 3}],
        [{"DJI_0001_R.JPG": 0, "DJI_0002.JPG": 0}],
        [{"IRX_0001.JPG": 0, "MAX_0001.JPG": 0}, {"IRX_0002.JPG": 2, "MAX_0002.JPG": 2}],
        [{"RGB/1.jpg": None, "Thermal/1.jpg": None}, {"RGB/2.jpg": None, "Thermal/2.jpg": None}],
        [{"6_RGB.JPG": 0, "6_TIFF.TIFF": None, "6_Thermal.JPG": 1}],
        [{"DJI_0001_W.JPG": 0}, {"DJI_0001_Z.JPG": 0}],
        [{"DJI_0001_T.JPG": 0}, {"DJI_0001_W.JPG": 30}],
        [{"DJI_0001_W.JPG": 0}, {"DJI_0002_T.JPG": 2}],
        [{"DJI_0001_W.JPG": None}, {"DJI_0002_T.JPG": None}],
        [{"a/DJI_0001_T.JPG": 0}, {"b/DJI_0001_W.JPG": 0}],
    ],
    ids=lambda captures: " ".join(captures[0]),
)
def test_group_captures_pairs_by_name_and_time(tmp_path, captures):
    seconds_by_name = {name: second for capture in captures for name, second in capture.items()}
    assert list_captures(tmp_path, seconds_by_name) == sorted(sorted(capture) for capture in captures)
