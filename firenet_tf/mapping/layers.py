"""The map layers of a run, as GeoJSON features in WGS 84."""

from dataclasses import dataclass, field
from typing import Any

Feature = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class MapLayers:
    """Geometries are polygons or multipolygons. docs/maps.md lists the properties of each layer."""

    perimeters: list[Feature] = field(default_factory=list)
    """One for each fire: `event`, `events`, `area_m2`, `area_ha`, `area_acres`, `perimeter_m`, `time`, `complete`."""
    coverage: list[Feature] = field(default_factory=list)
    """The ground that was examined: `area_m2`."""
    footprints: list[Feature] = field(default_factory=list)
    """Of every photo and a sample of video frames: `source`, `frame`, `time_s`, `modality`, `path`, `overlay`, and
    `corners`, the longitude and latitude of the image's corners, clockwise from the top left, or None."""
    search_area: list[Feature] = field(default_factory=list)
    gaps: list[Feature] = field(default_factory=list)
    """The parts of the search area that were not examined, the largest first: `area_m2`."""
    changes: list[Feature] = field(default_factory=list)
    """From `firenet compare`: `status`, `area_change_m2`, `event`. A fire without a perimeter is a point."""
    covered_fraction: float | None = None
    """The examined fraction of the search area, if there is one."""
