"""Converts HDR and log-encoded frames to the SDR that the model was trained on."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.utils.typing import ImageArray

type Transfer = Literal["pq", "hlg", "dlog", "dlogm"]
type Signal = NDArray[np.float64]

SDR_GAMMA = 2.4
HIGHLIGHT_KNEE = 0.8
"""Linear light above this fraction of diffuse white is compressed instead of clipped."""
LINEAR_WHITE = 2**14
"""Diffuse white in the 16-bit linear intermediate, which leaves two stops for highlights."""
PQ_WHITE_NITS = 203
HLG_WHITE = 0.265
"""Scene light at a 75% signal."""

_TAGGED_TRANSFERS: dict[int, Transfer] = {16: "pq", 18: "hlg"}  # Code points of ITU-T H.273.
_LOGGED_TRANSFERS: dict[str, Transfer] = {"dlog": "dlog", "dlogm": "dlogm", "hlg": "hlg"}
_BT709_PRIMARIES = 1
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_DGAMUT_TO_BT709 = np.array([[1.6746, -0.5797, -0.0949], [-0.0981, 1.3340, -0.2359], [-0.0410, -0.2430, 1.2840]])


def parse_color_mode(log_text: str) -> Transfer | None:
    """Return the transfer function that the first `color_md` field of a DJI log names, or None for SDR."""
    match = re.search(r"color_md\s*:\s*([\w -]+)", log_text.lower())
    return _LOGGED_TRANSFERS.get(re.sub(r"[_ -]", "", match[1])) if match else None


def convert_to_sdr(decoded: Any, logged_transfer: Transfer | None) -> ImageArray:
    """Return a PyAV frame as 8-bit SDR RGB. Its own HDR tag takes precedence over `logged_transfer`."""
    tagged_transfer = _TAGGED_TRANSFERS.get(decoded.color_trc)
    transfer = tagged_transfer or logged_transfer
    if transfer is None:
        return decoded.to_ndarray(format="rgb24")
    linear = cv2.LUT(decoded.to_ndarray(format="rgb48le"), _build_decoding_table(transfer))
    has_bt709_primaries = tagged_transfer and decoded.color_primaries == _BT709_PRIMARIES
    if transfer != "dlogm" and not has_bt709_primaries:
        linear = cv2.transform(linear, _DGAMUT_TO_BT709 if transfer == "dlog" else _BT2020_TO_BT709)
    return np.asarray(cv2.LUT(linear, _build_encoding_table()), np.uint8)


def _decode_pq(signal: Signal) -> Signal:
    """SMPTE ST 2084."""
    power = signal ** (32 / 2523)
    nits = 10_000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)
    return nits / PQ_WHITE_NITS


def _decode_hlg(signal: Signal) -> Signal:
    """The inverse OETF of ITU-R BT.2100."""
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, highlights) / HLG_WHITE


def _decode_dlog(signal: Signal) -> Signal:
    """DJI's white paper on D-Log and D-Gamut."""
    logarithmic = (10 ** ((signal - 0.584555) / 0.256663) - 0.0108) / 0.9892
    return np.where(signal <= 0.14, (signal - 0.0929) / 6.025, logarithmic)


def _decode_dlogm(signal: Signal) -> Signal:
    """An approximation, since DJI publishes no formula: 18% gray at a signal of 0.4, and two stops above white at 1."""
    return np.maximum(0.041 * 2 ** (6.5 * signal) - 0.069, 0.08 * signal)


_DECODERS: dict[Transfer, Callable[[Signal], Signal]] = {
    "pq": _decode_pq,
    "hlg": _decode_hlg,
    "dlog": _decode_dlog,
    "dlogm": _decode_dlogm,
}


@cache
def _build_decoding_table(transfer: Transfer) -> NDArray[np.uint16]:
    linear = _DECODERS[transfer](np.linspace(0, 1, 2**16))
    return np.clip(np.rint(linear * LINEAR_WHITE), 0, 2**16 - 1).astype(np.uint16)


@cache
def _build_encoding_table() -> ImageArray:
    linear = np.arange(2**16) / LINEAR_WHITE
    excess = np.maximum(linear - HIGHLIGHT_KNEE, 0)
    compressed = np.minimum(linear, HIGHLIGHT_KNEE) + excess / (1 + excess / (1 - HIGHLIGHT_KNEE))
    return np.rint(255 * compressed ** (1 / SDR_GAMMA)).astype(np.uint8)
