"""Generated fires with known perimeters, flown over and mapped."""

import json
import math
from dataclasses import dataclass, field
from datetime import datetime

import cv2
import numpy as np
import shapely
from shapely.geometry import shape

from firenet_tf import Detections, Region
from firenet_tf.flight.processing import locate_regions
from firenet_tf.flight.results import write_results
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.geo.ground_plane import FlatGround, Ground
from firenet_tf.mapping.builder import MapBuilder
from firenet_tf.mapping.projection import add_ground_geometry
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import Tracker
from tests.helpers import flight_data
from tests.helpers.simulation import BLANK_FEATURES, HEIGHT, WIDTH, Camera

SEGMENT_COUNT = 120


def compute_level_elevation_m(north_m, east_m):
    return 0 * north_m


@dataclass(frozen=True)
class Burn:
    """An ellipse, with `lobes` bulges, whose outer `band_m` burns. `gaps_deg` are the azimuth ranges that do not."""

    north_m: float = 0
    east_m: float = 0
    radius_m: float = 3
    elongation: float = 1
    band_m: float = math.inf
    flame_height_m: float = 0
    lobes: int = 0
    gaps_deg: tuple = ()

    def sample_edge(self, inset_m=0):
        """Return north and east (SEGMENT_COUNT + 1, 2)."""
        angles = np.linspace(0, 2 * math.pi, SEGMENT_COUNT + 1)
        radii_m = self.radius_m * (1 + 0.2 * np.sin(self.lobes * angles))
        north_m = np.maximum(self.elongation * radii_m - inset_m, 0) * np.cos(angles)
        east_m = np.maximum(radii_m - inset_m, 0) * np.sin(angles)
        return np.column_stack([self.north_m + north_m, self.east_m + east_m])

    @property
    def polygon(self):
        """With x east and y north."""
        return shapely.Polygon(self.sample_edge()[:, ::-1])

    def draw(self, mask, camera, compute_elevation_m):
        edges = [
            np.column_stack([edge, compute_elevation_m(*edge.T)]) for edge in map(self.sample_edge, (0, self.band_m))
        ]
        pixels = np.array(
            [camera.project(edge + np.array([0, 0, up_m])) for edge in edges for up_m in (0, self.flame_height_m)]
        )
        for index in range(SEGMENT_COUNT):
            corners = pixels[:, index : index + 2].reshape(-1, 2)
            is_out = any(start <= index * 360 / SEGMENT_COUNT < end for start, end in self.gaps_deg)
            if not is_out and (np.abs(corners) < 4 * WIDTH).all():
                cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(corners).astype(np.int32)), 1)


def render_regions(camera, burns, compute_elevation_m=compute_level_elevation_m, label="fire"):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for burn in burns:
        burn.draw(mask, camera, compute_elevation_m)
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return ()
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask[top : top + height, left : left + width])
    return tuple(
        Region(label, 0.9, (left + x, top + y, columns, rows), components[y : y + rows, x : x + columns] == index)
        for index, (x, y, columns, rows, _) in enumerate(stats[1:].tolist(), 1)
    )


def aim_camera(bearing_deg, pitch_deg, height_m=100, north_m=0, east_m=0):
    """Return a camera that looks along `bearing_deg` at the point `north_m`, `east_m` at the take-off elevation."""
    distance_m = height_m / math.tan(math.radians(-pitch_deg))
    bearing = math.radians(bearing_deg)
    north_m -= distance_m * math.cos(bearing)
    east_m -= distance_m * math.sin(bearing)
    return Camera(north_m, east_m, height_m, bearing_deg, pitch_deg)


def perturb_camera(camera, rng):
    """Return what the telemetry of `camera` reports, with errors up to the documented limits."""
    north_m, east_m, height_m, yaw, pitch = rng.uniform(-1, 1, 5) * (2.1, 2.1, 3, 4, 1.5)
    return Camera(
        camera.north_m + north_m,
        camera.east_m + east_m,
        camera.height_m + height_m,
        camera.yaw + yaw,
        camera.pitch + pitch,
    )


def convert_to_meters(geojson):
    """Return a shapely geometry with x east and y north of the take-off point."""
    return shapely.transform(
        shape(geojson), lambda lons, lats: flight_data.lat_lon_to_offset(lats, lons)[::-1], interleaved=False
    )


def convert_to_degrees(geometry):
    return shapely.transform(
        geometry, lambda east_m, north_m: flight_data.offset_to_lat_lon(north_m, east_m)[::-1], interleaved=False
    )


