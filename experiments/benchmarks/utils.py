"""Timing, memory measurement and table formatting for all benchmarks.

It imports only the standard library, because the baselines' environment uses it too.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, median, stdev
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

FIRENET_COMMAND = (sys.executable, "-m", "firenet_tf")


class Timer:
    """A reusable context manager that appends the wall-clock duration of each `with` block to `durations_s`."""

    def __init__(self) -> None:
        self.durations_s: list[float] = []
        self._start_s = 0.0

    def __enter__(self) -> None:
        self._start_s = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.durations_s.append(time.perf_counter() - self._start_s)

    @property
    def median_ms(self) -> float:
        return 1000 * median(self.durations_s)


class CommandMeasurement(NamedTuple):
    """The wall-clock time, peak resident memory and standard output of a process."""

    seconds: float
    peak_mb: float
    stdout: str


def measure_command(*arguments: object) -> CommandMeasurement:
    """Measure `firenet` with `arguments`, and exit if it fails."""
    return measure_process(*FIRENET_COMMAND, *arguments)


def measure_process(*command: object) -> CommandMeasurement:
    """Measure `command`, and exit if it fails.

    It runs under GNU time, because a direct child of this process would inherit its peak memory.
    """
    arguments = [str(argument) for argument in command]
    with NamedTemporaryFile() as report_file:
        timed_command = ["time", "-f", "%e %M", "-o", report_file.name, *arguments]
        process = subprocess.run(timed_command, capture_output=True, text=True, check=False)
        if process.returncode:
            sys.exit(f"{' '.join(arguments)} exited with status {process.returncode}:\n{process.stderr}")
        seconds, peak_kb = Path(report_file.name).read_text().split()[-2:]
    return CommandMeasurement(float(seconds), int(peak_kb) / 1000, process.stdout)


def train_or_load_run(
    experiment_name: str, data: str, run_directory: Path, overrides: Iterable[str], corpus: Path | None
) -> dict[str, Any]:
    """Return the `figures.json` of `run_directory`, after training or resuming the run if it is unfinished.

    `data`, `overrides` and `corpus` are the values of `firenet train`'s `--data`, `--set` and `--corpus`.
    """
    report_path = run_directory / "report.html"
    if not report_path.exists():
        command = [*FIRENET_COMMAND, "train", experiment_name, "--data", data, "--out", str(run_directory)]
        command += [f"--set={override}" for override in overrides]
        if corpus:
            command += ["--corpus", str(corpus)]
        # A finished run exits with 1 if one of its exports is rejected, so only the report shows success.
        subprocess.run(command, stdout=sys.stderr, check=False)
    if not report_path.exists():
        sys.exit(f"the training run in {run_directory} failed")
    return json.loads((run_directory / "figures.json").read_bytes())


def format_mean_and_deviation(values: Sequence[float], number_format: str) -> str:
    """Return the mean of `values` and, if there are several, their standard deviation."""
    mean = format(fmean(values), number_format)
    return f"{mean} ± {stdev(values):{number_format.removeprefix('+')}}" if len(values) > 1 else mean


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` under the column titles `header` as a Markdown table, ending in a newline."""

    def format_row(cells: Sequence[object]) -> str:
        return f"| {' | '.join(map(str, cells))} |\n"

    separator = "|---" * len(header) + "|\n"
    return format_row(header) + separator + "".join(map(format_row, rows))
