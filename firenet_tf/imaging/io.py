"""Image decoding and encoding, shared by training and inference."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from firenet_tf.errors import InputError
from firenet_tf.utils.extras import require_extra
from firenet_tf.utils.typing import ImageArray

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp"})
MAX_PIXELS = 150_000_000
MAX_SIDE_PX = 65_500

_SIZE_LIMIT_MESSAGE = (
    f"more than the limit of {MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE_PX:,} px a side; split it into tiles"
)
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
"""The EXIF orientations that swap rows and columns."""
_FLIP_CODE_BY_ORIENTATION = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
"""The argument of `cv2.flip`, which is applied after the transposition."""
_ORIENTATION_BY_LIBRAW_FLIP = {3: 3, 5: 8, 6: 6}
_JPEG_DATA_LOSS = re.compile(
    r"premature end|bad \w+ code|instead of RST|\d{3,} extraneous bytes before marker 0xd", re.IGNORECASE
)
"""libjpeg's warnings for lost data. A few extraneous bytes are padding; hundreds mean a loss of synchronization."""
_TIFF_SUBFILE_TYPE_TAG = 254
_TIFF_PREVIEW_OR_MASK_FLAGS = 0b101
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, struct.error)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here.


def read_image(path: str | PathLike[str], at_least_px: int | None = None) -> ImageArray:
    """Decode an image file to uint8 RGB (H, W, 3), with its EXIF orientation applied.

    Alpha is dropped, and 16-bit samples are reduced to 8 bits.

    Args:
        path: A file in one of `FORMATS`, or a DNG.
        at_least_px: If given, a large JPEG may be decoded at reduced resolution, down to this height and width.

    Raises:
        InputError: If the file cannot be decoded completely, or exceeds the size limits.
    """
    if is_raw_file(Path(path)):
        return decode_raw(Path(path))
    with open_image(path) as image:
        if image.format in ("JPEG", "MPO"):
            pixels = _decode_jpeg(Path(path).read_bytes(), at_least_px or 0)
        elif image.mode.startswith("I;16"):
            pixels = cv2.cvtColor((np.asarray(image) >> 8).astype(np.uint8), cv2.COLOR_GRAY2RGB)
        elif image.mode in ("I", "F"):
            raise ValueError("it holds measurements (signed or 32-bit samples), not colors; export it as 8 or 16 bits")
        else:
            pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
        return apply_exif_orientation(pixels, image)


def read_image_header(path: str | PathLike[str]) -> tuple[tuple[int, int], int]:
    """Return the (width, height) that `read_image` would give, and the EXIF orientation (1 if none). No decoding."""
    if is_raw_file(Path(path)):
        return read_raw_header(Path(path))
    with open_image(path) as image:
        orientation = read_exif(image).get(ExifTags.Base.Orientation, 1)
        # Pillow has already applied the orientation to the size of a TIFF.
        is_transposed = orientation in _TRANSPOSED_ORIENTATIONS and image.format != "TIFF"
        size = image.size[::-1] if is_transposed else image.size
        return size, orientation if orientation in range(1, 9) else 1


def read_exif_and_xmp(path: Path) -> tuple[dict[int | None, dict[int, Any]], str]:
    """Return the EXIF tags by IFD (None for the main one, Exif and GPS), and the XMP packet. A corrupt IFD is empty."""
    tags: dict[int | None, dict[int, Any]] = {None: {}, ExifTags.IFD.Exif: {}, ExifTags.IFD.GPSInfo: {}}
    with ExitStack() as stack:
        if is_raw_file(path):
            exif = Image.Exif()
            xmp = b""
            with suppress(*_DECODING_ERRORS):
                exif.load_from_fp(stack.enter_context(path.open("rb")))
        else:
            image = stack.enter_context(open_image(path))
            exif = read_exif(image)
            xmp = image.info.get("xmp", b"")
        for ifd in tags:
            with suppress(*_DECODING_ERRORS, KeyError, AttributeError):
                tags[ifd] = dict(exif.get_ifd(ifd) if ifd else exif)
    xmp = xmp or tags[None].get(ExifTags.Base.XMLPacket, b"")
    return tags, xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)


