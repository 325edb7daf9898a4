"""Reads a thermal file in any supported format."""

import struct
from collections import defaultdict
from dataclasses import replace
from os import PathLike
from pathlib import Path

from PIL import ExifTags, Image

from firenet_tf.errors import InputError
from firenet_tf.imaging.io import apply_exif_orientation, open_image, read_exif, read_image
from firenet_tf.imaging.modality import has_measurement_samples, read_xmp
from firenet_tf.thermal.dji import decode_dji, has_dji_counts, is_xts_file
from firenet_tf.thermal.flir import FLIR_SIGNATURE, decode_flir
from firenet_tf.thermal.frame import ThermalFrame
from firenet_tf.thermal.palettes import decode_thermal_image
from firenet_tf.thermal.tiff import decode_temperature_raster

_JPEG_END_MARKER = b"\xff\xd9"
_GRAY_PALETTES_BY_DESCRIPTION = {"whitehot": "white_hot", "blackhot": "black_hot"}


def read_thermal(path: str | PathLike[str]) -> ThermalFrame:
    """Return the EXIF-transposed frame in a DJI or FLIR R-JPEG, a temperature TIFF, or an image in a thermal palette.

    Raises `InputError` for truncated or inconsistent data, an ambiguous unit, NaN, a constant frame, or unknown colors.
    """
    path = Path(path)
    with open_image(path) as image:
        if has_measurement_samples(image):
            frame: ThermalFrame | None = decode_temperature_raster(image, path.stem)
        else:
            frame = _decode_radiometric_jpeg(path, image)
        description = str(read_exif(image).get(ExifTags.Base.ImageDescription, ""))
    if frame is None:
        # The description decides only the polarity of gray: converters keep the tag when they change the palette.
        gray_palette = _GRAY_PALETTES_BY_DESCRIPTION.get(description.strip("\0 ").replace(" ", "").lower())
        frame = decode_thermal_image(read_image(path), gray_palette)
    if frame is None:
        raise InputError(
            f"cannot read {path} as thermal: it has no radiometric data, and its colors match no thermal palette; "
            "if it is a visible-light image with a thermal file's name, rename it"
        )
    if frame.values.min() == frame.values.max():
        raise InputError(f"cannot read {path}: its thermal values are constant, as with a closed shutter")
    return frame


def _decode_radiometric_jpeg(path: Path, image: Image.Image) -> ThermalFrame | None:
    """Return None if `image` has no radiometric segments. Its visible pixels are not decoded."""
    payloads: defaultdict[str, list[bytes]] = defaultdict(list)
    for marker, payload in getattr(image, "applist", ()):
        payloads[marker].append(payload)
    segments = {marker: b"".join(parts) for marker, parts in payloads.items()}
    flir_chunks = [payload for payload in payloads["APP1"] if payload.startswith(FLIR_SIGNATURE)]
    if not flir_chunks and not has_dji_counts(segments):
        return None
    with path.open("rb") as file:
        file.seek(sum(len(payload) + 4 for parts in payloads.values() for payload in parts))
        if file.read().rfind(_JPEG_END_MARKER) < 0 and not is_xts_file(segments):
            raise ValueError("it is truncated")
    try:
        if flir_chunks:
            frame = decode_flir(flir_chunks, *image.size)
        else:
            frame = decode_dji(segments, *image.size, read_xmp(image))
    except struct.error as error:
        raise ValueError("its radiometric parameters are truncated") from error
    values = apply_exif_orientation(frame.values, image)
    if values.shape != frame.values.shape:
        return replace(frame, values=values, width=frame.height, height=frame.width)
    return frame if values is frame.values else replace(frame, values=values)
