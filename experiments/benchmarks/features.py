"""Measures the Python API by image size, and `firenet evaluate`, `train`, `export` and `tune` by dataset size.

python experiments/benchmarks/features.py

It needs GNU time. The images are generated. The runs have so few steps that their times are mostly fixed overhead.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from experiments.benchmarks.synthetic_inputs import Size, generate_fire_image, write_mask_dataset
from experiments.benchmarks.utils import (
    CommandMeasurement,
    Timer,
    format_markdown_table,
    measure_command,
    measure_process,
)
from firenet_tf import Classifier, Detector

DATASET_IMAGE_COUNTS = (200, 2000)
IMAGE_SIZES = ((640, 480), (1920, 1080), (5280, 3956), (14000, 10500))
CALL_COUNT = 7


def measure_api_latency_ms(size: Size) -> list[float]:
    """Return the median latency of `Detector.detect` and of `Classifier.classify` on an image of `size`."""
    image = generate_fire_image(size, np.random.default_rng(0))
    latencies_ms = []
    for predict in Detector().detect, Classifier().classify:
        timer = Timer()
        for _ in range(CALL_COUNT):
            with timer:
                predict(image)
        latencies_ms.append(timer.median_ms)
    return latencies_ms


def format_api_table() -> str:
    """Measure each image size in a separate process, whose peak memory includes the image."""
    rows = []
    for index, (width, height) in enumerate(IMAGE_SIZES):
        measurement = measure_process(sys.executable, __file__, "--size", index)
        detect_ms, classify_ms = json.loads(measurement.stdout)
        rows.append((f"{width}×{height}", f"{detect_ms:.1f}", f"{classify_ms:.1f}", f"{measurement.peak_mb:.0f}"))
    return format_markdown_table(("size", "`detect`, ms", "`classify`, ms", "peak MB"), rows)


def measure_commands(image_count: int) -> dict[str, CommandMeasurement]:
    """Run each command once on a dataset of `image_count` images, and return the measurements by row title."""
    with TemporaryDirectory() as temporary_directory:
        data_directory = Path(temporary_directory, "data")
        run_directory = Path(temporary_directory, "run")
        search_directory = Path(temporary_directory, "search")
        write_mask_dataset(data_directory, image_count, IMAGE_SIZES[0])
        experiment = ("seg_512", "--data", data_directory, "--set", "steps=10")
        commands = {
            "evaluate": ("evaluate", "--data", data_directory),
            "train, 10 steps": ("train", *experiment, "--out", run_directory, "--set", "validations=1"),
            "export": ("export", run_directory),
            "tune, 2 trials of 10 steps": ("tune", *experiment, "--out", search_directory, "--trials", 2),
        }
        return {title: measure_command(*arguments) for title, arguments in commands.items()}


def format_command_table() -> str:
    cells_by_title = defaultdict(list)
    for image_count in DATASET_IMAGE_COUNTS:
        for title, measurement in measure_commands(image_count).items():
            cells_by_title[title].append(f"{measurement.seconds:.1f} s, {measurement.peak_mb:,.0f} MB")
    header = ("command", *(f"{image_count:,} images" for image_count in DATASET_IMAGE_COUNTS))
    return format_markdown_table(header, [(title, *cells) for title, cells in cells_by_title.items()])


def main(
    size_index: Annotated[
        int | None,
        typer.Option("--size", min=0, max=len(IMAGE_SIZES) - 1, help="Print only the latencies for this image size."),
    ] = None,
) -> None:
    if size_index is None:
        print(format_api_table(), flush=True)
        print(format_command_table())
    else:
        print(json.dumps(measure_api_latency_ms(IMAGE_SIZES[size_index])))


if __name__ == "__main__":
    typer.run(main)
