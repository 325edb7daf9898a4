"""Writes a later flight's results with what changed since an earlier one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from firenet_tf.flight.combine.destination import Destination, StoredFlight, load_flights, open_destination
from firenet_tf.flight.results import CHANGES_FILE, write_results
from firenet_tf.flight.writers.gis import format_layer_geojson
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.mapping.changes import FlightFindings, compare_findings
from firenet_tf.mapping.layers import Feature
from firenet_tf.mapping.times import compute_elapsed_s


def compare_flights(
    earlier_directory: Path, later_directory: Path, output_directory: Path, warn: Callable[[str], None]
) -> RunResults:
    """The results have the later flight's events, and then the earlier events that it did not find again."""
    earlier, later = flights = load_flights([earlier_directory, later_directory], output_directory)
    id_offset = max((event["id"] for event in later.results.events), default=0)
    earlier_findings = _build_findings(earlier.results, id_offset)
    changes = compare_findings(earlier_findings, _build_findings(later.results, 0))
    statuses = {
        event_id: change["properties"]["status"] for change in changes for event_id in change["properties"]["events"]
    }
    for change in changes:
        change["properties"]["earlier_events"] = [i - id_offset for i in change["properties"]["earlier_events"]]
    unrevisited_perimeters = [
        perimeter
        for perimeter in earlier_findings.layers.perimeters
        if statuses.get(perimeter["properties"]["event"]) == "not_revisited"
    ]
    warnings = _list_warnings(earlier, later)
    for warning in warnings:
        warn(warning)
    with open_destination(output_directory, flights, warn) as destination:
        destination.copy_lines(later, {event["id"]: event["id"] for event in later.results.events})
        events = [
            destination.copy_images(flight, {**event, "change": statuses[event["id"]]})
            for flight, flight_events in ((later, later.results.events), (earlier, earlier_findings.events))
            for event in flight_events
            if event["id"] in statuses
        ]
        layers = replace(
            later.results.layers,
            perimeters=[*later.results.layers.perimeters, *unrevisited_perimeters],
            footprints=[_link_footprint(destination, later, feature) for feature in later.results.layers.footprints],
            changes=changes,
        )
        results = replace(
            later.results,
            events=events,
            unconfirmed=[destination.copy_images(later, detection) for detection in later.results.unconfirmed],
            warnings=[*later.results.warnings, *warnings],
            layers=layers,
        )
        if not changes:  # `write_results` cannot tell a comparison without fires from a run.
            (output_directory / CHANGES_FILE).write_text(format_layer_geojson(results, []))
        return write_results(output_directory, results)


def _build_findings(results: RunResults, id_offset: int) -> FlightFindings:
    """Add `id_offset` to each event ID. Events that an earlier comparison found to be gone are left out."""
    events = [{**event, "id": event["id"] + id_offset} for event in results.events if event.get("change") != "gone"]
    perimeters = [
        _update_properties(
            perimeter,
            {
                "event": perimeter["properties"]["event"] + id_offset,
                "events": [event_id + id_offset for event_id in perimeter["properties"]["events"]],
            },
        )
        for perimeter in results.layers.perimeters
    ]
    return FlightFindings(events, replace(results.layers, perimeters=perimeters), results.unconfirmed)


def _link_footprint(destination: Destination, flight: StoredFlight, footprint: Feature) -> Feature:
    overlay = destination.link_overlay(flight, footprint["properties"]["overlay"])
    return _update_properties(footprint, {"overlay": overlay})


def _update_properties(feature: Feature, properties: Mapping[str, Any]) -> Feature:
    return {**feature, "properties": {**feature["properties"], **properties}}


def _list_warnings(earlier: StoredFlight, later: StoredFlight) -> list[str]:
    warnings = []
    start_time = earlier.results.start_time
    end_time = later.results.end_time
    if start_time and end_time and compute_elapsed_s(start_time, end_time) < 0:
        warnings.append(
            f"{later.name} ended at {end_time}, before {earlier.name} started at {start_time}; "
            "give the earlier flight first, or check the drones' clocks"
        )
    if not later.results.layers.coverage:
        warnings.append(f"{later.name} has no coverage, so no fire can be reported as gone or shrunk")
    return warnings