def build_line(regions, pose, ground=None, **fields):
    """Return the line of `detections.jsonl` for one image, with its detections and their locations."""
    ground = ground or FlatGround()
    detections = Detections(WIDTH, HEIGHT, tuple(regions))
    locations, _ = locate_regions(detections, pose, ground)
    line = {"source": "photo.jpg", "frame": None, "time_s": None, **detections.to_dict(), "overlay": None, **fields}
    for region_fields, location in zip(line["regions"], locations, strict=True):
        region_fields["location"] = location and location.to_dict()
    add_ground_geometry(line, detections, pose, ground)
    return line, detections, locations


@dataclass
class MappedFlight:
    ground: Ground = field(default_factory=FlatGround)
    compute_elevation_m: object = compute_level_elevation_m
    time: str = "2026-07-01T14:00:00+02:00"
    builder: MapBuilder = field(default_factory=MapBuilder)
    tracker: Tracker = field(default_factory=Tracker)
    lines: list = field(default_factory=list)

    def add_image(self, camera, burns=(), reported_camera=None, label="fire", **fields):
        """`fields` go into the image's line; with `time_s`, it is a video frame."""
        pose = (reported_camera or camera).build_pose(timestamp=datetime.fromisoformat(self.time))
        is_photo = "time_s" not in fields
        source = {"source": f"{len(self.lines)}.jpg"} if is_photo else {"source": "video.mp4", "frame": len(self.lines)}
        regions = render_regions(camera, burns, self.compute_elevation_m, label)
        line, detections, locations = build_line(regions, pose, self.ground, **source, **fields)
        frame_time = FrameTime(line["source"], line["time_s"] or 0, pose.timestamp)
        update = self.tracker.update(BLANK_FEATURES, detections, locations, frame_time, pose, is_photo)
        for region_fields, event_id in zip(line["regions"], update.event_ids, strict=True):
            region_fields["event"] = event_id
        self.lines.append(line)
        self.builder.add_line(line)
        return self

    def list_perimeters(self):
        """Return the properties of each perimeter, the largest first."""
        perimeters = [feature["properties"] for feature in self.builder.get_layers().perimeters]
        return sorted(perimeters, key=lambda perimeter: -perimeter["area_m2"])

    def get_results(self, **changes):
        fields = {
            "is_finished": True,
            "events": [event.to_dict() for event in self.tracker.events],
            "unconfirmed_omitted_count": 0,
            **{name: [] for name in ("unconfirmed", "not_examined", "undelivered_alerts", "write_errors", "warnings")},
            "sources": [],
            "layers": self.builder.get_layers(),
            "start_time": self.builder.start_time,
            "end_time": self.builder.end_time,
        }
        return RunResults(**fields | changes)

    def save(self, directory, **changes):
        """Write the results as `firenet predict` does."""
        directory.mkdir(exist_ok=True)
        (directory / "detections.jsonl").write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        write_results(directory, self.get_results(**changes))
        return directory


def compute_hill_elevation_m(north_m, east_m):
    """Slopes of up to 21°, and 0 at the take-off point."""
    return 0.2 * north_m + 12 * np.sin(east_m / 60) + 8 * np.sin(north_m / 45)


def list_orbit_cameras(pitch_deg):
    return [aim_camera(bearing_deg, pitch_deg) for bearing_deg in range(0, 360, 45)]


SCENARIOS = {
    "ring, orbit at -45°": (Burn(radius_m=30, band_m=3, flame_height_m=2), list_orbit_cameras(-45)),
    "lobed ring, orbit at -30°": (Burn(radius_m=30, band_m=3, flame_height_m=2, lobes=3), list_orbit_cameras(-30)),
    "ring with four gaps, orbit at -40°": (
        Burn(0, 0, 35, 1.4, 3, 1.5, gaps_deg=((0, 20), (90, 105), (200, 240), (300, 310))),
        list_orbit_cameras(-40),
    ),
    "ring, approach at -35°": (
        Burn(radius_m=15, band_m=2, flame_height_m=1),
        [Camera(north_m, 5, 90, 0, -35) for north_m in range(-300, 0, 25)],
    ),
    "spot fire, orbit at -45°": (Burn(radius_m=5, flame_height_m=2), list_orbit_cameras(-45)),
    "ring larger than a photo, strips at -60°": (
        Burn(radius_m=110, band_m=4, flame_height_m=2, lobes=4),
        [Camera(north_m, east_m, 100, 0, -60) for east_m in (-110, -40, 40, 110) for north_m in range(-220, 100, 40)],
    ),
}
"""Each fire with the cameras that fly over it."""
