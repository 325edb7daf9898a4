"""Converts between GeoJSON in degrees, masks, and shapely geometries in meters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon, Polygon
from shapely.geometry import mapping, shape
from shapely.geometry.base import BaseGeometry

from firenet_tf.mapping.layers import Feature
from firenet_tf.utils.typing import BoolArray, FloatArray

COORDINATE_DIGITS = 7
"""About 1 cm."""
MIN_AREA_M2 = 1
"""Smaller polygons of coverage or of gaps are slivers from rounding."""
EMPTY = Polygon()


class LocalProjection:
    """A Lambert equal-area projection centered on `lon` and `lat`, with x east and y north in meters."""

    def __init__(self, lon: float, lat: float) -> None:
        from pyproj import Proj  # Slow to import, and many runs have no position.

        self._projection: Any = Proj(proj="laea", lon_0=lon, lat_0=lat, ellps="WGS84")

    def project(self, geometry: BaseGeometry) -> BaseGeometry:
        """Convert `geometry` from degrees to meters, and repair it."""
        return repair_polygons(shapely.transform(geometry, self._projection, interleaved=False))

    def project_feature(self, feature: Feature) -> BaseGeometry:
        return self.project(shape(feature["geometry"]))

    def project_union(self, features: Iterable[Feature]) -> BaseGeometry:
        return shapely.union_all([self.project_feature(feature) for feature in features])

    def unproject(self, geometries: Sequence[BaseGeometry]) -> list[BaseGeometry]:
        """Convert `geometries` from meters to degrees, with counterclockwise exteriors as GeoJSON requires."""
        in_degrees = shapely.transform(np.array(geometries, object), self._unproject_points)
        return [shapely.orient_polygons(repair_polygons(geometry)) for geometry in in_degrees]

    def build_area_features(self, geometry: BaseGeometry) -> list[Feature]:
        """Return a feature with `area_m2` for each polygon of `geometry`, which is in meters; the largest first."""
        polygons = [polygon for polygon in list_polygons(geometry) if polygon.area >= MIN_AREA_M2]
        return [
            build_feature(in_degrees, {"area_m2": round(polygon.area, 1)})
            for polygon, in_degrees in zip(polygons, self.unproject(polygons), strict=True)
        ]

    def _unproject_points(self, points_m: FloatArray) -> Any:
        return stack_coordinates(*self._projection(*points_m.T, inverse=True))


def build_feature(geometry: BaseGeometry | None, properties: dict[str, Any]) -> Feature:
    return {"type": "Feature", "geometry": mapping(geometry) if geometry else None, "properties": properties}


def create_projection(geometry: BaseGeometry) -> LocalProjection:
    """Return a projection centered on the first vertex of `geometry`, which is in degrees."""
    return LocalProjection(*shapely.get_coordinates(geometry)[0])


def stack_coordinates(lons: FloatArray, lats: FloatArray) -> FloatArray:
    """Return rounded coordinates (N, 2). Longitudes continue past ±180°, so that a polygon stays in one piece."""
    return np.column_stack([lons - 360 * np.round((lons - lons[:1]) / 360), lats]).round(COORDINATE_DIGITS)


def repair_polygons(geometry: BaseGeometry) -> BaseGeometry:
    """Return `geometry` without self-intersections and collapsed rings."""
    return geometry if geometry.is_valid else shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def list_polygons(geometry: BaseGeometry) -> list[Polygon]:
    """Return the polygons of `geometry`, the largest first. Points and lines are left out."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return sorted((part for part in parts if isinstance(part, Polygon) and part.area), key=lambda part: -part.area)


def combine_polygons(polygons: Iterable[Polygon]) -> BaseGeometry:
    """Return disjoint `polygons` as one geometry: a polygon if there is only one."""
    parts = list(polygons)
    return parts[0] if len(parts) == 1 else MultiPolygon(parts)


def remove_holes(geometry: BaseGeometry) -> BaseGeometry:
    return shapely.union_all([Polygon(polygon.exterior) for polygon in list_polygons(geometry)])


def compute_diameter(geometry: BaseGeometry) -> float:
    return 2 * float(shapely.minimum_bounding_radius(geometry))


def group_linked(count: int, links: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Return the connected components of a graph with `count` nodes and the edges `links`, by union-find."""
    parents = list(range(count))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for first, second in links:
        parents[find_root(first)] = find_root(second)
    groups: dict[int, list[int]] = {}
    for index in range(count):
        groups.setdefault(find_root(index), []).append(index)
    return list(groups.values())


def find_nearby_pairs(
    geometries: Sequence[BaseGeometry], others: Sequence[BaseGeometry], distances: Sequence[float] | float
) -> list[tuple[int, int]]:
    """Return the index pairs (i, j) for which `others[j]` is within `distances[i]` of `geometries[i]`."""
    if not (geometries and others):
        return []
    pairs = shapely.STRtree(others).query(np.array(geometries, object), "dwithin", np.asarray(distances))
    return sorted(zip(*pairs.tolist(), strict=True))


def select_nearest_pairs(distances: Mapping[tuple[int, int], float]) -> list[tuple[int, int]]:
    """Return a one-to-one subset of the index pairs in `distances`, chosen greedily from the nearest."""
    matches: dict[int, int] = {}
    used_seconds = set()
    for first, second in sorted(distances, key=distances.__getitem__):
        if first not in matches and second not in used_seconds:
            matches[first] = second
            used_seconds.add(second)
    return list(matches.items())


def trace_mask(mask: BoolArray) -> BaseGeometry:
    """Return the outline of `mask` (H, W), holes included, with each pixel's center at its x and y."""
    # On the corner grid, a contour through the centers of the outermost samples follows the pixels' edges.
    corners = cv2.dilate(np.pad(mask, (0, 1)).astype(np.uint8), np.ones((2, 2), np.uint8))
    contours, hierarchy = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [contour[:, 0] - 0.5 for contour in contours]
    parents = hierarchy[0, :, 3] if rings else np.empty(0)
    polygons = [
        Polygon(rings[index], [rings[child] for child in np.flatnonzero(parents == index)])
        for index in np.flatnonzero(parents < 0)
    ]
    return repair_polygons(combine_polygons(polygons))


def list_polygon_rings(feature: Feature) -> Sequence[Sequence[Sequence[Sequence[float]]]]:
    """Return the coordinates of a polygon or multipolygon feature: for each polygon, its exterior and its holes."""
    geometry = feature["geometry"]
    return [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
