"""The thermal palettes, as evenly spaced color stops from cold to hot."""

from functools import cache

import numpy as np

from firenet_tf.utils.typing import ImageArray

GRAY_PALETTES = ("white_hot", "black_hot")
COLOR_STOPS = {
    "iron_red": (
        "000023 100144 22006a 450178 6c0488 960598 b80d98 dc2a4c fa5a05 "
        "ff7a00 ff9a00 fdb600 fcd400 fcf005 ffff20 ffff78 ffffc8"
    ),
    "ironbow": (
        "00000a 0b0454 3a0081 620095 84089a a31791 bd297d d03e63 e05747 "
        "ee712f f78b1c fba512 ffbe16 ffd52e fee958 f9f89e ffffff"
    ),
    "inferno": (
        "000004 0b0724 210c4a 3d0965 57106e 71196e 8a226a a32c61 bc3754 "
        "d24644 e45a31 f1731d f98e09 fcac11 f9cb35 f2ea69 fcffa4"
    ),
    "lava": "000000 142c74 0a5ea4 007f8c 3c5a80 802878 b81c50 ec2c20 ff6c00 ffaa00 ffe440 ffffff",
    "fulgurite": "000000 500000 a00000 f00000 ff5000 ffb000 ffff00 ffff80 ffffff",
    "hot_iron": "000000 0a2c2a 1a6664 308973 78b545 c0df15 fdf800 ff8000 d80000",
    "hot_metal": "000000 800000 ff0000 ff8000 ffffff",
    "arctic": "001848 0038ff 00a030 90ff00 ffff00 ff8000 ff0018 ff20ff ffffff",
    "arctic_flir": "000020 0808b0 1050f0 30c8f8 5a8c94 6c5c50 c05c10 f88c00 ffc800 fff080 ffffff",
    "medical": "3c2044 d845ee 2818ff 20e0f0 10b03c 78c800 ffff00 f04030 ffffff",
    "rainbow1": "800000 f000d0 6000ff 0000ff 00a0ff 00f0f0 00f020 a0ff00 ffff00 ff8000 f00000",
    "rainbow2": "000090 0000ff 0078ff 00f0ff 90ff6c ffff00 ff8000 f00000 800000",
    "rainbow": "000000 0000ff 00ffff 00ff00 ffff00 ff0000 ffffff",
    "rainbow_hc": (
        "000000 670566 d60bd6 6706ad 030a8c 0a7bb7 11d2cd 0c865d 1c5a07 "
        "86a40e dbd412 a2690a 720606 9e1e1d cb3b3b e39998 fcf8f7"
    ),
    "tint": (
        "000000 171717 2e2e2e 464646 5d5d5d 747474 8b8b8b a2a2a2 b9b9b9 "
        "d1d1d1 e8e8e8 ffffff ffc4c4 ff8c8c ff5454 f02020 d80000"
    ),
}  # fmt: skip
PALETTES = (*GRAY_PALETTES, *COLOR_STOPS)


@cache
def build_colormap(palette: str) -> ImageArray:
    """Return the RGB color of each 8-bit intensity in the color `palette`, with shape (256, 3)."""
    stops = np.frombuffer(bytes.fromhex(COLOR_STOPS[palette]), np.uint8).reshape(-1, 3)
    positions = np.linspace(0, 255, len(stops))
    channels = [np.interp(np.arange(256), positions, channel) for channel in stops.T]
    return np.column_stack(channels).round().astype(np.uint8)
