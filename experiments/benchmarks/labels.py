"""Measures `firenet data check`, `firenet classify` and the training input pipeline on generated datasets.

python experiments/benchmarks/labels.py

It needs GNU time.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cv2
import typer

from experiments.benchmarks.synthetic_inputs import Size, write_mask_dataset
from experiments.benchmarks.utils import Timer, format_markdown_table, measure_command, measure_process
from firenet_tf.cli.errors import require_tensorflow

CASES = ((1000, (640, 480)), (10_000, (640, 480)), (24, (5280, 3956)))
"""The number of images, and their size."""
BATCH_COUNT = 120
HEADER = ("images", "size", "`data check`: s, MB", "`classify`: s, MB", "pipeline: start-up s, crops per second, MB")


def measure_pipeline(data_directory: Path) -> tuple[float, float]:
    """Return the seconds to the first batch of `seg_512`, and the crops per second after it, with no training."""
    require_tensorflow("The input pipeline")
    from firenet_tf.config.loader import load_experiment
    from firenet_tf.data.formats.detection import detect_and_read_dataset
    from firenet_tf.data.pipeline import build_batch_dataset
    from firenet_tf.data.sampler import CropSampler

    cv2.setNumThreads(1)
    experiment = load_experiment("seg_512")
    timer = Timer()
    with timer:
        examples = detect_and_read_dataset(data_directory).examples
        sampler = CropSampler(examples, experiment.input_px, experiment.augment, experiment.seed)
        batches = iter(build_batch_dataset(sampler, experiment.crop_px, experiment.batch_size))
        next(batches)
    with timer:
        for _ in range(BATCH_COUNT):
            next(batches)
    startup_s, steady_state_s = timer.durations_s
    return startup_s, BATCH_COUNT * experiment.batch_size / steady_state_s


def measure_case(image_count: int, size: Size) -> list[str]:
    """Return the table row for a dataset of `image_count` images of `size`."""
    with TemporaryDirectory() as temporary_directory:
        data_directory = Path(temporary_directory, "data")
        write_mask_dataset(data_directory, image_count, size)
        check = measure_command("data", "check", data_directory, "--out", temporary_directory)
        classify = measure_command("classify", data_directory / "images")
        pipeline = measure_process(sys.executable, __file__, "--pipeline-of", data_directory)
    startup_s, crops_per_second = json.loads(pipeline.stdout)
    width, height = size
    return [
        f"{image_count:,}",
        f"{width}×{height}",
        f"{check.seconds:.1f}, {check.peak_mb:.0f}",
        f"{classify.seconds:.1f}, {classify.peak_mb:.0f}",
        f"{startup_s:.0f}, {crops_per_second:.0f}, {pipeline.peak_mb:.0f}",
    ]


def main(
    data_directory: Annotated[
        Path | None, typer.Option("--pipeline-of", help="Measure only the input pipeline, on this dataset.")
    ] = None,
) -> None:
    if data_directory:
        print(json.dumps(measure_pipeline(data_directory)))
    else:
        print(format_markdown_table(HEADER, [measure_case(image_count, size) for image_count, size in CASES]))


if __name__ == "__main__":
    typer.run(main)
