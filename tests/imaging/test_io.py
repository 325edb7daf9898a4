import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from firenet_tf import InputError
from firenet_tf.imaging.io import read_image, read_image_header
from tests.helpers.stubs import generate_flame_image

SAVE_OPTIONS = {"jpeg": {}, "png": {}, "tiff": {}, "webp": {"lossless": True}}
"""By format. All but JPEG are lossless."""
JPEG_END_MARKER = b"\xff\xd9"


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("image_format", SAVE_OPTIONS)
def test_read_image_applies_exif_orientation_like_pillow(tmp_path, fire_image, image_format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / "rotated"
    path.write_bytes(encode_image(fire_image, image_format, exif=exif, **SAVE_OPTIONS[image_format]))
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert expected.shape[:2] == (fire_image.shape[:2] if orientation < 5 else fire_image.shape[1::-1])
    assert np.abs(read_image(path).astype(int) - expected).max() <= (3 if image_format == "jpeg" else 0)
    assert read_image_header(path) == (expected.shape[1::-1], orientation)


@pytest.mark.parametrize(
    ("mode", "file_name"),
    [("RGBA", "a.png"), ("RGBA", "a.tif"), ("CMYK", "a.tif"), ("CMYK", "a.jpg"), ("RGB", "a.bmp")],
)
def test_read_image_converts_color_mode_to_rgb(tmp_path, fire_image, mode, file_name):
    is_lossy = file_name.endswith(".jpg")
    Image.fromarray(fire_image).convert(mode).save(tmp_path / file_name, **({"quality": 100} if is_lossy else {}))
    assert np.abs(read_image(tmp_path / file_name).astype(int) - fire_image).mean() <= (1 if is_lossy else 0)


@pytest.mark.parametrize("file_name", ["a.png", "a.tif"])
@pytest.mark.parametrize("is_grayscale", [False, True])
def test_read_image_reduces_16_bits_to_8(tmp_path, fire_image, file_name, is_grayscale):
    expected = np.repeat(fire_image[..., :1], 3, axis=2) if is_grayscale else fire_image
    samples = expected[..., 0] if is_grayscale else expected[..., ::-1]
    cv2.imwrite(str(tmp_path / file_name), samples.astype(np.uint16) * 257)
    assert np.array_equal(read_image(tmp_path / file_name), expected)


@pytest.mark.parametrize("image_format", SAVE_OPTIONS)
def test_read_image_rejects_truncated_file(tmp_path, fire_image, image_format):
    content = encode_image(fire_image, image_format)
    (tmp_path / "half").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"cannot read .*half"):
        read_image(tmp_path / "half")


@pytest.mark.parametrize(
    "suffix", [JPEG_END_MARKER, bytes(20_000), bytes(20_000) + JPEG_END_MARKER], ids=["end_marker", "zeros", "both"]
)
def test_read_image_rejects_truncated_jpeg_with_appended_bytes(tmp_path, fire_image, suffix):
    content = encode_image(fire_image, "jpeg")
    (tmp_path / "half.jpg").write_bytes(content[: len(content) // 2] + suffix)
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_image(tmp_path / "half.jpg")


def test_read_image_accepts_jpeg_padding(tmp_path, fire_image):
    content = encode_image(fire_image, "jpeg")
    (tmp_path / "original.jpg").write_bytes(content)
    (tmp_path / "padded.jpg").write_bytes(content[:-2] + bytes(30) + JPEG_END_MARKER + bytes(5000))
    assert np.array_equal(read_image(tmp_path / "padded.jpg"), read_image(tmp_path / "original.jpg"))


@pytest.mark.parametrize("size", [(13_000, 13_000), (100_000, 100_000), (70_000, 1)])
def test_read_image_rejects_oversized_header(tmp_path, fire_image, size):
    content = bytearray(encode_image(fire_image, "png"))
    content[16:24] = struct.pack(">II", *size)  # The width and height in the IHDR chunk, then its CRC.
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "oversized.png").write_bytes(content)
    with pytest.raises(InputError, match="limit of 150 megapixels"):
        read_image(tmp_path / "oversized.png")


@pytest.mark.parametrize("image_format", ["tiff", "webp"])
def test_read_image_rejects_multiple_frames(tmp_path, fire_image, image_format):
    content = encode_image(fire_image // 9, image_format, save_all=True, append_images=[Image.fromarray(fire_image)])
    (tmp_path / "image").write_bytes(content)
    with pytest.raises(InputError, match="multiple frames"):
        read_image(tmp_path / "image")


@pytest.mark.parametrize("image_format", ["tiff", "mpo"])
def test_read_image_ignores_embedded_preview(tmp_path, fire_image, image_format):
    preview = Image.fromarray(fire_image[::4, ::4])
    (tmp_path / "image").write_bytes(encode_image(fire_image, image_format, save_all=True, append_images=[preview]))
    assert read_image(tmp_path / "image").shape == fire_image.shape


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(list(SAVE_OPTIONS)), st.dictionaries(st.integers(0, 400), st.integers(0, 255), max_size=4))
def test_read_image_decodes_or_names_corrupt_file(tmp_path_factory, image_format, bytes_by_offset):
    content = bytearray(encode_image(generate_flame_image()[0][::4, ::4], image_format))
    for offset, value in bytes_by_offset.items():
        content[offset] = value
    path = tmp_path_factory.mktemp("corrupt") / "image"
    path.write_bytes(content)
    try:
        result = read_image(path)
    except InputError as error:
        result = error
    if isinstance(result, InputError):
        assert str(path) in str(result)
    else:
        assert result.dtype == np.uint8
        assert result.shape[2] == 3
