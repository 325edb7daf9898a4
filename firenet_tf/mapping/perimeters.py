"""Builds each fire's outer edge, burnt interior included, from the outlines of its events."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from firenet_tf.mapping.geometry import (
    LocalProjection,
    build_feature,
    combine_polygons,
    find_nearby_pairs,
    group_linked,
    list_polygons,
    remove_holes,
)
from firenet_tf.mapping.interior import find_interiors, trim_overhang
from firenet_tf.mapping.layers import Feature
from firenet_tf.mapping.views import View, merge_views

MAX_VIEWS = 32
MERGED_VIEW_COUNT = 20
"""When an event has `MAX_VIEWS`, this many of the oldest are merged, which bounds the memory on a stream."""
MIN_SAME_FIRE_OVERLAP = 0.5
MAX_SEAM_M = 5
"""The widest gap between the parts of one fire that different images show."""
MIN_INSIDE_OVERLAP = 0.5
MAX_INSIDE_AREA_RATIO = 0.25
SMALLER_GAP_RATIO = 0.5
LARGER_GAP_RATIO = 0.2
"""Two fires may be arcs of one ring if their gap is within either ratio of the respective diameter."""
FRAGMENT_CLOSING_M = 2
SEAM_CLOSING_M = 4
MIN_CONTACT_M = 1
CONTACT_RATIO = 0.01
"""A fire bounds an interior if it is within `MIN_CONTACT_M` plus this fraction of the ring's diameter."""
EDGE_MARGIN_M = 1
M2_PER_HECTARE = 10_000
M2_PER_ACRE = 4046.8564224


@dataclass(eq=False)
class _EventViews:
    id: int
    views: list[View] = field(default_factory=list)
    image_indices: deque[int] = field(default_factory=lambda: deque(maxlen=2 * MAX_VIEWS))


@dataclass(frozen=True, eq=False)
class _Fire:
    """Events that share one perimeter."""

    event_ids: tuple[int, ...]
    """The event IDs, the largest event first."""
    views: tuple[View, ...]

    @cached_property
    def merged(self) -> View:
        return merge_views(self.views)

    @cached_property
    def interiors(self) -> list[Polygon]:
        return find_interiors(self.merged.outline)

    @cached_property
    def edge(self) -> BaseGeometry:
        edge = shapely.union_all([self.merged.outline, *self.interiors])
        if self.merged.is_truncated or len(list_polygons(edge)) > 1:
            radius_m = SEAM_CLOSING_M if self.merged.is_truncated else FRAGMENT_CLOSING_M
            edge = edge.union(edge.buffer(radius_m, quad_segs=3).buffer(-radius_m, quad_segs=3))
        edge = remove_holes(edge)
        return combine_polygons(list_polygons(trim_overhang(edge, self.merged.outline) if self.interiors else edge))


