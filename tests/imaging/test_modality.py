import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from firenet_tf import UnusableImageError, read_picture
from firenet_tf.imaging.io import read_image
from tests.helpers.stubs import run_cli


def write_photo(path, size=(640, 512), tags=None, **options):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in (tags or {}).items()})
    Image.new("RGB", size, (60, 90, 50)).save(path, exif=exif, **options)
    return path


def encode_segment(marker, payload):
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload


@pytest.mark.parametrize(
    "options",
    [
        {"xmp": b'<rdf:Description drone-dji:ImageSource="InfraredCamera"/>'},
        {"xmp": b"<Camera:BandName>\n <rdf:Seq>\n <rdf:li>LWIR</rdf:li></rdf:Seq></Camera:BandName>"},
        {"extra": encode_segment(0xE1, b"FLIR\0\1\0\0")},
        {"extra": encode_segment(0xE3, bytes(40960)) * 16, "size": (1280, 1024)},
        {"extra": encode_segment(0xE3, bytes(40960)) * 9},
        {"tags": {"Model": "M30T", "ImageDescription": "IronRed"}},
        {"tags": {"Make": "Autel Robotics", "Model": "XT709"}},
        {"tags": {"Make": "FLIR", "Model": "Vue Pro 640"}, "size": (320, 240)},
    ],
)
def test_read_picture_rejects_thermal_tags(tmp_path, options):
    with pytest.raises(UnusableImageError, match=r"^thermal"):
        read_picture(write_photo(tmp_path / "photo.jpg", **options))


@pytest.mark.parametrize(
    "options",
    [
        {"xmp": b'<rdf:Description drone-dji:ImageSource="WideCamera"/>'},
        {"tags": {"Model": "M30T", "ImageDescription": "default"}},
        {"tags": {"Make": "Autel Robotics", "Model": "XT709"}, "size": (800, 600)},
    ],
)
def test_read_picture_accepts_visible_sensor_of_dual_camera(tmp_path, options):
    assert read_picture(write_photo(tmp_path / "photo.jpg", **options)).size


@pytest.mark.parametrize("name", ["DJI_0001_T.JPG", "dji_0001_r.jpg", "IRX_0004.JPG", "6_Thermal.png"])
def test_read_picture_rejects_thermal_name(tmp_path, name):
    with pytest.raises(UnusableImageError, match="file name"):
        read_picture(write_photo(tmp_path / name))


@pytest.mark.parametrize("name", ["DJI_0001_W.JPG", "DJI_0001_Trail.JPG", "geothermal.jpg", "thermal_6_RGB.jpg"])
def test_read_picture_accepts_visible_name_in_thermal_directory(tmp_path, name):
    (tmp_path / "thermal").mkdir()
    assert read_picture(write_photo(tmp_path / "thermal" / name)).shape == (512, 640, 3)


@pytest.mark.parametrize(("name", "dtype"), [("a.tif", np.float32), ("a.tif", np.uint16), ("a.png", np.uint16)])
def test_read_picture_rejects_thermal_sample_type(tmp_path, name, dtype):
    Image.fromarray(np.full((48, 64), 7500, dtype)).save(tmp_path / name)
    with pytest.raises(UnusableImageError, match=r"^thermal"):
        read_picture(tmp_path / name)


def test_dataset_loader_accepts_thermal_file(tmp_path):
    Image.fromarray(np.full((48, 64), 0x2000, np.uint16)).save(tmp_path / "0001_T.png")
    assert np.all(read_image(tmp_path / "0001_T.png") == 0x20)


def test_classify_reports_thermal_photo_and_video_as_not_examined(tmp_path):
    photo_path = write_photo(tmp_path / "photo.jpg", tags={"ImageDescription": "WhiteHot"})
    video_path = tmp_path / "DJI_0002_T.MP4"
    video_path.touch()
    result = run_cli("classify", photo_path, video_path)
    causes = [json.loads(line)["error"].partition(" (")[0] for line in result.stdout.splitlines()]
    assert result.exit_code == 1
    assert causes == [f"{path} was not examined: thermal" for path in (photo_path, video_path)]
