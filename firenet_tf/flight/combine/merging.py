"""Writes the results of several drones as one map."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import shapely
from shapely import Point
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from firenet_tf.flight.combine.destination import StoredFlight, load_flights, open_destination
from firenet_tf.flight.results import write_results
from firenet_tf.flight.review.decisions import is_active
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.mapping.builder import MapBuilder
from firenet_tf.mapping.geometry import EMPTY, LocalProjection, find_nearby_pairs, select_nearest_pairs
from firenet_tf.mapping.times import find_time_range

MAX_MERGE_DISTANCE_M = 50


class _Member(NamedTuple):
    flight: StoredFlight
    event: dict[str, Any]


def merge_flights(
    directories: Sequence[Path], output_directory: Path, search_area: BaseGeometry | None, warn: Callable[[str], None]
) -> RunResults:
    """`search_area` is in degrees, and defaults to the union of the flights' own."""
    flights = load_flights(directories, output_directory)
    groups = _group_events(flights)
    event_ids: dict[str, dict[int, int]] = {flight.name: {} for flight in flights}
    for event_id, group in enumerate(groups, 1):
        for flight, event in group:
            event_ids[flight.name][event["id"]] = event_id
    own_areas = [shape(feature["geometry"]) for flight in flights for feature in flight.results.layers.search_area]
    builder = MapBuilder(search_area or shapely.union_all(own_areas))
    runs = [flight.results for flight in flights]
    start_time, end_time = find_time_range(time for run in runs for time in (run.start_time, run.end_time))

    def list_messages(get_messages: Callable[[RunResults], list[str]]) -> list[str]:
        return [f"{flight.name}: {message}" for flight in flights for message in get_messages(flight.results)]

    with open_destination(output_directory, flights, warn) as destination:
        for flight in flights:
            destination.copy_lines(flight, event_ids[flight.name], builder.add_line)
        results = RunResults(
            is_finished=all(run.is_finished for run in runs),
            events=[
                destination.copy_images(*_merge_events(event_id, group)) for event_id, group in enumerate(groups, 1)
            ],
            unconfirmed=[
                destination.copy_images(flight, detection)
                for flight in flights
                for detection in flight.results.unconfirmed
            ],
            unconfirmed_omitted_count=sum(run.unconfirmed_omitted_count for run in runs),
            not_examined=list_messages(lambda run: run.not_examined),
            undelivered_alerts=[alert for run in runs for alert in run.undelivered_alerts],
            write_errors=list_messages(lambda run: run.write_errors),
            warnings=list_messages(lambda run: run.warnings),
            sources=[
                replace(source, name=f"{flight.name}: {source.name}") if source.is_photos else source
                for flight in flights
                for source in flight.results.sources
            ],
            layers=builder.get_layers(),
            start_time=start_time,
            end_time=end_time,
        )
        return write_results(output_directory, results)


def _group_events(flights: Sequence[StoredFlight]) -> list[list[_Member]]:
    """Return the events that are one fire. A group has at most one event of each flight."""
    located = next((event for flight in flights for event in flight.results.events if event["lat"] is not None), None)
    projection = LocalProjection(located["lon"], located["lat"]) if located else LocalProjection(0, 0)
    groups: list[list[_Member]] = []
    group_points: list[BaseGeometry] = []
    for flight in flights:
        events = flight.results.events
        points = [
            EMPTY if event["lat"] is None else projection.project(Point(event["lon"], event["lat"])) for event in events
        ]
        distances_m = {
            (event_index, group_index): points[event_index].distance(group_points[group_index])
            for event_index, group_index in find_nearby_pairs(points, group_points, MAX_MERGE_DISTANCE_M)
            if all(_is_same_fire(events[event_index], member.event) for member in groups[group_index])
        }
        group_indices = dict(select_nearest_pairs(distances_m))
        for index, event in enumerate(events):
            if index in group_indices:
                groups[group_indices[index]].append(_Member(flight, event))
            else:
                groups.append([_Member(flight, event)])
                group_points.append(points[index])
    return groups


def _is_same_fire(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Strict, since two pins for one fire do less harm than one pin for two."""
    return (
        (first["label"] == "smoke") == (second["label"] == "smoke")
        and is_active(first) == is_active(second)
        and _measure_distance_m(first, second) <= min(first["error_m"], second["error_m"])
    )


def _merge_events(event_id: int, group: Sequence[_Member]) -> _Member:
    """Return the most accurate event of `group`, widened to cover the others, with the flight that has its images."""
    flight, base = min(group, key=lambda member: member.event["error_m"] or 0)
    events = [member.event for member in group]
    merged = {
        **base,
        "id": event_id,
        "flights": [member.flight.name for member in group],
        "merged_from": [member.event["id"] for member in group],
    }
    if len(group) == 1:
        return _Member(flight, merged)

    def list_known(name: str) -> list[Any]:
        return [event[name] for event in events if event.get(name) is not None]

    first_seen, last_seen = find_time_range([*list_known("first_seen"), *list_known("last_seen")])
    merged |= {name: max(list_known(name), default=None) for name in ("level", "score", "area_m2", "max_temperature_c")}
    merged |= {
        "label": "fire" if "fire" in list_known("label") else base["label"],
        "error_m": round(max(_measure_distance_m(base, event) + event["error_m"] for event in events) + 0.05, 1),
        "first_seen": first_seen,
        "last_seen": last_seen,
        "pictures": sum(list_known("pictures")),
        "overlapping_photos": sum(list_known("overlapping_photos")) or None,
        "review": "confirmed" if "confirmed" in list_known("review") else base["review"],
        "note": "; ".join(dict.fromkeys(list_known("note"))) or None,
    }
    merged["saturated"] = any(list_known("saturated"))
    has_heat = merged["max_temperature_c"] is not None or "hotspot" in list_known("label")
    merged["doubtful"] = None if has_heat else next(iter(list_known("doubtful")), None)
    return _Member(flight, merged)


def _measure_distance_m(first: dict[str, Any], second: dict[str, Any]) -> float:
    return compute_distance_m((first["lat"], first["lon"]), (second["lat"], second["lon"]))
