"""Accumulates the lines of `detections.jsonl` into map layers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import shapely
from shapely.geometry import shape
from shapely.geometry.base import BaseGeometry

from firenet_tf.mapping.coverage import Coverage
from firenet_tf.mapping.geometry import EMPTY, LocalProjection, compute_diameter, create_projection
from firenet_tf.mapping.layers import Feature, MapLayers
from firenet_tf.mapping.perimeters import PerimeterBuilder
from firenet_tf.mapping.times import Clock, find_time_range
from firenet_tf.mapping.views import View

FRAME_INTERVAL_S = 0.5
"""One video frame in each such interval is mapped, and also the first frame of each event."""
MAX_FRAME_FOOTPRINTS = 1000
MAX_FRAME_OVERLAP = 0.7
"""A frame's footprint is listed only if it overlaps the last listed one by less."""
MIN_VIEW_ERROR_M = 1
FOOTPRINT_PROPERTIES = ("source", "frame", "time_s", "modality", "path", "overlay", "corners", "hotspot_threshold_c")

type Line = Mapping[str, Any]


class MapBuilder:
    """`search_area` is in degrees. `start_time` and `end_time` span the lines that have a time."""

    def __init__(self, search_area: BaseGeometry | None = None) -> None:
        self.start_time: str | None = None
        self.end_time: str | None = None
        self._search_area = search_area
        self._projection: LocalProjection | None = None
        self._clock = Clock()
        self._coverage = Coverage()
        self._perimeters = PerimeterBuilder()
        self._photo_footprints: list[Feature] = []
        self._photo_areas: dict[str, list[BaseGeometry]] = {}
        """The photos' footprints in meters, by modality."""
        self._frame_footprints: list[Feature] = []
        self._last_listed_footprint: BaseGeometry = EMPTY
        self._image_count = 0
        self._interval: tuple[str, int] | None = None
        self._mapped_event_ids: set[int] = set()
        """The events that have been mapped in the current interval."""
        self._layers: MapLayers | None = None

    def add_line(self, line: Line) -> None:
        if "error" in line:
            return
        self._extend_time_range(line.get("time"))
        regions = [region for region in line["regions"] if region.get("outline") and region.get("event")]
        is_covered = bool(line.get("footprint")) and not line.get("candidates_only")
        if not (regions or is_covered) or not self._should_map(line, {region["event"] for region in regions}):
            return
        self._layers = None
        self._image_count += 1
        footprint = self._project(line["footprint"]) if line.get("footprint") else EMPTY
        if is_covered:
            self._coverage.add(footprint)
            self._list_footprint(line, footprint)
        views = {
            event_id: self._build_view(line, [region for region in regions if region["event"] == event_id], footprint)
            for event_id in dict.fromkeys(region["event"] for region in regions)
        }
        self._perimeters.add_image({event_id: view for event_id, view in views.items() if view.outline.area})

    def count_overlapping_photos(self, events: Sequence[Mapping[str, Any]]) -> list[int | None]:
        """Return how many examined photos that could detect each event cover its position; None where unknown."""
        trees = {modality: shapely.STRtree(footprints) for modality, footprints in self._photo_areas.items()}
        counts: list[int | None] = []
        for event in events:
            tree = trees.get("thermal" if event["label"] == "hotspot" else "visible")
            if tree is None or not self._projection or event["lat"] is None or event.get("picture_time_s") is not None:
                counts.append(None)
            else:
                point = self._projection.project(shapely.Point(event["lon"], event["lat"]))
                counts.append(len(tree.query(point, predicate="within")))
        return counts

    def get_layers(self) -> MapLayers:
        if self._layers is None:
            self._layers = self._build_layers()
        return self._layers

    def _build_layers(self) -> MapLayers:
        layers = MapLayers(footprints=[*self._photo_footprints, *self._frame_footprints])
        if self._projection:
            coverage = self._coverage.get_union()
            layers = replace(
                layers,
                coverage=self._projection.build_area_features(coverage),
                perimeters=self._perimeters.build_features(self._projection, coverage),
            )
        return add_search_area(layers, self._search_area) if self._search_area else layers

    def _should_map(self, line: Line, event_ids: set[int]) -> bool:
        interval = None if line["time_s"] is None else (line["source"], int(line["time_s"] / FRAME_INTERVAL_S))
        if interval is None or interval != self._interval:
            self._interval = interval
            self._mapped_event_ids = event_ids
            return True
        has_new_event = not event_ids <= self._mapped_event_ids
        self._mapped_event_ids |= event_ids
        return has_new_event

    def _extend_time_range(self, time: str | None) -> None:
        if time and time != self.end_time:
            self.start_time, self.end_time = find_time_range([self.start_time, self.end_time, time])

    def _project(self, geojson: dict[str, Any]) -> BaseGeometry:
        self._projection = self._projection or create_projection(shape(geojson))
        return self._projection.project(shape(geojson))

    def _list_footprint(self, line: Line, footprint: BaseGeometry) -> None:
        properties = {name: line.get(name) for name in FOOTPRINT_PROPERTIES}
        feature = {"type": "Feature", "geometry": line["footprint"], "properties": properties}
        if line["frame"] is None:
            self._photo_footprints.append(feature)
            self._photo_areas.setdefault(line.get("modality", "visible"), []).append(footprint)
        elif footprint.intersection(self._last_listed_footprint).area < MAX_FRAME_OVERLAP * footprint.area:
            self._last_listed_footprint = footprint
            self._frame_footprints.append(feature)
            if len(self._frame_footprints) > MAX_FRAME_FOOTPRINTS:
                del self._frame_footprints[1::2]

    def _build_view(self, line: Line, regions: Sequence[Line], footprint: BaseGeometry) -> View:
        outlines = [self._project(region["outline"]) for region in regions]
        errors_m = [
            region["location"]["error_m"] - compute_diameter(outline) / 2
            for region, outline in zip(regions, outlines, strict=True)
        ]
        return View(
            image_index=self._image_count,
            outline=shapely.union_all(outlines),
            footprint=footprint,
            error_m=max(*errors_m, MIN_VIEW_ERROR_M),
            is_truncated=any(_touches_border(region["box"], line["width"], line["height"]) for region in regions),
            time=line.get("time"),
            timestamp_s=self._clock.parse_seconds(line.get("time")),
        )


def add_search_area(layers: MapLayers, search_area: BaseGeometry) -> MapLayers:
    """Return `layers` with `search_area`, which is in degrees, its gaps and the fraction that was covered."""
    projection = create_projection(search_area)
    # An edge that is straight in degrees is curved in meters.
    area = projection.project(search_area.segmentize(0.01))
    gaps = area.difference(projection.project_union(layers.coverage))
    return replace(
        layers,
        search_area=projection.build_area_features(area),
        gaps=projection.build_area_features(gaps),
        covered_fraction=round(max(1 - gaps.area / area.area, 0), 6),
    )


def _touches_border(box: Sequence[int], image_width: int, image_height: int) -> bool:
    x, y, width, height = box
    return min(x, y, image_width - x - width, image_height - y - height) <= 0
