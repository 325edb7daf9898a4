"""Writes a run's results as every export and the report, and loads them back."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from firenet_tf.errors import InputError
from firenet_tf.flight.review.decisions import DECISIONS_FILE, apply_decisions, is_active
from firenet_tf.flight.stored_results import (
    CoverageFile,
    EventsFile,
    PerimetersFile,
    SummaryFile,
    read_stored_file,
    rebuild_sources,
)
from firenet_tf.flight.writers.geopackage import encode_geopackage
from firenet_tf.flight.writers.gis import REVIEW_FIELDS, format_csv, format_events_geojson, format_layer_geojson
from firenet_tf.flight.writers.gpx import format_gpx
from firenet_tf.flight.writers.kml import encode_kmz, format_kml
from firenet_tf.flight.writers.report import ReportOptions, write_report
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.geo.coordinates import format_mgrs
from firenet_tf.mapping.layers import Feature, MapLayers
from firenet_tf.mapping.times import find_time_range
from firenet_tf.utils.files import write_atomically

DETECTIONS_FILE = "detections.jsonl"
EVENTS_FILE = "events.geojson"
PERIMETERS_FILE = "perimeters.geojson"
COVERAGE_FILE = "coverage.geojson"
GAPS_FILE = "gaps.geojson"
CHANGES_FILE = "changes.geojson"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"

_EXPORTERS: dict[str, Callable[[RunResults, Path], str | bytes | None]] = {
    EVENTS_FILE: lambda results, _: format_events_geojson(results),
    "events.kml": lambda results, _: format_kml(results),
    "events.csv": lambda results, _: format_csv(results),
    "events.gpx": lambda results, _: format_gpx(results),
    "events.kmz": encode_kmz,
    "events.gpkg": lambda results, _: encode_geopackage(results),
    PERIMETERS_FILE: lambda results, _: format_layer_geojson(results, results.layers.perimeters),
    COVERAGE_FILE: lambda results, _: _format_coverage(results, results.layers.coverage),
    GAPS_FILE: lambda results, _: (
        _format_coverage(results, results.layers.gaps) if results.layers.search_area else None
    ),
    CHANGES_FILE: lambda results, _: _format_changes(results),
    SUMMARY_FILE: lambda results, _: _format_summary(results),
}
"""Exporters by file name. Each takes the results and their directory, and returns the content or None."""
RESULT_FILES = (DETECTIONS_FILE, *_EXPORTERS, REPORT_FILE)


def write_results(
    directory: Path,
    results: RunResults,
    report_options: ReportOptions | None = None,
    catch_errors: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> RunResults:
    """Apply the review decisions in `directory`, and write each file atomically. Return the reviewed results.

    `catch_errors` is entered with each file's name, and may suppress that file's failure.
    """
    with catch_errors(DECISIONS_FILE):
        results = apply_decisions(directory, results)
    results = _complete_results(results)
    for name, export in _EXPORTERS.items():
        with catch_errors(name):
            _write_export(directory / name, export(results, directory))
    with catch_errors(REPORT_FILE):
        write_report(directory / REPORT_FILE, results, report_options)
    return results


def load_results(directory: Path) -> RunResults:
    """Return the results in `directory`. Those from before FireNet 0.6 have no layers. Raises `InputError`."""
    if not (directory / EVENTS_FILE).is_file():
        raise InputError(f"{directory} has no {EVENTS_FILE}; give the --out directory of `firenet predict`")
    events_file, content = read_stored_file(directory / EVENTS_FILE, EventsFile)
    events = [feature["properties"] for feature in content["features"]]
    if len({event["id"] for event in events}) < len(events):
        raise InputError(f"{directory / EVENTS_FILE} has several events with the same id")
    summary = _load_summary(directory, events)
    layers = MapLayers(
        perimeters=_load_features(directory / PERIMETERS_FILE, PerimetersFile),
        coverage=_load_features(directory / COVERAGE_FILE, CoverageFile),
        footprints=summary.footprints,
        search_area=summary.search_area,
        gaps=summary.gaps,
        changes=summary.changes,
        covered_fraction=summary.covered_fraction,
    )
    results = RunResults(
        is_finished=events_file.finished,
        events=events,
        unconfirmed=events_file.unconfirmed,
        unconfirmed_omitted_count=events_file.unconfirmed_omitted,
        not_examined=events_file.not_examined,
        undelivered_alerts=events_file.undelivered_alerts,
        write_errors=summary.write_errors,
        warnings=summary.warnings,
        sources=summary.sources,
        layers=layers,
        start_time=summary.start_time,
        end_time=summary.end_time,
    )
    return _complete_results(results)


def _load_summary(directory: Path, events: Sequence[Mapping[str, Any]]) -> SummaryFile:
    if (directory / SUMMARY_FILE).is_file():
        return read_stored_file(directory / SUMMARY_FILE, SummaryFile)[0]
    start_time, end_time = find_time_range(event[name] for event in events for name in ("first_seen", "last_seen"))
    return SummaryFile(sources=rebuild_sources(directory / DETECTIONS_FILE), start_time=start_time, end_time=end_time)


def _load_features(path: Path, model: type[PerimetersFile | CoverageFile]) -> list[Feature]:
    return read_stored_file(path, model)[1]["features"] if path.is_file() else []


def _complete_results(results: RunResults) -> RunResults:
    """Give each event `mgrs` and the review fields, and copy the latter to its perimeter and its change."""
    events = [_complete_event(event) for event in results.events]
    events_by_id = {event["id"]: event for event in events}
    layers = replace(
        results.layers,
        perimeters=[_add_review_fields(feature, events_by_id) for feature in results.layers.perimeters],
        changes=[_add_review_fields(feature, events_by_id) for feature in results.layers.changes],
    )
    return replace(results, events=events, layers=layers)


def _complete_event(event: dict[str, Any]) -> dict[str, Any]:
    mgrs = None if event["lat"] is None else event.get("mgrs") or format_mgrs(event["lat"], event["lon"])
    return {**event, "mgrs": mgrs, **{name: event.get(name) for name in REVIEW_FIELDS}}


def _add_review_fields(feature: Feature, events_by_id: Mapping[int, Mapping[str, Any]]) -> Feature:
    """A feature is dismissed or excluded only if all of its events are, and confirmed if any is."""
    properties = feature["properties"]
    events = [events_by_id[event_id] for event_id in properties["events"] if event_id in events_by_id]
    if not events:
        return feature
    primary_event = max(events, key=lambda event: (is_active(event), event["review"] == "confirmed"))
    notes = "; ".join(dict.fromkeys(event["note"] for event in events if event["note"]))
    review_fields = {
        "review": primary_event["review"],
        "note": notes or None,
        "excluded_by": primary_event["excluded_by"],
    }
    return {**feature, "properties": {**properties, **review_fields}}


def _write_export(path: Path, content: str | bytes | None) -> None:
    if content is not None:
        with write_atomically(path) as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)


def _format_coverage(results: RunResults, features: Sequence[Feature]) -> str:
    return format_layer_geojson(results, features, covered_fraction=results.layers.covered_fraction)


def _format_changes(results: RunResults) -> str | None:
    return format_layer_geojson(results, results.layers.changes) if results.layers.changes else None


def _format_summary(results: RunResults) -> str:
    values = {"format_version": 1, **vars(results), **vars(results.layers)}
    return json.dumps({name: values[name] for name in SummaryFile.model_fields}, default=vars)
