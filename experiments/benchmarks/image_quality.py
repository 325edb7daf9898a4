"""Measures the image quality check: its rejection rate on real images, and its cost relative to detection.

python experiments/benchmarks/image_quality.py CORPUS_DIRECTORY [--no-rate]
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import av
import cv2
import numpy as np
import typer

from experiments.benchmarks.utils import Timer, format_markdown_table
from firenet_tf import Detector, InputError
from firenet_tf.data.loading import load_public_dataset
from firenet_tf.imaging.io import read_image
from firenet_tf.imaging.quality import check_image_quality
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.parallel import get_default_thread_count, map_parallel
from firenet_tf.video.freeze import FreezeDetector

IMAGE_SIZES = {"640×480 photo": (640, 480), "1080p frame": (1920, 1080), "12-megapixel photo": (4000, 3000)}
TIMED_IMAGE_COUNT = 20
REPEAT_COUNT = 2
VIDEO_FPS = 30
PROCESSED_FPS = 5
PAN_PX_PER_FRAME = {"moving": 4, "still": 0}


def measure_min_duration_ms(function: Callable[..., object], *arguments: object) -> float:
    timer = Timer()
    for _ in range(REPEAT_COUNT):
        with timer:
            function(*arguments)
    return 1000 * min(timer.durations_s)


def format_overhead_row(title: str, check_ms: float, detect_ms: float) -> list[str]:
    return [title, f"{check_ms:.2f}", f"{detect_ms:.1f}", f"{check_ms / detect_ms:.2%}"]


def measure_image_overhead(paths: Sequence[Path], detector: Detector) -> list[list[str]]:
    """Return a table row for each of `IMAGE_SIZES`, with the mean times of the images at `paths`."""
    input_px = detector.runner.metadata.input_px
    rows = []
    for title, size in IMAGE_SIZES.items():
        check_times_ms = []
        detect_times_ms = []
        for path in paths:
            image = cv2.resize(read_image(path), size)
            model_input = resize_image(image, input_px, input_px)
            check_times_ms.append(measure_min_duration_ms(check_image_quality, image, model_input))
            detect_times_ms.append(measure_min_duration_ms(detector.detect, image))
        rows.append(format_overhead_row(title, fmean(check_times_ms), fmean(detect_times_ms)))
    return rows


def measure_freeze_overhead(path: Path, detector: Detector) -> list[list[str]]:
    """Return table rows for 1 s of 1080p video, in which `FreezeDetector` sees every frame and `detector` only some."""
    image = cv2.resize(read_image(path), IMAGE_SIZES["1080p frame"])
    detect_ms = PROCESSED_FPS * measure_min_duration_ms(detector.detect, image)

    def check_frames(frames: Sequence[av.VideoFrame]) -> None:
        freeze_detector = FreezeDetector()
        for index, frame in enumerate(frames):
            freeze_detector.check_frame(frame, index / VIDEO_FPS)

    rows = []
    for motion, step_px in PAN_PX_PER_FRAME.items():
        images = (np.roll(image, index * step_px, axis=1) for index in range(VIDEO_FPS))
        frames = [av.VideoFrame.from_ndarray(panned, format="rgb24").reformat(format="yuv420p") for panned in images]
        title = f"freeze check, 1 s of {motion} 1080p video with {PROCESSED_FPS} detections"
        rows.append(format_overhead_row(title, measure_min_duration_ms(check_frames, frames), detect_ms))
    return rows


def print_rejection_rate(paths: Sequence[Path], input_px: int) -> None:
    """Print each of `paths` that the check rejects for a model with input size `input_px`, and their fraction."""

    def check_file(path: Path) -> None:
        image = read_image(path)
        check_image_quality(image, resize_image(image, input_px, input_px))

    results = map_parallel(check_file, paths, get_default_thread_count())
    rejections = [f"{path}: {result}" for path, result in results if isinstance(result, InputError)]
    print(*rejections, sep="\n")
    print(f"rejected {len(rejections)} of {len(paths):,} images ({len(rejections) / len(paths):.3%})")


def main(
    corpus_directory: Path,
    rate: Annotated[bool, typer.Option(help="Also measure the rejection rate on every image.")] = True,
) -> None:
    paths = [example.image for example in load_public_dataset(corpus_directory).examples]
    detector = Detector(check_quality=False)
    rows = measure_image_overhead(paths[:: len(paths) // TIMED_IMAGE_COUNT], detector)
    rows += measure_freeze_overhead(paths[0], detector)
    print(format_markdown_table(("input", "check, ms", "detection, ms", "overhead"), rows), flush=True)
    if rate:
        print_rejection_rate(paths, detector.runner.metadata.input_px)


if __name__ == "__main__":
    typer.run(main)
