"""Simulated flights with known flames. The projection is independent of the code under test."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import rasterio

from firenet_tf import Detections, Region
from firenet_tf.flight.processing import locate_regions
from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.ground_plane import FlatGround, Ground
from firenet_tf.geo.pose import CameraPose
from firenet_tf.tracking.camera_motion import OrbFeatures
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import Tracker
from tests.helpers import flight_data

WIDTH, HEIGHT, FOCAL_PX = 2000, 1500, 1400
BLANK_FEATURES = OrbFeatures(np.zeros((8, 8, 3), np.uint8))


@dataclass(frozen=True)
class Flame:
    """A disc. Coordinates are in meters from the take-off point."""

    north_m: float
    east_m: float
    radius_m: float = 2
    up_m: float = 0

    def sample_outline(self):
        angles = np.linspace(0, 2 * math.pi, 16, endpoint=False)
        north_m = self.north_m + self.radius_m * np.cos(angles)
        east_m = self.east_m + self.radius_m * np.sin(angles)
        return np.column_stack([north_m, east_m, np.full(len(angles), self.up_m)])


@dataclass(frozen=True)
class Camera:
    north_m: float = 0
    east_m: float = 0
    height_m: float = 100
    yaw: float = 0
    pitch: float = -90

    def build_pose(self, **changes):
        lat, lon = flight_data.offset_to_lat_lon(self.north_m, self.east_m)
        lens = CameraIntrinsics.from_focal(FOCAL_PX / WIDTH, 0.03)
        pose = CameraPose(lat=lat, lon=lon, height_m=self.height_m, yaw=self.yaw, pitch=self.pitch, intrinsics=lens)
        return replace(pose, **changes)

    def project(self, points):
        """Return the x and y (N, 2) of north, east and up `points` (N, 3); NaN behind the camera."""
        yaw = math.radians(self.yaw)
        pitch = math.radians(self.pitch)
        forward = np.array([math.cos(yaw) * math.cos(pitch), math.sin(yaw) * math.cos(pitch), -math.sin(pitch)])
        right = np.array([-math.sin(yaw), math.cos(yaw), 0])
        offsets = (points - np.array([self.north_m, self.east_m, self.height_m])) * [1, 1, -1]
        depths = offsets @ forward
        axes = np.array([right, np.cross(forward, right)])
        pixels = FOCAL_PX * offsets @ axes.T / np.where(depths > 0, depths, np.nan)[:, None]
        return pixels + np.array([WIDTH - 1, HEIGHT - 1]) / 2

    def render_region(self, flame, label="fire"):
        """Return the flame's region, or None unless all of it is in the image."""
        pixels = np.rint(self.project(flame.sample_outline()))
        if not ((pixels >= 1) & (pixels < (WIDTH - 1, HEIGHT - 1))).all():
            return None
        pixels = pixels.astype(np.int32)
        box = cv2.boundingRect(pixels)
        mask = cv2.fillConvexPoly(np.zeros(box[:1:-1], np.uint8), pixels - np.int32(box[:2]), 1)
        return Region(label, 0.9, box, mask.astype(bool))


@dataclass
class Flight:
    ground: Ground = field(default_factory=FlatGround)
    tracker: Tracker = field(default_factory=Tracker)
    features: OrbFeatures = BLANK_FEATURES
    image_count: int = 0

    def add_image(self, camera, flames, pose=None, video_time_s=None, label="fire"):
        """Link what `camera` sees, with `pose` as its telemetry. Return the event ID of each visible flame."""
        pose = pose or camera.build_pose()
        regions = {flame: region for flame in flames if (region := camera.render_region(flame, label))}
        detections = Detections(WIDTH, HEIGHT, tuple(regions.values()))
        locations, _ = locate_regions(detections, pose, self.ground)
        is_photo = video_time_s is None
        moment = FrameTime(f"{self.image_count}.jpg" if is_photo else "video.mp4", video_time_s or 0, pose.timestamp)
        self.image_count += 1
        linked = self.tracker.update(self.features, detections, locations, moment, pose, is_photo)
        return dict(zip(regions, linked.event_ids, strict=True))

    def list_events(self):
        return [event.to_dict() for event in self.tracker.events]


def measure_distance_m(event, flame):
    """Return the distance from the event's position to the farthest point of `flame`."""
    return (
        math.dist(flight_data.lat_lon_to_offset(event["lat"], event["lon"]), (flame.north_m, flame.east_m))
        + flame.radius_m
    )


def write_terrain(path, compute_elevation_m, crs="EPSG:32632", unit_m=1.0, band_unit=None, scale=1.0, offset=0.0):
    """Write a 3 km square around the take-off point. `compute_elevation_m` takes arrays of north and east."""
    from pyproj import CRS, Transformer

    horizontal_crs = CRS(crs).to_2d()
    transformer = Transformer.from_crs("EPSG:4326", horizontal_crs, always_xy=True)
    center_x, center_y = transformer.transform(flight_data.LON, flight_data.LAT)
    step = 10 / horizontal_crs.axis_info[0].unit_conversion_factor
    transform = rasterio.Affine(step, 0, center_x - 150 * step, 0, -step, center_y + 150 * step)
    axis = (np.arange(300) - 149.5) * step
    lons, lats = transformer.transform(*np.meshgrid(center_x + axis, center_y - axis), direction="INVERSE")
    values = (compute_elevation_m(*flight_data.lat_lon_to_offset(lats, lons)) / unit_m - offset) / scale
    with rasterio.open(path, "w", "GTiff", 300, 300, 1, crs, transform, "float32") as dataset:
        dataset.write(values, 1)
        dataset.scales = [scale]
        dataset.offsets = [offset]
        if band_unit:
            dataset.units = [band_unit]
    return path
