"""COCO's run-length encoding (RLE) of masks, validated before pycocotools sees it."""

from typing import Any

from pycocotools import mask as coco_mask
from pydantic import BaseModel, NonNegativeInt

type CompressedRLE = dict[str, Any]
"""The form that pycocotools merges and decodes."""

# Each character of a compressed string, minus `_ASCII_OFFSET`, is 6 bits: a continuation flag and 5 bits of a value.
_ASCII_OFFSET = 48
_CONTINUATION_BIT = 0b100000
_SIGN_BIT = 0b010000
_PAYLOAD_MASK = 0b011111
_PAYLOAD_BITS = 5
_MAX_VALUE_BITS = 35


class RLE(BaseModel):
    """The `segmentation` of a COCO annotation, compressed or not."""

    size: tuple[int, int]
    """Height and width."""
    counts: str | list[NonNegativeInt]

    def compress(self, height: int, width: int) -> CompressedRLE:
        """Return the compressed form. Raise `ValueError` unless the runs cover exactly `height` × `width` pixels."""
        counts = decode_rle_counts(self.counts) if isinstance(self.counts, str) else self.counts
        if self.size != (height, width) or sum(counts) != height * width or min(counts) < 0:
            raise ValueError(f"its RLE counts do not cover {width}×{height} pixels")
        return coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)


def decode_rle_counts(text: str) -> list[int]:
    """Return the run lengths in the compressed string `text`.

    pycocotools does not validate a string, and decodes a truncated one with uninitialized memory.
    """
    counts: list[int] = []
    value = 0
    bit_count = 0
    for character in text:
        code = ord(character) - _ASCII_OFFSET
        value |= (code & _PAYLOAD_MASK) << bit_count
        bit_count += _PAYLOAD_BITS
        if not 0 <= code < 2 * _CONTINUATION_BIT or bit_count > _MAX_VALUE_BITS:
            raise ValueError("its RLE counts are not a valid COCO string")
        if code & _CONTINUATION_BIT:
            continue
        if code & _SIGN_BIT:
            value -= 1 << bit_count
        if len(counts) > 2:  # From the fourth on, a run is stored as its difference from the run two before.
            value += counts[-2]
        counts.append(value)
        value = 0
        bit_count = 0
    return counts
