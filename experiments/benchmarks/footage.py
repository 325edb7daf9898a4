"""Measures the throughput and peak memory of `firenet predict` on generated H.264 video. It needs GNU time.

python experiments/benchmarks/footage.py [--hour]
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from experiments.benchmarks.synthetic_inputs import Size, write_video
from experiments.benchmarks.utils import format_markdown_table, measure_command


class VideoCase(NamedTuple):
    """The parameters of a generated video, and the options of `firenet predict` for it."""

    size: Size
    frame_rate: int
    bit_rate_mbps: int
    duration_s: int
    options: tuple[str, ...] = ()


THROUGHPUT_CASES = [
    VideoCase((1920, 1080), frame_rate=30, bit_rate_mbps=35, duration_s=20, options=("--fps", "30")),
    VideoCase((1920, 1080), frame_rate=30, bit_rate_mbps=35, duration_s=20),
    VideoCase((5120, 2700), frame_rate=50, bit_rate_mbps=200, duration_s=30),
]
"""Cases at the bit rates that drones record."""
LONG_CASES = [
    VideoCase((1920, 1080), frame_rate=5, bit_rate_mbps=2, duration_s=duration_s, options=("--fps", "0.5"))
    for duration_s in (360, 3600)
]


def count_processed_frames(output_directory: Path) -> int:
    with (output_directory / "detections.jsonl").open(encoding="utf-8") as lines:
        return sum("regions" in json.loads(line) for line in lines)


def measure_case(case: VideoCase) -> list[str]:
    """Return the table row for `case`."""
    with TemporaryDirectory() as temporary_directory:
        video_path = Path(temporary_directory, "video.mp4")
        output_directory = Path(temporary_directory, "results")
        write_video(video_path, case.size, case.frame_rate, case.bit_rate_mbps, case.duration_s)
        measurement = measure_command("predict", video_path, "--out", output_directory, *case.options)
        frame_count = count_processed_frames(output_directory)
    width, height = case.size
    return [
        f"{width}×{height}, {case.frame_rate} fps",
        " ".join(case.options),
        str(case.duration_s),
        f"{measurement.seconds:.1f}",
        f"{frame_count / case.duration_s:.1f}",
        f"{measurement.peak_mb:.0f}",
    ]


def main(
    hour: Annotated[bool, typer.Option(help="Compare the peak memory for six minutes and for one hour.")] = False,
) -> None:
    cases = LONG_CASES if hour else THROUGHPUT_CASES
    header = ("video", "options", "duration, s", "wall time, s", "frames processed per second of video", "peak MB")
    print(format_markdown_table(header, [measure_case(case) for case in cases]))


if __name__ == "__main__":
    typer.run(main)
