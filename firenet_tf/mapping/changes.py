"""Compares the fires of two flights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import shapely
from shapely import Point
from shapely.geometry.base import BaseGeometry

from firenet_tf.mapping.geometry import (
    EMPTY,
    LocalProjection,
    build_feature,
    find_nearby_pairs,
    group_linked,
    list_polygons,
    select_nearest_pairs,
)
from firenet_tf.mapping.layers import Feature, MapLayers
from firenet_tf.mapping.times import compute_elapsed_s, find_time_range
from firenet_tf.thermal.detector import DEFAULT_THRESHOLD_C

type Status = Literal["new", "grown", "unchanged", "shrunk", "gone", "not_revisited"]
type Event = Mapping[str, Any]

STATUSES: tuple[Status, ...] = ("new", "grown", "unchanged", "shrunk", "gone", "not_revisited")
MIN_CHANGE_FRACTION = 0.2
EDGE_NOISE_M = 0.5
"""An area has changed if the difference exceeds both `MIN_CHANGE_FRACTION` of it and a strip this wide around it."""
MAX_MATCH_DISTANCE_M = 150
MIN_REVISITED_FRACTION = 0.99
MIN_DRIFT_FRACTION = 0.15
"""A fire whose center moved by less of its furthest advance has spread in all directions."""


@dataclass(frozen=True)
class FlightFindings:
    """What one flight found."""

    events: Sequence[Event]
    layers: MapLayers
    unconfirmed: Sequence[Event] = ()


@dataclass(frozen=True)
class _Fire:
    events: Sequence[Event]
    geometry: BaseGeometry
    """The perimeter in meters; a point for an event without one, or empty for an event without a position."""
    error_m: float
    time: str | None
    is_complete: bool = True

    @property
    def has_flames(self) -> bool:
        return any(event["label"] != "smoke" for event in self.events)

    @property
    def flame_area_m2(self) -> float | None:
        areas_m2 = [event["area_m2"] for event in self.events if event["label"] != "smoke"]
        return None if None in areas_m2 else sum(areas_m2)

    @property
    def area_m2(self) -> float | None:
        return self.geometry.area or self.flame_area_m2 or None


class _RevisitedGround:
    """The ground on which a flight would have found a fire again."""

    def __init__(self, earlier: FlightFindings, later: FlightFindings, projection: LocalProjection) -> None:
        self._later = later
        self._earlier_threshold_c = min(_group_thermal_footprints(earlier), default=DEFAULT_THRESHOLD_C)
        self._projection = projection

    def covers(self, fire: _Fire) -> bool:
        """Whether `fire` would have been seen, given its error. Only a thermal camera finds a hot spot."""
        is_thermal = all(event["label"] == "hotspot" for event in fire.events)
        ground = self._select_thermal_ground(fire) if is_thermal else self._ground
        # A fire that is wider than its error would be seen in part wherever it really is.
        radius_m = max(
            (shapely.maximum_inscribed_circle(part).length for part in list_polygons(fire.geometry)), default=0
        )
        surroundings = fire.geometry.buffer(max(fire.error_m - radius_m, 0))
        if surroundings.is_empty:
            return False
        examined = shapely.clip_by_rect(ground, *surroundings.buffer(1).bounds).buffer(0)
        return examined.intersection(surroundings).area >= MIN_REVISITED_FRACTION * surroundings.area

    @cached_property
    def _ground(self) -> BaseGeometry:
        return self._subtract_unconfirmed(self._later.layers.coverage)

    @cached_property
    def _ground_by_threshold_c(self) -> dict[float, BaseGeometry]:
        groups = _group_thermal_footprints(self._later)
        return {threshold_c: self._subtract_unconfirmed(footprints) for threshold_c, footprints in groups.items()}

    def _select_thermal_ground(self, fire: _Fire) -> BaseGeometry:
        """Return the ground examined at a threshold that would find `fire`: the earlier one, or one below its peak."""
        peaks_c = [event["max_temperature_c"] for event in fire.events if event.get("max_temperature_c") is not None]
        limit_c = max([self._earlier_threshold_c, *peaks_c])
        areas = [area for threshold_c, area in self._ground_by_threshold_c.items() if threshold_c <= limit_c]
        return areas[0] if len(areas) == 1 else shapely.union_all(areas)

    def _subtract_unconfirmed(self, features: Sequence[Feature]) -> BaseGeometry:
        circles = [
            self._projection.project(Point(detection["lon"], detection["lat"])).buffer(detection["error_m"])
            for detection in self._later.unconfirmed
            if detection["lat"] is not None
        ]
        return self._projection.project_union(features).difference(shapely.union_all(circles))


def compare_findings(earlier: FlightFindings, later: FlightFindings) -> list[Feature]:
    """Return one feature for each fire of either flight. The event IDs of the two flights must be distinct."""
    located = next((event for event in [*later.events, *earlier.events] if event["lat"] is not None), None)
    projection = LocalProjection(located["lon"], located["lat"]) if located else LocalProjection(0, 0)
    revisited = _RevisitedGround(earlier, later, projection)
    features = []
    for before, after in _match_fires(_list_fires(earlier, projection), _list_fires(later, projection)):
        properties = _describe_change(before, after, revisited)
        geometry = (after or before).geometry
        features.append(build_feature(None if geometry.is_empty else projection.unproject([geometry])[0], properties))
    return sorted(features, key=lambda feature: STATUSES.index(feature["properties"]["status"]))


def _group_thermal_footprints(findings: FlightFindings) -> dict[float, list[Feature]]:
    """Return the footprints of the thermal images, by the hot-spot threshold in °C that they were examined at."""
    groups: dict[float, list[Feature]] = {}
    for footprint in findings.layers.footprints:
        if footprint["properties"]["modality"] == "thermal":
            threshold_c = footprint["properties"].get("hotspot_threshold_c")
            groups.setdefault(DEFAULT_THRESHOLD_C if threshold_c is None else threshold_c, []).append(footprint)
    return groups


def _list_fires(findings: FlightFindings, projection: LocalProjection) -> list[_Fire]:
    remaining = {event["id"]: event for event in findings.events}
    fires = []
    for perimeter in findings.layers.perimeters:
        properties = perimeter["properties"]
        event_ids = dict.fromkeys([properties["event"], *properties["events"]])
        if events := [remaining.pop(event_id) for event_id in event_ids if event_id in remaining]:
            geometry = projection.project_feature(perimeter)
            fires.append(_Fire(events, geometry, properties["error_m"], properties["time"], properties["complete"]))
    for event in remaining.values():
        geometry = EMPTY if event["lat"] is None else projection.project(Point(event["lon"], event["lat"]))
        fires.append(_Fire([event], geometry, event["error_m"] or 0, event["last_seen"]))
    return fires


def _match_fires(earlier: Sequence[_Fire], later: Sequence[_Fire]) -> list[tuple[Any, Any]]:
    """Return each fire as it was before and after; None where a flight lacks it.

    Overlapping perimeters match, however many. The others match one to one, within their errors.
    """
    earlier_shapes = [fire.geometry for fire in earlier]
    later_shapes = [fire.geometry for fire in later]
    pairs = find_nearby_pairs(earlier_shapes, later_shapes, 0)
    matched_earlier = {first for first, _ in pairs}
    matched_later = {second for _, second in pairs}
    distances_m = {
        (first, second): distance_m
        for first, second in find_nearby_pairs(earlier_shapes, later_shapes, MAX_MATCH_DISTANCE_M)
        if first not in matched_earlier
        and second not in matched_later
        and (distance_m := earlier_shapes[first].distance(later_shapes[second]))
        <= earlier[first].error_m + later[second].error_m
    }
    links = [(first, len(earlier) + second) for first, second in [*pairs, *select_nearest_pairs(distances_m)]]
    return [
        (
            _combine_fires([earlier[index] for index in group if index < len(earlier)]),
            _combine_fires([later[index - len(earlier)] for index in group if index >= len(earlier)]),
        )
        for group in group_linked(len(earlier) + len(later), links)
    ]


def _combine_fires(fires: Sequence[_Fire]) -> _Fire | None:
    if len(fires) < 2:
        return fires[0] if fires else None
    fires = sorted(fires, key=lambda fire: -fire.geometry.area)
    outlined = [fire for fire in fires if fire.geometry.area] or fires[:1]
    return _Fire(
        events=[event for fire in fires for event in fire.events],
        geometry=shapely.union_all([fire.geometry for fire in outlined]),
        error_m=max(fire.error_m for fire in outlined),
        time=find_time_range(fire.time for fire in outlined)[1],
        is_complete=all(fire.is_complete for fire in fires),
    )


def _describe_change(before: _Fire | None, after: _Fire | None, revisited: _RevisitedGround) -> dict[str, Any]:
    earlier_area_m2 = before.area_m2 if before else 0
    later_area_m2 = after.area_m2 if after else 0
    spread: dict[str, float | None] = dict.fromkeys(["spread_m", "spread_direction_deg", "spread_rate_m_per_h"])
    status: Status = "new"
    if before and after:
        if not (before.geometry.area and after.geometry.area):  # A perimeter and a flame area are not comparable.
            earlier_area_m2 = before.flame_area_m2
            later_area_m2 = after.flame_area_m2
        status = _classify_change(before, after, earlier_area_m2, later_area_m2, revisited)
        if status == "grown" and before.geometry.area and after.geometry.area:
            spread = _measure_spread(before, after)
    elif before:
        status = "gone" if revisited.covers(before) else "not_revisited"
    if status == "not_revisited":
        later_area_m2 = None
    fires = [fire for fire in (after, before) if fire]
    change_m2 = None if earlier_area_m2 is None or later_area_m2 is None else later_area_m2 - earlier_area_m2
    return {
        "status": status,
        "area_change_m2": _round_optional(change_m2),
        "event": fires[0].events[0]["id"],
        "events": [event["id"] for event in fires[0].events],
        "earlier_events": [event["id"] for event in before.events] if before else [],
        "earlier_area_m2": _round_optional(earlier_area_m2),
        "later_area_m2": _round_optional(later_area_m2),
        **spread,
        "earlier_time": before.time if before else None,
        "later_time": after.time if after else None,
        "earlier_review": before.events[0].get("review") if before else None,
        "complete": all(fire.is_complete for fire in fires),
    }


def _classify_change(
    before: _Fire, after: _Fire, earlier_m2: float | None, later_m2: float | None, revisited: _RevisitedGround
) -> Status:
    if earlier_m2 is None or later_m2 is None:
        difference = after.has_flames - before.has_flames
    else:
        noise_m2 = max(MIN_CHANGE_FRACTION * earlier_m2, EDGE_NOISE_M * 2 * math.sqrt(math.pi * earlier_m2))
        difference = (later_m2 > earlier_m2 + noise_m2) - (later_m2 < earlier_m2 - noise_m2)
        difference = difference or after.has_flames - before.has_flames
    has_perimeters = before.geometry.area and after.geometry.area
    if difference > 0 or (has_perimeters and _measure_advance_m(before, after) > before.error_m + after.error_m):
        return "grown"
    if difference == 0:
        return "unchanged"
    return "shrunk" if after.is_complete and revisited.covers(before) else "not_revisited"


def _measure_advance_m(before: _Fire, after: _Fire) -> float:
    """Return the greatest distance of the later perimeter's vertices from the earlier perimeter."""
    return float(shapely.distance(shapely.points(shapely.get_coordinates(after.geometry)), before.geometry).max())


def _measure_spread(before: _Fire, after: _Fire) -> dict[str, float | None]:
    advance_m = _measure_advance_m(before, after)
    east_m = after.geometry.centroid.x - before.geometry.centroid.x
    north_m = after.geometry.centroid.y - before.geometry.centroid.y
    has_direction = math.hypot(east_m, north_m) > MIN_DRIFT_FRACTION * advance_m
    elapsed_h = compute_elapsed_s(before.time, after.time) / 3600 if before.time and after.time else 0
    return {
        "spread_m": round(advance_m, 1),
        "spread_direction_deg": round(math.degrees(math.atan2(east_m, north_m))) % 360 if has_direction else None,
        "spread_rate_m_per_h": round(advance_m / elapsed_h, 1) if elapsed_h > 0 else None,
    }


def _round_optional(area_m2: float | None) -> float | None:
    return None if area_m2 is None else round(area_m2, 1)
