"""Finds the burnt ground that a ring of flames encloses, even if the ring is broken."""

import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry

from firenet_tf.mapping.geometry import compute_diameter, list_polygons, remove_holes

CLOSING_RADIUS_RATIOS = (0.001, 0.02, 0.05, 0.1, 0.2, 0.3)
"""The radii that are tried, as fractions of the diameter. Each bridges openings of twice its length."""
SOLID_FRACTION = 0.7
"""A shape that fills this much of its convex hull encloses nothing more."""
MIN_INTERIOR_FRACTION = 0.25
"""The smallest interior, as a fraction of the flames' area. Smaller gaps occur between separate fires."""
OVERLAP_RATIO = 1.1
"""Makes an interior overlap the flames that bound it."""
OVERHANG_FRACTION = 0.3
"""The inward offset of a ring's edge, as a fraction of the ring's width."""
MAX_OVERHANG_M = 2


def find_interiors(flames: BaseGeometry) -> list[Polygon]:
    """Return the areas that `flames` enclose once their openings are bridged, with the smallest bridges that do."""
    filled = flames
    hull = flames.convex_hull
    diameter = compute_diameter(flames)
    interiors: list[Polygon] = []
    for ratio in CLOSING_RADIUS_RATIOS:
        if filled.area >= SOLID_FRACTION * hull.area:
            break
        radius = ratio * diameter
        dilated = filled.buffer(radius, quad_segs=4)
        holes = [Polygon(ring) for polygon in list_polygons(dilated) for ring in polygon.interiors]
        enclosed = shapely.MultiPolygon(holes).buffer(OVERLAP_RATIO * radius, quad_segs=4).intersection(hull)
        found = [polygon for polygon in list_polygons(enclosed) if polygon.area >= MIN_INTERIOR_FRACTION * flames.area]
        if found:
            interiors += found
            filled = remove_holes(shapely.union_all([filled, *found]))
    return interiors


def trim_overhang(burnt_area: BaseGeometry, flames: BaseGeometry) -> BaseGeometry:
    """Move the edge of `burnt_area` in to the base of the ring of `flames`, whose tips and mask extend beyond it.

    Spurs that are too narrow for that are kept whole.
    """
    ring_width_m = 2 * flames.area / flames.length
    overhang_m = min(OVERHANG_FRACTION * ring_width_m, MAX_OVERHANG_M)
    core = burnt_area.buffer(-overhang_m, quad_segs=2)
    spurs = burnt_area.difference(core.buffer(2 * overhang_m, quad_segs=2))
    return remove_holes(core.union(spurs.buffer(2.5 * overhang_m, quad_segs=2).intersection(burnt_area)))
