"""Compares the latency of `Detector.detect`, from pixels to regions, with the forward pass of baseline models.

python experiments/benchmarks/speed.py [--data public]

The baselines run in a worker process in their own virtual environment. All models take turns in short bursts, so that
a change in the machine's load affects them equally.
"""

import json
import os
import subprocess
import time
import venv
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from experiments.benchmarks.speed_baselines import INPUT_SIZE_PX
from experiments.benchmarks.utils import Timer, format_markdown_table
from firenet_tf import Detector, read_picture
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.data.augmentation.copy_paste import extract_patches
from firenet_tf.data.dataset import Example
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.robustness.synthetic_scenes import (
    add_small_flames,
    generate_distant_fires,
    select_backgrounds,
)
from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.console import console
from firenet_tf.utils.typing import ImageArray

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
REQUIREMENTS_PATH = Path(__file__).with_name("baseline_requirements.txt")
DEFAULT_BASELINE_ENVIRONMENT = REPOSITORY_ROOT / ".venv-peers"
WORKER_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "1",
    "YOLO_VERBOSE": "false",
    "PYTHONWARNINGS": "ignore",
    "CI": "true",
}
IMAGE_COUNT = 100
WARMUP_CALL_COUNT = 3
TIMED_CALL_COUNT = 10
COOLDOWN_S = 0.15
"""Each runtime's threads busy-wait for a while after a call, and would slow the next runtime down."""

BaselineEnvironment = Annotated[Path, typer.Option("--peers", help="The baselines' virtual environment.")]


def install_baselines(environment_directory: Path) -> Path:
    """Create the virtual environment if it is missing, install the baselines in it, and return its interpreter."""
    python_path = environment_directory.absolute() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python_path.exists():
        console.print(f"Installing the baselines, several GB, in {environment_directory}")
        venv.create(environment_directory, with_pip=True)
    subprocess.run([python_path, "-m", "pip", "install", "--quiet", "-r", REQUIREMENTS_PATH], check=True)
    return python_path


def resize_to_input(image: ImageArray) -> ImageArray:
    return resize_image(image, INPUT_SIZE_PX, INPUT_SIZE_PX)


def load_images(examples: Sequence[Example]) -> list[ImageArray]:
    """Return up to `IMAGE_COUNT` images of `examples`, at the input size."""
    return [resize_to_input(read_picture(example.image)) for example in subsample(examples, IMAGE_COUNT)]


def group_images_by_content(examples: Sequence[Example]) -> dict[str, list[ImageArray]]:
    """Return images at the input size by their content, which determines how often the second stage runs."""
    negatives = [example for example in examples if example.is_negative]
    smoke_examples = [example for example in examples if example.annotation_types.get("smoke") == "mask"]
    fire_examples = [example for example in examples if example.annotation_types.get("fire") == "mask"]
    distant_fire_scenes = (render_scene() for _, render_scene in generate_distant_fires(examples, IMAGE_COUNT))
    flame_patches = extract_patches(fire_examples, "fire")
    backgrounds = select_backgrounds(examples) if flame_patches else []
    small_flame_images = [image.copy() for image in load_images(backgrounds)]
    for seed, image in enumerate(small_flame_images):
        add_small_flames(image, flame_patches, seed)
    images_by_content = {
        "no fire": load_images(negatives),
        "smoke": load_images(smoke_examples),
        "flames": load_images(fire_examples),
        "distant fire, generated": [resize_to_input(image) for image, _ in distant_fire_scenes],
        "nine small flames, generated": small_flame_images,
    }
    return {content: images for content, images in images_by_content.items() if images}


def time_detector(detector: Detector, images: Iterable[ImageArray]) -> list[float]:
    """Return the seconds that `detector` takes on each of `images`."""
    timer = Timer()
    for image in images:
        with timer:
            detector.detect(image)
    return timer.durations_s


def compare_latency(
    cases: Mapping[str, tuple[Detector, Sequence[ImageArray]]],
    threads: int,
    round_count: int,
    baseline_environment: Path,
) -> dict[str, list[float]]:
    """Time each detector of `cases` on its images, and each baseline on `threads` threads, in `round_count` bursts.

    Print the table, and return the seconds of every timed call by row name.
    """
    image_cycles = {name: cycle(images) for name, (_, images) in cases.items()}
    durations_s: dict[str, list[float]] = defaultdict(list)
    call_count = WARMUP_CALL_COUNT + TIMED_CALL_COUNT
    with subprocess.Popen(
        [install_baselines(baseline_environment), "-m", "experiments.benchmarks.speed_baselines", str(threads)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=REPOSITORY_ROOT,
        env=os.environ | WORKER_VARIABLES,
    ) as worker:
        assert worker.stdout
        baseline_names = json.loads(worker.stdout.readline())
        for name in [*cases, *baseline_names] * round_count:
            time.sleep(COOLDOWN_S)
            if name in cases:
                detector, _ = cases[name]
                burst_durations_s = time_detector(detector, islice(image_cycles[name], call_count))
            else:
                print(json.dumps([name, call_count]), file=worker.stdin, flush=True)
                burst_durations_s = json.loads(worker.stdout.readline())
            durations_s[name] += burst_durations_s[WARMUP_CALL_COUNT:]
    print(f"{INPUT_SIZE_PX}×{INPUT_SIZE_PX}, {threads} threads, {round_count * TIMED_CALL_COUNT} calls each\n")
    print(format_latency_table(durations_s, baseline_names))
    return durations_s


def format_latency_table(durations_s: Mapping[str, Sequence[float]], baseline_names: Sequence[str]) -> str:
    means_ms = {name: 1000 * np.mean(durations) for name, durations in durations_s.items()}
    fastest_baseline_ms = min(means_ms[name] for name in baseline_names)
    rows = []
    for name, mean_ms in means_ms.items():
        low_ms, high_ms = 1000 * np.percentile(durations_s[name], [10, 90])
        rows.append((name, f"{mean_ms:.1f}", f"{low_ms:.1f} to {high_ms:.1f}", f"{fastest_baseline_ms / mean_ms:.2f}"))
    header = ("model", "mean ms", "10th to 90th percentile", "speedup over the fastest baseline")
    return format_markdown_table(header, rows)


def main(
    data: options.Data = "sample",
    corpus: options.Corpus = None,
    model: options.Model = None,
    threads: Annotated[int, typer.Option(min=1)] = 2,
    round_count: Annotated[int, typer.Option("--rounds", min=1)] = 20,
    baseline_environment: BaselineEnvironment = DEFAULT_BASELINE_ENVIRONMENT,
) -> None:
    detector = Detector(model, threads=threads)
    with open_dataset(data, corpus) as dataset:
        print(f"On {dataset.description}")
        _, examples = dataset.select_evaluation_split(None)
        images_by_content = group_images_by_content(examples)
    cases = {f"FireNet, {content}": (detector, images) for content, images in images_by_content.items()}
    compare_latency(cases, threads, round_count, baseline_environment)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
