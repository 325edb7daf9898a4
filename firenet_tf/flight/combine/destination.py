"""The output directory of a comparison or a merge, which stays complete if the input directories are removed."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firenet_tf.errors import InputError
from firenet_tf.flight.results import DETECTIONS_FILE, load_results
from firenet_tf.flight.review.decisions import apply_decisions
from firenet_tf.flight.review.exclusions import ExclusionZone, add_exclusion_zones, load_exclusion_zones
from firenet_tf.flight.writers.directory import STATE_DIRECTORY, rotate_results
from firenet_tf.flight.writers.gis import find_media_file
from firenet_tf.flight.writers.json_lines import JsonLinesWriter, LogPosition, read_json_lines
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.utils.files import OUTPUT_MARKER, find_unused_path, lock_directory

IMAGE_FIELDS = ("picture", "crop", "thermal_picture")


@dataclass(frozen=True)
class StoredFlight:
    name: str
    directory: Path
    results: RunResults
    exclusion_zones: list[ExclusionZone]


def load_flights(directories: Sequence[Path], output_directory: Path) -> list[StoredFlight]:
    """Load the reviewed results in each of `directories`. Raises `InputError`."""
    resolved = [directory.resolve() for directory in directories]
    if output_directory.resolve() in resolved:
        raise InputError(f"--out {output_directory} is one of the inputs; give another directory")
    if len(set(resolved)) < len(resolved):
        raise InputError("the same directory is given twice")
    has_unique_names = len({directory.name for directory in resolved}) == len(resolved)
    flights = []
    for directory, absolute in zip(directories, resolved, strict=True):
        results = apply_decisions(directory, load_results(directory))
        if not (directory / DETECTIONS_FILE).is_file():
            raise InputError(f"{directory} has no {DETECTIONS_FILE}")
        name = absolute.name if has_unique_names else str(directory)
        flights.append(StoredFlight(name, directory, results, load_exclusion_zones(directory)))
    return flights


class Destination:
    def __init__(self, directory: Path, detections: JsonLinesWriter) -> None:
        self._directory = directory
        self._detections = detections

    def copy_images(self, flight: StoredFlight, entry: Mapping[str, Any]) -> dict[str, Any]:
        """Return `entry`, an event or an unconfirmed detection of `flight`, with the paths of its images' copies."""
        return {**entry, **{name: self._copy_image(flight, entry[name]) for name in IMAGE_FIELDS if name in entry}}

    def copy_lines(
        self,
        flight: StoredFlight,
        event_ids: Mapping[int, int],
        on_line: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        """Append the lines of `flight` to `detections.jsonl`, with the new IDs in `event_ids`."""
        path = flight.directory / DETECTIONS_FILE
        try:
            for line in read_json_lines(path):
                for region in line.get("regions", ()):
                    region["event"] = event_ids.get(region["event"])
                if "overlay" in line:
                    line["overlay"] = self.link_overlay(flight, line["overlay"])
                self._detections.append(line)
                if on_line:
                    on_line(line)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path} has a line that FireNet did not write") from error

    def link_overlay(self, flight: StoredFlight, overlay: str | None) -> str | None:
        """Return the relative path to an overlay of `flight`. Overlays are too large to copy."""
        return overlay and Path(os.path.relpath((flight.directory / overlay).resolve(), self._directory)).as_posix()

    def _copy_image(self, flight: StoredFlight, relative_path: str | None) -> str | None:
        source = find_media_file(flight.directory, relative_path)
        if not source:
            return None
        target = find_unused_path(self._directory / "events" / source.name)
        shutil.copyfile(source, target)
        return f"events/{target.name}"


@contextmanager
def open_destination(
    directory: Path, flights: Sequence[StoredFlight], warn: Callable[[str], None]
) -> Iterator[Destination]:
    """Lock `directory`, keep its earlier results under a number, and give it the exclusion zones of `flights`."""
    with lock_directory(directory):
        shutil.rmtree(directory / STATE_DIRECTORY, ignore_errors=True)
        if rotated_path := rotate_results(directory):
            warn(f"The earlier results are now {rotated_path} and the files of its number")
        if not (directory / "events").exists():
            (directory / "events").mkdir()
            (directory / "events" / OUTPUT_MARKER).touch()
        add_exclusion_zones(directory, [zone for flight in flights for zone in flight.exclusion_zones])
        with closing(JsonLinesWriter(directory / DETECTIONS_FILE, LogPosition())) as detections:
            yield Destination(directory.resolve(), detections)
