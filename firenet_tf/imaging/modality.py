"""Recognizes thermal files, which a model trained on visible light cannot process."""

import os
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

from PIL import ExifTags, Image

from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.imaging.io import open_image, read_exif, read_image
from firenet_tf.utils.typing import ImageArray

_CAUSE = "thermal ({}); use `firenet predict`, or `read_thermal` with `HotspotDetector`"
GEOREFERENCED_CAUSE = (
    "a georeferenced single-band raster, such as an elevation model or an orthomosaic, and not a camera frame; "
    "pass an elevation model with --terrain"
)

_THERMAL_NAME = re.compile(
    r"^DJI_.*\d_[TR](?![a-z0-9])|(?-i:_[TR])$|^IR[XM]?_\d|\d_IR$|^FLIR_?\d"
    r"|(?<![a-z])(thermal|infrared|radiometric|lwir)(?![a-z])",
    re.IGNORECASE,
)
_VISIBLE_NAME = re.compile(r"(?<![a-z])(rgb|visible|visual)(?![a-z])|\d_[VWZ]$", re.IGNORECASE)
# Matched in the packet's text, so that a malformed packet still counts. Each is an attribute or an element.
_THERMAL_XMP = re.compile(
    r""":(ImageSource|CameraSource|BandName|CameraType|SpectrumType)\s*(=\s*["']|>)\s*(<rdf:\w+>\s*)*"""
    r"(Infrared|Thermal|LWIR|IR\b)",
    re.IGNORECASE,
)
_THERMAL_PALETTE = re.compile(
    r"(white|black) ?hot|hotiron|iron(red|bow)|rainbow\d|fulgurite|(?-i:Medical|Arctic|Tint)", re.IGNORECASE
)
_THERMAL_ONLY_MODEL = re.compile(
    r"\b(boson|lepton|tau ?2|vue|(zenmuse |z)?xt[rs]|thermomap|thermal|lwir)\b|[_-]IR$", re.IGNORECASE
)
_DUAL_SENSOR_MODEL = re.compile(
    r"\b(flir|Z?H[23]0[TN]|Z?XT2|mavic2-enterprise-(advanced|dual)|X[TL]7\d\d|XL8\d\d)\b",
    re.IGNORECASE,
)
THERMAL_SENSOR_SIZES = frozenset({(160, 120), (320, 256), (336, 256), (640, 512), (1280, 1024)})
_MIN_PARTIAL_BYTE_COUNT = 32768
_GEOTIFF_TRANSFORM_TAGS = frozenset({33550, 33922, 34264})  # Pixel scale, tie points, transformation matrix.


def read_visible_image(path: str | PathLike[str], at_least_px: int | None = None) -> ImageArray:
    """Return the EXIF-transposed photo as uint8 H×W×3 RGB, for inference.

    With `at_least_px`, a large JPEG may be decoded at a fraction of its size, but never below that height and width.
    Raises `UnusableImageError` for a thermal file, and `InputError` for one that is truncated or corrupt.
    """
    if cause := diagnose_thermal_file(Path(path)):
        raise UnusableImageError(cause)
    return read_image(path, at_least_px)


def diagnose_thermal_file(path: Path) -> str | None:
    """Return the cause for rejecting `path` if its header or name marks it as thermal, or None.

    A single-band GeoTIFF has a cause too, and `read_thermal` rejects it.
    """
    if not os.path.isfile(path):
        return None
    with suppress(InputError), open_image(path) as image:  # The decoder reports a file that cannot be opened.
        if has_measurement_samples(image) and is_georeferenced(image):
            return GEOREFERENCED_CAUSE
        if evidence := _find_header_evidence(path, image):
            return _CAUSE.format(evidence)
    return diagnose_thermal_name(path)


def diagnose_thermal_name(path: Path) -> str | None:
    """Return the cause for rejecting `path` if its name marks it as thermal, or None. Directories are ignored."""
    if _THERMAL_NAME.search(path.stem) and not _VISIBLE_NAME.search(path.stem):
        return _CAUSE.format("by its file name")
    return None


def has_measurement_samples(image: Image.Image) -> bool:
    """Return whether `image` has one channel of 16-bit, 32-bit or floating-point samples."""
    return image.mode == "F" or image.mode.startswith("I")


def is_georeferenced(image: Image.Image) -> bool:
    """Return whether `image` is a GeoTIFF, with a map transform."""
    return not _GEOTIFF_TRANSFORM_TAGS.isdisjoint(getattr(image, "tag_v2", ()))


def read_xmp(image: Image.Image) -> str:
    """Return the XMP packet of `image`, or an empty string."""
    xmp = image.info.get("xmp") or read_exif(image).get(ExifTags.Base.XMLPacket, b"")
    return xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)


def _find_header_evidence(path: Path, image: Image.Image) -> str | None:
    """Return why the sample type or the tags of the undecoded `image` mark it as thermal, or None."""
    if has_measurement_samples(image):
        return "one channel of 16-bit or 32-bit samples"
    segments = getattr(image, "applist", ())
    if any(marker == "APP1" and data.startswith(b"FLIR\0") for marker, data in segments):
        return "FLIR radiometric data"
    app3_byte_count = sum(len(data) for marker, data in segments if marker == "APP3")
    has_partial_counts = image.size in THERMAL_SENSOR_SIZES and app3_byte_count >= _MIN_PARTIAL_BYTE_COUNT
    if has_partial_counts or app3_byte_count in _get_radiometric_byte_counts(image):
        return "DJI radiometric data"
    exif = read_exif(image)
    if match := _THERMAL_XMP.search(read_xmp(image)):
        return f"XMP {match[1]}"
    description = _get_text(exif, ExifTags.Base.ImageDescription)
    if _THERMAL_PALETTE.fullmatch(description):
        return f"palette {description}"
    camera = f"{_get_text(exif, ExifTags.Base.Make)} {_get_text(exif, ExifTags.Base.Model)}".strip()
    # Both sensors of a dual camera write the same model, so the image size tells them apart.
    has_thermal_size = image.size in THERMAL_SENSOR_SIZES and not _VISIBLE_NAME.search(path.stem)
    if _THERMAL_ONLY_MODEL.search(camera) or (has_thermal_size and _DUAL_SENSOR_MODEL.search(camera)):
        return f"camera {camera}"
    return None


def _get_radiometric_byte_counts(image: Image.Image) -> set[int]:
    """DJI stores a uint16 for each sensor pixel, and may enlarge the JPEG."""
    return {2 * width * height for width, height in {image.size, *THERMAL_SENSOR_SIZES}}


def _get_text(exif: Image.Exif, tag: int) -> str:
    return str(exif.get(tag, "")).strip("\0 ")