def read_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF tags of `image` without decoding it. The rare PNG whose tags follow its pixels gives none."""
    return image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()


def check_rgb(image: object, function_name: str) -> None:
    """Raise `InputError`, naming `function_name`, unless `image` is a nonempty uint8 array (H, W, 3)."""
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size:
        return
    actual = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
    raise InputError(f"{function_name} takes a uint8 H×W×3 RGB array, not {actual}; read_picture(path) returns one")


def apply_exif_orientation(pixels: ImageArray, image: Image.Image) -> ImageArray:
    """Apply the EXIF orientation of `image` to its decoded `pixels`. Pillow does so itself when it decodes a TIFF."""
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in _TRANSPOSED_ORIENTATIONS:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_CODE_BY_ORIENTATION:
        pixels = cv2.flip(pixels, _FLIP_CODE_BY_ORIENTATION[orientation])
    return pixels


@contextmanager
def open_image(path: str | PathLike[str]) -> Iterator[Image.Image]:
    """Open the image at `path` lazily and check its limits. A decoding error in the block becomes an `InputError`."""
    try:
        with Path(path).open("rb") as file, Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE_PX:
                raise ValueError(f"it is {image.width}×{image.height}, {_SIZE_LIMIT_MESSAGE}")
            if ExifTags.Base.DNGVersion in getattr(image, "tag_v2", ()):
                raise ValueError("it is a DNG, of which only a thumbnail would be read; give it the suffix .dng")
            if _has_multiple_frames(image):
                raise ValueError("it contains multiple frames; save each as a separate file")
            yield image
    except UnidentifiedImageError as error:
        raise InputError(f"cannot read {path}: it is not a valid JPEG, PNG, WebP, TIFF or BMP image") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read {path}: it has {_SIZE_LIMIT_MESSAGE}") from error
    except _DECODING_ERRORS as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _has_multiple_frames(image: Image.Image) -> bool:
    """Return whether `image` has a second frame or page. Previews and TIFF overviews do not count."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    first_size = image.size
    image.seek(1)
    is_page = image.size == first_size and not (
        image.getexif().get(_TIFF_SUBFILE_TYPE_TAG, 0) & _TIFF_PREVIEW_OR_MASK_FLAGS
    )
    image.seek(0)
    return is_page


def _decode_jpeg(content: bytes, min_size_px: int) -> ImageArray:
    """Decode a JPEG, and raise `ValueError` if image data was lost. Other libjpeg warnings are ignored.

    Pillow would silently fill the lost part with gray, in which the model would report no fire.
    """
    try:
        return simplejpeg.decode_jpeg(content, min_height=min_size_px, min_width=min_size_px, strict=True)
    except ValueError as error:
        if _JPEG_DATA_LOSS.search(str(error)):
            raise ValueError(f"it is truncated or corrupt ({error})") from error
    return simplejpeg.decode_jpeg(content, min_height=min_size_px, min_width=min_size_px, strict=False)


def encode_jpeg(image: ImageArray, quality: int = 88) -> bytes:
    """Encode a uint8 RGB `image` (H, W, 3) with 4:2:0 chroma subsampling, at a `quality` from 1 to 100."""
    return simplejpeg.encode_jpeg(np.ascontiguousarray(image), quality, colorsubsampling="420")


def is_raw_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a DNG."""
    return path.suffix.lower() == ".dng"


def decode_raw(path: Path) -> ImageArray:
    """Demosaic the DNG at `path` to uint8 RGB (H, W, 3), with the camera's white balance and orientation applied."""
    with _open_raw(path) as raw:
        import rawpy

        if raw.sizes.raw_width * raw.sizes.raw_height > MAX_PIXELS:
            raise InputError(f"cannot read {path}: it has more than the limit of {MAX_PIXELS // 10**6} megapixels")
        return raw.postprocess(use_camera_wb=True, demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR)


def read_raw_header(path: Path) -> tuple[tuple[int, int], int]:
    """Return the (width, height) that `decode_raw` would give, and the EXIF orientation."""
    with _open_raw(path) as raw:
        size = raw.sizes.width, raw.sizes.height
        orientation = _ORIENTATION_BY_LIBRAW_FLIP.get(raw.sizes.flip, 1)
    return size[::-1] if orientation in _TRANSPOSED_ORIENTATIONS else size, orientation


@contextmanager
def _open_raw(path: Path) -> Iterator[Any]:
    """Yield the `rawpy.RawPy` of the DNG at `path`. A decoding error in the block becomes an `InputError`."""
    require_extra("rawpy", "raw", f"cannot read {path}: DNG")
    import rawpy

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            yield raw
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except rawpy.LibRawError as error:
        raise InputError(f"cannot read {path}: it is not a valid DNG") from error
