"""Generated images, datasets and videos for the benchmarks. Every image shows a fire, and `size` is (width, height)."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from firenet_tf.data.augmentation.photometric import apply_noise
from firenet_tf.data.synthetic import generate_scene
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import ImageArray

DISTINCT_PHOTO_COUNT = 4
DISTINCT_EXAMPLE_COUNT = 8
PAN_PX_PER_FRAME = 3

type Size = tuple[int, int]


def generate_fire_image(size: Size, rng: np.random.Generator) -> ImageArray:
    """Return a uint8 RGB image of a fire."""
    image, _ = generate_scene(rng, True)
    return resize_image(image, *size)


def write_photos(directory: Path, count: int, size: Size) -> None:
    """Write `count` JPEG files to `directory`. Noise makes them as large as a camera's, and as slow to decode."""
    rng = np.random.default_rng(0)
    encoded_photos = [
        encode_jpeg(apply_noise(generate_fire_image(size, rng), rng), quality=95)
        for _ in range(min(count, DISTINCT_PHOTO_COUNT))
    ]
    for index in range(count):
        (directory / f"{index}.jpg").write_bytes(encoded_photos[index % len(encoded_photos)])


def write_mask_dataset(directory: Path, count: int, size: Size) -> None:
    """Write `count` images with segmentation masks to `directory`. All but the first few are hard links."""
    rng = np.random.default_rng(0)
    (directory / "images").mkdir(parents=True)
    (directory / "masks").mkdir()
    (directory / "classes.txt").write_text("background\nfire\nsmoke\n")
    for index in range(count):
        image_path = directory / f"images/{index}.jpg"
        mask_path = directory / f"masks/{index}.png"
        if index < DISTINCT_EXAMPLE_COUNT:
            image, class_ids = generate_scene(rng, True)
            image_path.write_bytes(encode_jpeg(_resize_with_noise(image, size, rng, max_noise=16), quality=92))
            cv2.imwrite(mask_path, cv2.resize(class_ids, size, interpolation=cv2.INTER_NEAREST))
        else:
            for path in image_path, mask_path:
                path.hardlink_to(path.with_stem(str(index % DISTINCT_EXAMPLE_COUNT)))


def write_video(path: Path, size: Size, frame_rate: int, bit_rate_mbps: int, duration_s: int) -> None:
    """Write an H.264 video of a panning camera to `path`. One second is encoded, and its packets are repeated."""
    rng = np.random.default_rng(3)
    scene, _ = generate_scene(rng, True)
    image = _resize_with_noise(scene, size, rng, max_noise=12)
    width, height = size
    with av.open(path, "w") as container:
        encoder_options = {"preset": "superfast", "g": str(frame_rate), "bf": "0"}
        stream = container.add_stream(
            "libx264", frame_rate, encoder_options, width=width, height=height, bit_rate=bit_rate_mbps * 10**6
        )
        source_packets = []
        for index in range(frame_rate):
            panned_image = np.roll(image, PAN_PX_PER_FRAME * index, axis=1)
            source_packets += stream.encode(av.VideoFrame.from_ndarray(panned_image, format="rgb24"))
        source_packets += stream.encode(None)
        for index, source_packet in enumerate(source_packets * duration_s):
            packet = av.Packet(bytes(source_packet))
            packet.stream = stream
            packet.time_base = Fraction(1, frame_rate)
            packet.is_keyframe = source_packet.is_keyframe
            packet.pts = index
            packet.dts = index
            container.mux(packet)


def _resize_with_noise(image: ImageArray, size: Size, rng: np.random.Generator, max_noise: int) -> ImageArray:
    width, height = size
    return cv2.add(cv2.resize(image, size), rng.integers(0, max_noise, (height, width, 3), np.uint8))
