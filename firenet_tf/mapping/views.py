"""Merges several images' outlines of one fire, so that their position errors do not add to its area."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from firenet_tf.mapping.geometry import compute_diameter, find_nearby_pairs, list_polygons, remove_holes

SUPERSEDING_ERROR_RATIO = 1.5
MAX_SUPERSEDED_SIZE_RATIO = 3
"""A view with over this multiple of an accurate view's diameter shows more of the fire, whatever its error."""
MAX_SIMULTANEOUS_S = 120
"""The longest interval between simultaneous views. Over a longer one, the fire may have grown."""
MIN_WHOLE_SIZE_RATIO = 0.6
"""A view with less of the largest view's diameter shows only a part of the fire."""
MAX_ELONGATED_FILL = 0.25
"""The largest area of an elongated shape, as a fraction of its squared diameter. A disc has 0.79."""
SIMPLIFY_RATIO = 0.002


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """One image's outline of a fire. Geometries are in meters."""

    image_index: int
    outline: BaseGeometry
    footprint: BaseGeometry
    error_m: float
    """The error of the outline's position, without the fire's own extent."""
    is_truncated: bool
    """Whether the fire continues beyond the image."""
    time: str | None
    timestamp_s: float
    """`time` in seconds, for ordering."""

    @cached_property
    def diameter_m(self) -> float:
        return compute_diameter(self.outline)

    @cached_property
    def filled(self) -> BaseGeometry:
        return remove_holes(self.outline)

    @cached_property
    def is_elongated(self) -> bool:
        return self.outline.area < MAX_ELONGATED_FILL * self.diameter_m**2


def merge_views(views: Sequence[View]) -> View:
    """Return one view that stands for `views`.

    One view is the base. Another adds what lies on ground not yet seen, as in a mosaic; it adds to ground already
    seen only if it differs by more than the errors of the views.
    """
    if len(views) == 1:
        return views[0]
    by_image = groupby(sorted(views, key=lambda view: view.image_index), lambda view: view.image_index)
    candidates = _drop_superseded([_combine_same_image(list(group)) for _, group in by_image])
    candidates.sort(key=lambda view: -view.outline.convex_hull.area)
    base = _select_base(candidates)
    additions: list[BaseGeometry] = []
    used_views = [base]
    is_truncated = base.is_truncated
    error_m = base.error_m
    for view in candidates:
        if view is base:
            continue
        tolerance_m = max(view.error_m, base.error_m)
        known = [base.filled, *_select_nearby(additions, view.outline, tolerance_m)]
        if not is_truncated and _lies_near(view.outline, known, tolerance_m):
            continue
        seen = shapely.union_all(_select_nearby([used.footprint for used in used_views], view.outline, 0))
        is_known = _lies_near(view.outline.intersection(seen), known, tolerance_m)
        addition = view.outline.difference(seen) if is_known else view.outline
        used_views.append(view)
        if addition.area:
            additions += list_polygons(addition)
            is_truncated |= view.is_truncated
            error_m = max(error_m, view.error_m)
    outline = shapely.union_all([base.outline, *additions])
    seen = shapely.union_all([view.footprint for view in used_views]) if is_truncated else base.footprint
    tolerance_m = SIMPLIFY_RATIO * math.sqrt(outline.area)
    latest = max(views, key=lambda view: view.timestamp_s)
    return replace(
        base,
        outline=outline.simplify(tolerance_m),
        footprint=seen.simplify(tolerance_m),
        error_m=error_m,
        is_truncated=is_truncated,
        time=latest.time,
        timestamp_s=latest.timestamp_s,
    )


def _select_nearby(geometries: Sequence[BaseGeometry], target: BaseGeometry, distance_m: float) -> list[BaseGeometry]:
    """Return those `geometries` whose bounding boxes are within `distance_m` of that of `target`."""
    if not geometries:
        return []
    bounds = shapely.bounds(geometries)
    is_near = (bounds[:, :2] <= np.add(target.bounds[2:], distance_m)).all(1)
    is_near &= (bounds[:, 2:] >= np.subtract(target.bounds[:2], distance_m)).all(1)
    return [geometries[index] for index in np.flatnonzero(is_near).tolist()]


def _lies_near(geometry: BaseGeometry, others: Sequence[BaseGeometry], distance_m: float) -> bool:
    """Return whether every vertex of `geometry` is within `distance_m` of one of `others`."""
    vertices = shapely.points(shapely.get_coordinates(geometry))
    shapely.prepare(others)
    return bool(shapely.dwithin(np.array(others, object)[:, None], vertices, distance_m).any(0).all())


def _select_base(views: Sequence[View]) -> View:
    """Return the median of the recent views that show the whole fire, or else the first of `views`, the largest."""
    latest_s = max(view.timestamp_s for view in views)
    whole_views = [
        view
        for view in views
        if not view.is_truncated
        and view.diameter_m >= MIN_WHOLE_SIZE_RATIO * views[0].diameter_m
        and latest_s - view.timestamp_s <= MAX_SIMULTANEOUS_S
    ]
    return whole_views[(len(whole_views) - 1) // 2] if whole_views else views[0]


def _combine_same_image(views: Sequence[View]) -> View:
    if len(views) == 1:
        return views[0]
    return replace(
        views[0],
        outline=shapely.union_all([view.outline for view in views]),
        footprint=shapely.union_all([view.footprint for view in views]),
        error_m=max(view.error_m for view in views),
        is_truncated=any(view.is_truncated for view in views),
    )


def _drop_superseded(views: Sequence[View]) -> list[View]:
    """Leave out each view of which a much more accurate one shows the whole fire."""
    whole_views = [view for view in views if not view.is_truncated]
    pairs = find_nearby_pairs(
        [view.outline for view in views], [view.filled for view in whole_views], [view.error_m for view in views]
    )
    superseded = set()
    for index, whole_index in pairs:
        if index not in superseded and _supersedes(whole_views[whole_index], views[index]):
            superseded.add(index)
    return [view for index, view in enumerate(views) if index not in superseded]


def _supersedes(accurate: View, view: View) -> bool:
    return (
        SUPERSEDING_ERROR_RATIO * accurate.error_m < view.error_m
        and view.timestamp_s - accurate.timestamp_s <= MAX_SIMULTANEOUS_S
        and view.diameter_m <= MAX_SUPERSEDED_SIZE_RATIO * accurate.diameter_m
        and _lies_near(view.outline, [accurate.filled], view.error_m + accurate.error_m)
    )
