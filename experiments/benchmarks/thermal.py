"""Measures the thermal package: latency, temperature error, and false recognition of visible images.

    python experiments/benchmarks/thermal.py SAMPLE_DIRECTORY [--baseline-python PYTHON] [--corpus DIRECTORY]

SAMPLE_DIRECTORY is searched for radiometric files. PYTHON is the interpreter of a separate environment with
dji-thermal-cli, which is AGPL: it is only ever run as a black box, in its own process, and alternates with FireNet.
"""

import argparse
import json
import random
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from experiments.benchmarks.utils import Timer, format_markdown_table
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import IMAGE_SUFFIXES, read_image
from firenet_tf.thermal import HotspotDetector, read_thermal
from firenet_tf.thermal.colormaps import GRAY_PALETTES
from firenet_tf.thermal.palettes import recognize_thermal_image

REPEAT_COUNT = 7
BASELINE_PROGRAM = f"""
import statistics, sys, timeit
import dji_thermal_cli, numpy
path, output_path = sys.argv[1:]
numpy.save(output_path, dji_thermal_cli.measure(path).temperature)
durations_s = timeit.repeat(lambda: dji_thermal_cli.measure(path).temperature, number=1, repeat={REPEAT_COUNT})
print(1000 * statistics.median(durations_s))
"""


def find_images(directory: Path) -> list[Path]:
    paths = directory.rglob("*", recurse_symlinks=True)
    return sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)


def measure_file(path: Path, baseline_python: Path | None) -> dict[str, float]:
    """Return the latencies and the largest temperature error for `path`, or nothing if it is not radiometric."""
    try:
        frame = read_thermal(path)
    except InputError:
        return {}
    if frame.unit == "intensity":
        return {}
    timer = Timer()
    for _ in range(REPEAT_COUNT):
        with timer:
            HotspotDetector().detect(read_thermal(path))
    metrics = {"latency_ms": timer.median_ms}
    if baseline_python:
        with TemporaryDirectory() as directory:
            output_path = Path(directory) / "temperatures.npy"
            command = [baseline_python, "-c", BASELINE_PROGRAM, path, output_path]
            process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
            if process.returncode == 0:  # It reads only DJI's formats.
                metrics["baseline_ms"] = json.loads(process.stdout)
                metrics["speedup"] = metrics["baseline_ms"] / timer.median_ms
                if frame.unit == "celsius":
                    metrics["error_k"] = float(np.abs(frame.values - np.load(output_path)).max())
    return metrics


def report_files(sample_directory: Path, baseline_python: Path | None) -> None:
    """Print a row for each subdirectory."""
    results: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
    for path in find_images(sample_directory):
        if metrics := measure_file(path, baseline_python):
            results[path.parent.name].append(metrics)
    rows = []
    for name, file_metrics in results.items():
        row = [name, str(len(file_metrics))]
        for key, aggregate in ("latency_ms", median), ("baseline_ms", median), ("speedup", min), ("error_k", max):
            values = [metrics[key] for metrics in file_metrics if key in metrics]
            row.append(f"{aggregate(values):.1f}" if values else "")
        rows.append(row)
    header = ["directory", "files", "bytes to regions, ms", "baseline, ms", "least speedup", "largest error, °C"]
    print(format_markdown_table(header, rows))


def report_false_recognitions(corpus_directory: Path, image_count: int) -> None:
    paths = find_images(corpus_directory)
    paths = [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg")]  # The PNG files are mostly masks.
    paths = [path for path in paths if "mask" not in path.parent.name.lower()]
    outcomes: Counter[str] = Counter()
    timer = Timer()
    for path in random.Random(0).sample(paths, min(image_count, len(paths))):
        rgb = read_image(path, 480)
        with timer:
            frame = recognize_thermal_image(rgb)
        outcomes["visible" if frame is None else "gray" if frame.palette in GRAY_PALETTES else "color"] += 1
        if frame:
            print(f"{frame.palette}: {path}")
    print(f"{dict(outcomes)}; median {timer.median_ms:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample_directory", type=Path)
    parser.add_argument("--baseline-python", type=Path)
    parser.add_argument("--corpus", type=Path, help="a directory of visible-light images")
    parser.add_argument("--image-count", type=int, default=10_000)
    arguments = parser.parse_args()
    report_files(arguments.sample_directory, arguments.baseline_python)
    if arguments.corpus:
        report_false_recognitions(arguments.corpus, arguments.image_count)


if __name__ == "__main__":
    main()
