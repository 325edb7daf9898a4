"""A small generated dataset of procedural landscapes, for running the full pipeline offline."""

import csv
from pathlib import Path

import cv2
import numpy as np

from firenet_tf.data.formats.csv_index import INDEX_FILE
from firenet_tf.data.noise import generate_value_noise
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.utils.typing import FloatArray, ImageArray

SPLIT_SIZES = {"train": 96, "val": 32, "test": 32}
UNLABELED_COUNT = 32
WIDTH = 384
HEIGHT = 288
FIRE_VALUE = 1
SMOKE_VALUE = 2


def write_synthetic_dataset(directory: Path) -> None:
    """Write the dataset to `directory` in the CSV index format. The output is deterministic."""
    rng = np.random.default_rng(0)
    rows = [("image", "mask", "group", "split", "fire", "smoke")]
    for split, image_count in SPLIT_SIZES.items():
        for index in range(image_count):
            image_name = f"{split}_{index}.jpg"
            is_positive = index % 4 > 0
            image, class_map = generate_scene(rng, is_positive)
            (directory / image_name).write_bytes(encode_jpeg(image))
            if not is_positive:
                rows.append((image_name, "", "generated-clear", split, "no", "no"))
            elif index % 8 == 1:
                rows.append((image_name, "", "generated-fire", split, "yes", ""))
            else:
                mask_name = f"{split}_{index}.png"
                _, png = cv2.imencode(".png", class_map)
                (directory / mask_name).write_bytes(png.tobytes())
                rows.append((image_name, mask_name, "generated-fire", split, "mask", "mask"))
    for index in range(UNLABELED_COUNT):
        image_name = f"unlabelled_{index}.jpg"
        image, _ = generate_scene(rng, index % 2 > 0)
        (directory / image_name).write_bytes(encode_jpeg(image))
        rows.append((image_name, "", "generated-unlabelled", "train", "", ""))
    with (directory / INDEX_FILE).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def generate_scene(rng: np.random.Generator, with_fire: bool) -> tuple[ImageArray, ImageArray]:
    """Generate a forest under a sky, with a flame and its plume if `with_fire`.

    Returns the uint8 image (`HEIGHT`, `WIDTH`, 3), and its uint8 class map of 0, `FIRE_VALUE` and `SMOKE_VALUE`.
    """
    image = _generate_landscape(rng)
    class_map = _draw_fire(image, rng) if with_fire else np.zeros((HEIGHT, WIDTH), np.uint8)
    return np.clip(image, 0, 255).astype(np.uint8), class_map


def _generate_landscape(rng: np.random.Generator) -> FloatArray:
    y = np.arange(HEIGHT, dtype=np.float32)[:, None]
    forest_color = rng.uniform((35, 60, 25), (95, 115, 60))
    forest_texture = 1 + 0.3 * _generate_texture(8, rng) + 0.25 * _generate_texture(48, rng)
    sky = rng.uniform((90, 140, 200), (140, 180, 240)) + y[..., None] / 3
    horizon_y = HEIGHT * (rng.uniform(-0.1, 0.35) + 0.04 * _generate_texture(3, rng)[:1])
    return np.where((y < horizon_y)[..., None], sky, forest_color * forest_texture[..., None])


def _draw_fire(image: FloatArray, rng: np.random.Generator) -> ImageArray:
    """Draw a plume and a flame on `image` in place, and return their class map."""
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    offset_x = x - WIDTH * rng.uniform(0.2, 0.8)
    altitude = HEIGHT * rng.uniform(0.6, 0.9) - y
    radius_px = rng.uniform(12, 34)

    wind = rng.uniform(-0.7, 0.7)
    axis_distance = np.abs(offset_x - wind * altitude) / (radius_px + 0.3 * np.abs(altitude))
    smoke_density = np.clip(2.5 * (1 - axis_distance + 0.2 * _generate_texture(10, rng)), 0, 0.9)
    smoke_alpha = smoke_density * np.clip(altitude / radius_px, 0, 1)
    smoke_gray = rng.uniform(140, 215) + 16 * _generate_texture(14, rng)
    image += smoke_alpha[..., None] * (smoke_gray[..., None] - image)

    center_distance = np.hypot(offset_x / radius_px, altitude / radius_px / 1.3)
    intensity = 1 - center_distance + 0.22 * _generate_texture(20, rng)
    flame_color = np.array([250, 80, 10]) + np.clip(intensity, 0, 1)[..., None] * np.array([5, 170, 110])
    image += np.clip(0.5 + 6 * intensity, 0, 1)[..., None] * (flame_color - image)

    class_map = np.zeros((HEIGHT, WIDTH), np.uint8)
    class_map[smoke_alpha > 0.35] = SMOKE_VALUE
    class_map[intensity > 0] = FIRE_VALUE
    return class_map


def _generate_texture(grid_size: int, rng: np.random.Generator) -> FloatArray:
    """Return two octaves of noise (`HEIGHT`, `WIDTH`) with stddev near 1. The coarser has `grid_size` points a side."""
    coarse = generate_value_noise(HEIGHT, WIDTH, (grid_size, grid_size), rng)
    fine = generate_value_noise(HEIGHT, WIDTH, (3 * grid_size, 3 * grid_size), rng)
    return 0.8 * coarse + 0.4 * fine
