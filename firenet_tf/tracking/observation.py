"""Groups the regions of one image into observations: one for each fire, hot spot or plume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from firenet_tf.classes import Label
from firenet_tf.detections import Detections, Region
from firenet_tf.geo.geodesy import compute_offsets_m
from firenet_tf.geo.location import Location, merge_locations
from firenet_tf.utils.typing import FloatArray

MAX_GAP = 0.06
"""The widest gap within a plume, unlocated heat, or an unlocated fire in video; a fraction of the longer side."""
UNLOCATED_PHOTO_GAP = 0.02
MIN_GAP = 0.005
FLAME_GAP_M = 2.5
"""The widest gap between the parts of one located fire."""
RELATIVE_GAP = 0.5
"""Large regions may be further apart: by this fraction of the square root of the smaller one's area."""
CONTOUR_POINT_COUNT = 256


@dataclass(frozen=True, eq=False)
class Observation:
    region_indices: tuple[int, ...]
    label: Label
    score: float
    box: FloatArray
    """x0, y0, x1, y1 in image units."""
    area_fraction: float
    is_truncated: bool
    """Whether it touches the image's border."""
    max_gap: float
    """The distance, in image units, within which another region is part of the same fire."""
    location: Location | None
    max_temperature_c: float | None = None
    is_saturated: bool = False


def build_observations(
    detections: Detections, locations: Sequence[Location | None], is_photo: bool
) -> list[Observation]:
    """Return the observations in `detections`, the largest first. `locations` has one entry for each region."""
    if not detections:
        return []
    fragments = [_observe_region(detections, index, location, is_photo) for index, location in enumerate(locations)]
    observations = [merge_observations(group) for group in _group_fragments(fragments, detections)]
    return sorted(_limit_clear_radii(observations), key=lambda observation: -observation.area_fraction)


def merge_observations(observations: Sequence[Observation]) -> Observation:
    """Combine parts of one fire in one image."""
    parts = sorted(observations, key=lambda part: -part.area_fraction)
    locations = [part.location for part in parts if part.location]
    weights = [part.area_fraction for part in parts if part.location]
    temperatures_c = [part.max_temperature_c for part in parts if part.max_temperature_c is not None]
    return replace(
        parts[0],
        max_temperature_c=max(temperatures_c, default=None),
        is_saturated=any(part.is_saturated for part in parts),
        region_indices=tuple(index for part in parts for index in part.region_indices),
        score=max(part.score for part in parts),
        box=compute_union_box([part.box for part in parts]),
        area_fraction=sum(part.area_fraction for part in parts),
        is_truncated=any(part.is_truncated for part in parts),
        location=merge_locations(locations, weights) if locations else None,
    )


def compute_union_box(boxes: Sequence[FloatArray]) -> FloatArray:
    return np.concatenate([np.min(boxes, 0)[:2], np.max(boxes, 0)[2:]])


def compute_box_gaps(boxes: FloatArray, box: FloatArray) -> FloatArray:
    """Return the Chebyshev distance (N,) from each of `boxes` (N, 4) to `box`; negative where they overlap."""
    return np.maximum(boxes[:, :2] - box[2:], box[:2] - boxes[:, 2:]).max(1)


def _observe_region(detections: Detections, index: int, location: Location | None, is_photo: bool) -> Observation:
    region = detections.regions[index]
    x, y, width, height = region.box
    long_side_px = max(detections.width, detections.height)
    if region.label == "smoke":
        max_gap = MAX_GAP
    elif location:
        max_gap = min(max(FLAME_GAP_M / location.meters_per_px / long_side_px, MIN_GAP), MAX_GAP)
    else:
        max_gap = UNLOCATED_PHOTO_GAP if is_photo and region.label == "fire" else MAX_GAP
    return Observation(
        region_indices=(index,),
        label=region.label,
        score=region.score,
        box=np.array([x, y, x + width, y + height]) / long_side_px,
        area_fraction=region.area_px / (detections.width * detections.height),
        is_truncated=min(x, y, detections.width - x - width, detections.height - y - height) <= 0,
        max_gap=max_gap,
        location=location,
        max_temperature_c=region.max_temperature_c,
        is_saturated=region.is_saturated,
    )


def _group_fragments(fragments: Sequence[Observation], detections: Detections) -> list[list[Observation]]:
    """Single-linkage clustering by the distance between contours. Errors of the pose play no part."""
    long_side_px = max(detections.width, detections.height)
    get_contour = cache(lambda index: _sample_contour(detections.regions[index]) / long_side_px)
    boxes = np.array([fragment.box for fragment in fragments])
    labels = np.array([fragment.label for fragment in fragments])
    max_gaps = np.array([fragment.max_gap for fragment in fragments])
    sizes = np.sqrt([region.area_px for region in detections]) / long_side_px
    group_ids = np.arange(len(fragments))
    for index, fragment in enumerate(fragments):
        size_limits = np.minimum(RELATIVE_GAP * np.minimum(sizes, sizes[index]), MAX_GAP)
        limits = np.maximum(np.minimum(max_gaps, fragment.max_gap), size_limits)
        is_candidate = (compute_box_gaps(boxes, fragment.box) <= limits) & (labels == fragment.label)
        for other_index in np.flatnonzero(is_candidate[:index]):
            if group_ids[other_index] == group_ids[index]:
                continue
            if np.abs(get_contour(index)[:, None] - get_contour(other_index)).min() <= limits[other_index]:
                group_ids[group_ids == group_ids[other_index]] = group_ids[index]
    return [
        [fragments[index] for index in np.flatnonzero(group_ids == group_id).tolist()]
        for group_id in np.unique(group_ids)
    ]


def _sample_contour(region: Region) -> FloatArray:
    """Return points (N,) of the region's outline, as complex x + iy."""
    contours, _ = cv2.findContours(region.pixels.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    points = np.vstack(contours)[:, 0] + region.box[:2]
    return points[:: math.ceil(len(points) / CONTOUR_POINT_COUNT)] @ np.array([1, 1j])


def _limit_clear_radii(observations: Sequence[Observation]) -> list[Observation]:
    """Reduce each `clear_radius_m` so that it excludes the image's other observations of that label."""
    limited = [observation for observation in observations if not observation.location]
    for label in sorted({observation.label for observation in observations}):
        located = [(item, item.location) for item in observations if item.location and item.label == label]
        if not located:
            continue
        offsets_m = compute_offsets_m(located[0][1].position, [location.position for _, location in located])
        radii_m = np.array([location.radius_m for _, location in located])
        for index, (observation, location) in enumerate(located):
            distances_m = np.linalg.norm(offsets_m - offsets_m[index], axis=1) - radii_m
            distances_m[index] = location.clear_radius_m
            limited.append(replace(observation, location=replace(location, clear_radius_m=float(distances_m.min()))))
    return limited
