"""Measures the time and peak memory of `firenet predict` on batches of generated photos. It needs GNU time.

python experiments/benchmarks/commands.py
"""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import typer

from experiments.benchmarks.synthetic_inputs import Size, write_photos
from experiments.benchmarks.utils import CommandMeasurement, format_markdown_table, measure_command

SMALL_SIZE = (640, 480)
FULL_SIZE = (5280, 3956)
CASES = ((1, SMALL_SIZE), (1, FULL_SIZE), (200, SMALL_SIZE), (2000, SMALL_SIZE), (4, FULL_SIZE), (40, FULL_SIZE))
"""The number of photos, and their size."""
REPEAT_COUNT = 3


def measure_predict(photo_directory: Path) -> CommandMeasurement:
    with TemporaryDirectory() as output_directory:
        return measure_command("predict", photo_directory, "--out", output_directory)


def measure_case(photo_count: int, size: Size) -> list[str]:
    """Return the table row for `photo_count` photos of `size`."""
    with TemporaryDirectory() as photo_directory:
        write_photos(Path(photo_directory), photo_count, size)
        measurements = [measure_predict(Path(photo_directory)) for _ in range(REPEAT_COUNT)]
    seconds = median(measurement.seconds for measurement in measurements)
    peak_mb = max(measurement.peak_mb for measurement in measurements)
    width, height = size
    return [f"{photo_count:,}", f"{width}×{height}", f"{seconds:.2f}", f"{peak_mb:.0f}"]


def main() -> None:
    header = ("photos", "size", f"seconds, median of {REPEAT_COUNT}", "peak MB")
    print(format_markdown_table(header, [measure_case(photo_count, size) for photo_count, size in CASES]))


if __name__ == "__main__":
    typer.run(main)
