"""Contact sheets: a grid of captioned thumbnails in one image."""

from collections.abc import Iterable
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import ImageArray

COLUMN_COUNT = 8
THUMBNAIL_WIDTH_PX = 240
THUMBNAIL_HEIGHT_PX = 180
LINE_HEIGHT_PX = 16
BASELINE_OFFSET_PX = 12
COLUMN_GAP_PX = 2


def write_contact_sheet(path: Path, captioned_images: Iterable[tuple[ImageArray, str]]) -> None:
    """Write a grid of `captioned_images` to `path`, or nothing if there are none.

    Each is a uint8 RGB image and its caption, which may have several lines.
    """
    thumbnails = [
        (resize_image(image, THUMBNAIL_WIDTH_PX, THUMBNAIL_HEIGHT_PX), caption.splitlines())
        for image, caption in captioned_images
    ]
    if not thumbnails:
        return
    line_count = max(1, *(len(lines) for _, lines in thumbnails))
    cells = [_draw_cell(thumbnail, lines, line_count) for thumbnail, lines in thumbnails]
    cells += [np.zeros_like(cells[0])] * (-len(cells) % COLUMN_COUNT)
    rows = [np.hstack(row_cells) for row_cells in batched(cells, COLUMN_COUNT, strict=True)]
    Image.fromarray(np.vstack(rows)).save(path)


def _draw_cell(thumbnail: ImageArray, lines: list[str], line_count: int) -> ImageArray:
    """Return `thumbnail` above its caption `lines`, with space for `line_count` lines."""
    cell = np.pad(thumbnail, ((0, line_count * LINE_HEIGHT_PX), (0, COLUMN_GAP_PX), (0, 0)))
    for index, line in enumerate(lines):
        baseline_y = THUMBNAIL_HEIGHT_PX + index * LINE_HEIGHT_PX + BASELINE_OFFSET_PX
        cv2.putText(cell, line, (2, baseline_y), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    return cell
