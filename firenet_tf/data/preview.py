"""The contact sheet of `firenet data check`, which shows how a dataset's annotations were parsed."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from firenet_tf.data.dataset import Example
from firenet_tf.data.validation import NO_SPLIT, ScannedExample
from firenet_tf.imaging.contact_sheet import THUMBNAIL_HEIGHT_PX, THUMBNAIL_WIDTH_PX, write_contact_sheet
from firenet_tf.imaging.drawing import LABEL_COLORS, draw_contour
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import ImageArray

MAX_IMAGE_COUNT = 40
THUMBNAIL_SIZE = (THUMBNAIL_WIDTH_PX, THUMBNAIL_HEIGHT_PX)
MAX_NAME_LENGTH = 34
IGNORED_GRAY_LEVEL = 128


def write_dataset_preview(path: Path, scanned_examples: Sequence[ScannedExample]) -> None:
    """Write to `path` a contact sheet of a stratified sample of `scanned_examples`."""
    selected = _select_stratified_sample(scanned_examples)
    write_contact_sheet(path, ((_draw_thumbnail(scanned.example), _format_caption(scanned)) for scanned in selected))


def _select_stratified_sample(scanned_examples: Sequence[ScannedExample]) -> list[ScannedExample]:
    """Select round-robin from each combination of split, group and present classes."""
    strata = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(scanned_examples)):
        scanned = scanned_examples[index]
        strata[scanned.example.split, scanned.example.group, scanned.present_labels].append(scanned)
    interleaved = chain.from_iterable(zip_longest(*strata.values()))
    return list(islice(filter(None, interleaved), MAX_IMAGE_COUNT))


def _draw_thumbnail(example: Example) -> ImageArray:
    """Return the image letterboxed to `THUMBNAIL_SIZE`, with mask contours drawn and ignored pixels in gray."""
    image, masks = example.read(max(THUMBNAIL_SIZE))
    scale = min(THUMBNAIL_WIDTH_PX / image.shape[1], THUMBNAIL_HEIGHT_PX / image.shape[0])
    height, width = (max(1, round(length * scale)) for length in image.shape[:2])
    thumbnail = resize_image(image, width, height).copy()
    if masks.ignore_mask is not None:
        thumbnail[resize_image(masks.ignore_mask * np.uint8(255), width, height) > 127] = IGNORED_GRAY_LEVEL
    for label, mask in masks.items():
        # The low threshold keeps small objects visible.
        draw_contour(thumbnail, resize_image(mask * np.uint8(255), width, height) > 32, LABEL_COLORS[label], 1)
    return np.asarray(ImageOps.pad(Image.fromarray(thumbnail), THUMBNAIL_SIZE))


def _format_caption(scanned: ScannedExample) -> str:
    """Return two lines: the end of the file name, and the split with each class's annotation type."""
    example = scanned.example
    annotations = ", ".join(
        f"{label} {annotation_type if label in scanned.present_labels else 'no'}"
        for label, annotation_type in example.annotation_types.items()
    )
    # OpenCV cannot take the surrogates that represent an undecodable file name.
    file_name = example.image.name[-MAX_NAME_LENGTH:].encode(errors="replace").decode()
    return f"{file_name}\n{example.split or NO_SPLIT}: {annotations or 'unlabelled'}"
