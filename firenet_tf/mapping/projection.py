"""Projects one image and its regions onto the ground, for its line of `detections.jsonl`."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry import mapping
from shapely.geometry.base import BaseGeometry

from firenet_tf.detections import Detections, Region
from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import GeolocationError, Ground
from firenet_tf.geo.pose import CameraPose
from firenet_tf.mapping.footprint import POINTS_PER_SIDE, compute_footprint, sample_image_border
from firenet_tf.mapping.geometry import combine_polygons, list_polygons, repair_polygons, stack_coordinates, trace_mask
from firenet_tf.utils.typing import FloatArray

MAX_METERS_PER_PX = {"visible": 1 / 4, "thermal": 1 / 2}
"""The coarsest resolution at which a 1 m flame can be detected, by modality."""
OUTLINE_SEGMENT_COUNT = 96
MIN_HOLE_FRACTION = 0.05
"""The smallest hole that is kept, as a fraction of its region's area."""


def add_ground_geometry(
    line: dict[str, Any],
    detections: Detections,
    pose: CameraPose | None,
    ground: Ground,
    examined_size_px: int | None = None,
) -> None:
    """Add `time`, `footprint`, `corners` and each region's `outline` to `line`; None where unknown. Thread-safe.

    `line` must already have its `modality` and each region's `location`. `examined_size_px` limits the longer side
    that counts for the resolution, for a detector that only sees a reduced image.
    """
    line.setdefault("time", pose.timestamp.isoformat(timespec="seconds") if pose and pose.timestamp else None)
    line.update(footprint=None, corners=None)
    for region_fields in line["regions"]:
        region_fields["outline"] = None
    if not (pose and pose.intrinsics and pose.intrinsics.is_focal_known):
        return
    with suppress(GeolocationError):
        geolocator = Geolocator(pose, detections.width, detections.height, ground)
        for region, region_fields in zip(detections, line["regions"], strict=True):
            if region.label != "smoke" and region_fields["location"]:
                region_fields["outline"] = _convert_to_geojson(geolocator, _project_region(geolocator, region))
        size_px = min(max(detections.width, detections.height), examined_size_px or math.inf)
        max_depth_m = MAX_METERS_PER_PX[line.get("modality", "visible")] * pose.intrinsics.focal * size_px
        rays = geolocator.unproject(sample_image_border(detections.width, detections.height))
        points = geolocator.intersect_rays(rays)
        line["footprint"] = _convert_to_geojson(geolocator, compute_footprint(geolocator, rays, points, max_depth_m))
        corner_points = points[::POINTS_PER_SIDE, :2]
        if np.isfinite(corner_points).all():
            line["corners"] = _convert_to_degrees(geolocator, corner_points).tolist()


def _project_region(geolocator: Geolocator, region: Region) -> BaseGeometry:
    """Return `region` on the ground, with x north and y east in meters from the camera."""
    polygons = []
    for part in list_polygons(trace_mask(region.pixels)):
        holes = [ring for ring in part.interiors if Polygon(ring).area >= MIN_HOLE_FRACTION * part.area]
        spacing_px = max(part.exterior.length / OUTLINE_SEGMENT_COUNT, 1)
        outline = Polygon(part.exterior, holes).simplify(spacing_px / 8).segmentize(8 * spacing_px)
        pixels, ring_indices = shapely.get_coordinates(shapely.get_rings(outline), return_index=True)
        points_m = geolocator.project_outline(pixels + region.box[:2], region.label)
        shows_ground = np.isfinite(points_m[:, 0])
        shell, *others = (points_m[shows_ground & (ring_indices == index)] for index in range(len(holes) + 1))
        if len(shell) > 3:
            polygons.append(repair_polygons(Polygon(shell, [ring for ring in others if len(ring) > 3])))
    return shapely.union_all(polygons)


def _convert_to_geojson(geolocator: Geolocator, geometry: BaseGeometry) -> dict[str, Any] | None:
    polygons = list_polygons(geometry)
    if not polygons:
        return None
    in_degrees = shapely.transform(combine_polygons(polygons), lambda points: _convert_to_degrees(geolocator, points))
    return mapping(shapely.orient_polygons(in_degrees))


def _convert_to_degrees(geolocator: Geolocator, offsets_m: FloatArray) -> Any:
    lats, lons = geolocator.convert_offsets(offsets_m)
    return stack_coordinates(lons, lats)
