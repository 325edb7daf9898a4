"""The files of the output directory. No earlier result is overwritten, and no failed write ends the run."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from shapely.geometry.base import BaseGeometry

from firenet_tf.flight.results import DETECTIONS_FILE, PERIMETERS_FILE, RESULT_FILES, write_results
from firenet_tf.flight.review.decisions import REVIEW_FILES
from firenet_tf.flight.writers.formatting import describe_exception
from firenet_tf.flight.writers.json_lines import JsonLinesWriter, LogPosition, read_json_lines, rewrite_json_lines
from firenet_tf.flight.writers.report import ReportOptions
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.mapping.builder import MapBuilder
from firenet_tf.utils.files import OUTPUT_MARKER, write_durably
from firenet_tf.utils.typing import ImageArray

STATE_DIRECTORY = ".resume"
RESERVATIONS_FILE = "reservations.jsonl"
MEDIA_DIRECTORIES = ("overlays", "events", "unconfirmed", "videos")
MAX_STEM_LENGTH = 50
"""Characters: at up to four bytes each, still within a file name's 255."""


class OutputDirectory:
    """Continues from `position` in `detections.jsonl`, and deletes what was written for inputs not in `completed`.

    `warn` is called once for each output that cannot be written; `write_errors` keeps the messages.
    `search_area` is in degrees, from `read_search_area`.
    """

    def __init__(
        self,
        path: Path,
        position: LogPosition,
        completed: Collection[str],
        warn: Callable[[str], None],
        search_area: BaseGeometry | None = None,
        report_options: ReportOptions | None = None,
    ) -> None:
        self.path = path
        self.write_errors: dict[str, str] = {}
        self.detections = JsonLinesWriter(path / DETECTIONS_FILE, position)
        self._warn = warn
        self._used_names: dict[str, set[str]] = {}
        self._repeat_counts: Counter[tuple[str, str]] = Counter()
        self._reservations: JsonLinesWriter | None = None
        with self.catch_write_errors(STATE_DIRECTORY):
            self._roll_back_reservations(completed)
        self._report_options = report_options
        self._map = MapBuilder(search_area)
        for line in read_json_lines(path / DETECTIONS_FILE):
            self._map_line(line)

    @contextmanager
    def catch_write_errors(self, output_name: str) -> Iterator[None]:
        """Record a failure of the block, including an encoder's, so that detection and alerts continue."""
        try:
            yield
        except Exception as error:
            if output_name not in self.write_errors:
                self.write_errors[output_name] = f"cannot write {self.path / output_name}: {describe_exception(error)}"
                self._warn(f"error: {self.write_errors[output_name]}")

    def write_line(self, line: dict[str, Any]) -> None:
        with self.catch_write_errors(DETECTIONS_FILE):
            self.detections.append(line)
        self._map_line(line)

    def reserve_path(self, subdirectory: str, stem: str, suffix: str, input_name: str) -> str | None:
        """Return a relative path that is unused in any letter case, or None if `subdirectory` cannot be created."""
        with self.catch_write_errors(subdirectory):
            used_names = self._get_used_names(subdirectory)
            stem = stem[:MAX_STEM_LENGTH]
            name = stem + suffix
            while name.casefold() in used_names:
                self._repeat_counts[subdirectory, stem] += 1
                name = f"{stem}.{self._repeat_counts[subdirectory, stem]}{suffix}"
            used_names.add(name.casefold())
            with self.catch_write_errors(STATE_DIRECTORY):
                if self._reservations:
                    self._reservations.append({"directory": subdirectory, "name": name, "input": input_name})
            return f"{subdirectory}/{name}"
        return None

    def write_image(self, relative_path: str | None, render: Callable[[], ImageArray], quality: int = 80) -> str | None:
        """Return `relative_path`, a result of `reserve_path`, if the JPEG was written. Thread-safe."""
        if relative_path:
            with self.catch_write_errors(Path(relative_path).parent.name):
                write_durably(self.path / relative_path, encode_jpeg(render(), quality))
                return relative_path
        return None

    def add_map_layers(self, results: RunResults) -> RunResults:
        """Return `results` with the layers and the time range of the lines written so far."""
        results = replace(results, start_time=self._map.start_time, end_time=self._map.end_time)
        with self.catch_write_errors(PERIMETERS_FILE):
            counts = self._map.count_overlapping_photos(results.events)
            events = [
                event | {"overlapping_photos": count} for event, count in zip(results.events, counts, strict=True)
            ]
            results = replace(results, events=events, layers=self._map.get_layers())
        return results

    def write_results(self, results: RunResults) -> RunResults:
        """Write every export and the report. Return `results` with the layers and the review decisions."""
        return write_results(self.path, self.add_map_layers(results), self._report_options, self.catch_write_errors)

    def close(self) -> None:
        self.detections.close()
        if self._reservations:
            self._reservations.close()

    def _map_line(self, line: dict[str, Any]) -> None:
        with self.catch_write_errors(PERIMETERS_FILE):
            self._map.add_line(line)

    def _get_used_names(self, subdirectory: str) -> set[str]:
        if subdirectory not in self._used_names:
            directory = self.path / subdirectory
            if not directory.exists():
                directory.mkdir()
                (directory / OUTPUT_MARKER).touch()
            self._used_names[subdirectory] = {path.name.casefold() for path in directory.iterdir()}
        return self._used_names[subdirectory]

    def _roll_back_reservations(self, completed: Collection[str]) -> None:
        log_path = self.path / STATE_DIRECTORY / RESERVATIONS_FILE
        log_path.parent.mkdir(exist_ok=True)
        kept = []
        for record in read_json_lines(log_path):
            if record["input"] in completed:
                kept.append(record)
            elif record["directory"] in MEDIA_DIRECTORIES:
                name = Path(record["name"]).name  # The log must not be able to name a file elsewhere.
                (self.path / record["directory"] / name).unlink(missing_ok=True)
        for record in kept:  # A photo that could not be read has a reserved name and no file.
            self._get_used_names(record["directory"]).add(record["name"].casefold())
        self._reservations = rewrite_json_lines(log_path, kept)


def rotate_results(directory: Path) -> Path | None:
    """Give an earlier run's files one number, as in `detections.1.jsonl`. Return the first one's new path."""
    files = [directory / name for name in (*RESULT_FILES, *REVIEW_FILES)]
    number = next(n for n in count(1) if not any(file.with_stem(f"{file.stem}.{n}").exists() for file in files))
    moved = [file.rename(file.with_stem(f"{file.stem}.{number}")) for file in files if file.exists()]
    return moved[0] if moved else None