class PerimeterBuilder:
    def __init__(self) -> None:
        self._events: dict[int, _EventViews] = {}
        self._neighbor_ids: set[tuple[int, int]] = set()
        """Events that were neighbors within one image, where position errors play no part."""
        self._cache: dict[Hashable, Any] = {}
        self._previous_cache: dict[Hashable, Any] = {}

    def add_image(self, views: Mapping[int, View]) -> None:
        """`views` are those of one image, by event ID."""
        for event_id, view in views.items():
            event = self._events.setdefault(event_id, _EventViews(event_id))
            event.views.append(view)
            event.image_indices.append(view.image_index)
            if len(event.views) >= MAX_VIEWS:
                event.views[:MERGED_VIEW_COUNT] = [merge_views(event.views[:MERGED_VIEW_COUNT])]
        if len(views) > 1:
            event_ids = list(views)
            pairs = _find_neighbors(list(views.values()))
            self._neighbor_ids.update((event_ids[first], event_ids[second]) for first, second in pairs)

    def build_features(self, projection: LocalProjection, coverage: BaseGeometry) -> list[Feature]:
        """Return the perimeters, by event ID. Only those whose events have new views are computed again."""
        self._previous_cache = self._cache
        self._cache = {}
        fires = self._join_enclosed(self._join_arcs(self._join_duplicates()))
        features = []
        for fire in sorted(fires, key=lambda fire: fire.event_ids[0]):
            feature = self._get_cached(_build_perimeter_feature, fire, projection)
            is_complete = not fire.merged.is_truncated or coverage.covers(fire.edge.boundary.buffer(EDGE_MARGIN_M))
            features.append({**feature, "properties": {**feature["properties"], "complete": is_complete}})
        return features

    def _get_cached[Result](self, compute: Callable[..., Result], *arguments: Hashable) -> Result:
        key = compute, arguments
        if key not in self._cache:
            self._cache[key] = self._previous_cache[key] if key in self._previous_cache else compute(*arguments)
        return self._cache[key]

    def _join(self, fires: Sequence[_Fire]) -> _Fire:
        return fires[0] if len(fires) == 1 else self._get_cached(_join_fires, tuple(fires))

    def _join_linked(self, fires: Sequence[_Fire], links: Sequence[tuple[int, int]]) -> list[_Fire]:
        return [self._join([fires[index] for index in group]) for group in group_linked(len(fires), links)]

    def _join_duplicates(self) -> list[_Fire]:
        """Join the events that no image shows together, and that overlap or continue one another."""
        events = list(self._events.values())
        fires = [self._get_cached(_Fire, (event.id,), tuple(event.views)) for event in events]
        outlines = [fire.merged.filled for fire in fires]
        links = [
            (first, second)
            for first, second in find_nearby_pairs(outlines, outlines, MAX_SEAM_M)
            if first < second
            and set(events[first].image_indices).isdisjoint(events[second].image_indices)
            and _is_same_fire(fires[first].merged, fires[second].merged)
        ]
        return self._join_linked(fires, links)

    def _join_arcs(self, fires: Sequence[_Fire]) -> list[_Fire]:
        """Join the neighboring fires that together enclose burnt ground."""
        indices = {event_id: index for index, fire in enumerate(fires) for event_id in fire.event_ids}
        links = [(indices[first], indices[second]) for first, second in self._neighbor_ids]
        links += _find_neighbors([fire.merged for fire in fires])
        joined = []
        for group in group_linked(len(fires), links):
            neighbors = [fires[index] for index in group]
            cluster = self._join(neighbors)
            if len(neighbors) == 1 or not cluster.interiors:
                joined += neighbors
                continue
            cluster_outlines = [_get_outline_in(cluster.merged, fire) for fire in neighbors]
            contact_m = MIN_CONTACT_M + CONTACT_RATIO * cluster.merged.diameter_m
            contacts = find_nearby_pairs(cluster.interiors, cluster_outlines, contact_m)
            ring_links = [(first[1], second[1]) for first, second in pairwise(contacts) if first[0] == second[0]]
            joined += self._join_linked(neighbors, ring_links)
        return joined

    def _join_enclosed(self, fires: Sequence[_Fire]) -> list[_Fire]:
        """Join the flames inside a perimeter to it."""
        edges = [fire.edge for fire in fires]
        pairs = find_nearby_pairs(edges, edges, 0)
        links = [(inner, outer) for inner, outer in pairs if _lies_inside(fires[inner], fires[outer])]
        return self._join_linked(fires, links)


def _find_neighbors(views: Sequence[View]) -> list[tuple[int, int]]:
    """Return the index pairs of `views` that are near enough to be parts of one ring."""
    outlines = [view.outline for view in views]
    # The arcs of one ring may come from different images, so their errors may widen the gaps.
    max_gaps_m = [
        SMALLER_GAP_RATIO * view.diameter_m + view.is_elongated * min(view.error_m, view.diameter_m) for view in views
    ]
    near_pairs = set(find_nearby_pairs(outlines, outlines, max_gaps_m))
    pairs = [(first, second) for first, second in near_pairs if (second, first) in near_pairs]
    pairs += find_nearby_pairs(outlines, outlines, [LARGER_GAP_RATIO * view.diameter_m for view in views])
    return [(first, second) for first, second in pairs if first != second]


def _join_fires(fires: Sequence[_Fire]) -> _Fire:
    by_area = sorted(fires, key=lambda fire: -fire.merged.filled.area)
    return _Fire(
        tuple(event_id for fire in by_area for event_id in fire.event_ids),
        tuple(view for fire in by_area for view in fire.views),
    )


def _get_outline_in(merged: View, fire: _Fire) -> BaseGeometry:
    """Return the outline of `fire` in the base image of `merged`, where both have the same errors, if it is there."""
    return next((view for view in fire.views if view.image_index == merged.image_index), fire.merged).outline


def _is_same_fire(first: View, second: View) -> bool:
    if first.is_truncated and second.is_truncated:
        return True
    smaller_area_m2 = min(first.filled.area, second.filled.area)
    return first.filled.intersection(second.filled).area >= MIN_SAME_FIRE_OVERLAP * smaller_area_m2


def _lies_inside(inner: _Fire, outer: _Fire) -> bool:
    if inner.edge.area > MAX_INSIDE_AREA_RATIO * outer.edge.area:
        return False
    outline = _get_outline_in(outer.merged, inner)
    return outline.intersection(outer.edge).area >= MIN_INSIDE_OVERLAP * outline.area


def _build_perimeter_feature(fire: _Fire, projection: LocalProjection) -> Feature:
    area_m2 = fire.edge.area
    properties = {
        "event": fire.event_ids[0],
        "events": sorted(fire.event_ids),
        "area_m2": round(area_m2, 2),
        "area_ha": round(area_m2 / M2_PER_HECTARE, 4),
        "area_acres": round(area_m2 / M2_PER_ACRE, 4),
        "perimeter_m": round(fire.edge.length, 1),
        "error_m": round(fire.merged.error_m, 1),
        "time": fire.merged.time,
    }
    return build_feature(projection.unproject([fire.edge])[0], properties)
