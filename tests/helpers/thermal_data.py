"""Writers of generated thermal files."""

import struct
from io import BytesIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from firenet_tf.thermal.colormaps import build_colormap

_SEGMENT_BYTE_COUNT = 65_520


def generate_temperatures(spots=(), size=(640, 512), background_c=20.0, seed=0):
    """Return float32 °C of `size` (width, height): textured ground, with `spots` of (x, y, width, height, °C)."""
    rng = np.random.default_rng(seed)
    terrain = cv2.resize(rng.normal(0, 2, (16, 20)), size, interpolation=cv2.INTER_CUBIC)
    temperatures_c = background_c + terrain + rng.normal(0, 0.2, terrain.shape)
    for x, y, width, height, temperature_c in spots:
        # A gradient from the first pixel, since a plateau would mean saturation.
        falloff = np.linspace(0, 0.5, width * height).reshape(height, width)
        temperatures_c[y : y + height, x : x + width] = temperature_c - falloff
    return temperatures_c.astype(np.float32)


def apply_palette(temperatures_c, palette="white_hot"):
    """Return uint8 RGB as a camera's automatic gain would: stretched from the minimum to the maximum."""
    intensity = cv2.normalize(temperatures_c, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    if palette in ("white_hot", "black_hot"):
        return np.dstack([intensity if palette == "white_hot" else 255 - intensity] * 3)
    return build_colormap(palette)[intensity]


def encode_jpeg_with_segments(segments, size=(640, 512), exif=None, xmp=None):
    """Return a gray JPEG of `size` with `segments`, a list of (APP number, payload). Long payloads are split."""
    buffer = BytesIO()
    Image.new("RGB", size, "gray").save(buffer, "JPEG", exif=exif or Image.Exif(), xmp=xmp or b"")
    jpeg = buffer.getvalue()
    inserted = b""
    for number, payload in segments:
        for start in range(0, len(payload), _SEGMENT_BYTE_COUNT):
            chunk = payload[start : start + _SEGMENT_BYTE_COUNT]
            inserted += struct.pack(">BBH", 0xFF, 0xE0 + number, len(chunk) + 2) + chunk
    offset = jpeg.index(b"\xff\xdb\x00\x43")  # The first quantization table follows the APP segments.
    return jpeg[:offset] + inserted + jpeg[offset:]


def build_dji_segments(temperatures_c, emissivity=1.0, transmittance=1.0):
    """Return an M3T's segments for the apparent `temperatures_c`. The defaults need no correction."""
    counts = np.round((temperatures_c.astype(float) + 273.15) * 64).astype("<u2")
    header = b"\xff\xd2\xd1\xffiirp".ljust(32, b"\0") + struct.pack("<5f", 25, 5, emissivity, 0.5, 25)
    table = np.full((56, 64), round(16384 * transmittance), "<u2")
    table[:, 0] = 16384
    return [(3, counts.tobytes()), (4, header.ljust(256, b"\0")), (5, b"\xff" * 256 + table.tobytes())]


def write_dji_rjpeg(path, temperatures_c, size=None, exif=None, xmp=None, is_calibrated=True):
    """Write an R-JPEG whose JPEG has `size`. Without `is_calibrated` it has counts only, as from an unknown camera."""
    segments = build_dji_segments(temperatures_c)
    size = size or temperatures_c.shape[::-1]
    path.write_bytes(encode_jpeg_with_segments(segments if is_calibrated else segments[:1], size, exif, xmp))
    return path


def build_flir_segments(temperatures_c, is_png=False):
    """Return FLIR's segments for a black body at distance 0."""
    r1, b, f, o, r2 = 17000.0, 1430.0, 1.0, -300, 0.05
    counts = np.round(r1 / (r2 * (np.exp(b / (temperatures_c.astype(float) + 273.15)) - f)) - o).astype("<u2")
    data = cv2.imencode(".png", counts.byteswap())[1].tobytes() if is_png else counts.tobytes()
    raw = struct.pack("<3H26x", 2, *counts.shape[::-1]) + data
    camera = bytearray(b"\2\0".ljust(0x320, b"\0"))
    struct.pack_into("<6f4xf", camera, 0x20, 1, 0, 293.15, 293.15, 293.15, 1, 0.5)
    struct.pack_into("<3f12x5f", camera, 0x58, r1, b, f, 0.006569, 0.01262, -0.002276, -0.00667, 1.9)
    struct.pack_into("<f", camera, 0x98, 423.15)
    struct.pack_into("<if", camera, 0x308, o, r2)
    container = struct.pack(">20s3I32x", b"FFF", 100, 64, 2)
    container += struct.pack(">H10xII12x", 0x20, 128, len(camera))
    container += struct.pack(">H10xII12x", 1, 128 + len(camera), len(raw)) + camera + raw
    chunks = [container[start : start + 65_000] for start in range(0, len(container), 65_000)]
    return [(1, b"FLIR\0\1" + bytes([index, len(chunks) - 1]) + chunk) for index, chunk in enumerate(chunks)]


def write_temperature_tiff(path, values, xmp=None):
    """Write `values` with their own sample type: float32 °C, or uint16 in 0.01 K."""
    Image.fromarray(values).save(path, "TIFF", tiffinfo={ExifTags.Base.XMLPacket: xmp} if xmp else {})
    return path
