import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import IFD, Base

from firenet_tf import Region
from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import FlatGround, GeolocationError
from firenet_tf.geo.pose import CameraPose, PoseDefaults
from firenet_tf.telemetry.exif import read_photo_pose
from tests.helpers import flight_data
from tests.helpers.stubs import run_cli

POSE = CameraPose(
    lat=flight_data.LAT,
    lon=flight_data.LON,
    height_m=100,
    yaw=0,
    pitch=-90,
    intrinsics=CameraIntrinsics.from_focal(1, 0.03),
)


def create_geolocator(**changes):
    return Geolocator(replace(POSE, **changes), 1001, 801, FlatGround())


def get_offset_m(location):
    return flight_data.lat_lon_to_offset(location.lat, location.lon)


@pytest.mark.parametrize(
    ("changes", "pixel", "expected"),
    [
        ({}, (600.1, 400), (0, 10)),
        ({}, (500, 199.8), (20, 0)),
        ({"yaw": 90}, (500, 199.8), (0, 20)),
        ({"yaw": 180, "roll": 180}, (500, 199.8), (20, 0)),
        ({"yaw": -90, "pitch": -45}, (500, 400), (0, -100)),
    ],
)
def test_locate_matches_hand_calculation(changes, pixel, expected):
    assert get_offset_m(create_geolocator(**changes).locate(*pixel)) == pytest.approx(expected, abs=0.02)


@given(st.floats(-180, 180), st.floats(-90, -45), st.floats(0, 1000), st.floats(0, 800))
def test_locate_is_inverted_by_opencv_projection(yaw, pitch, x, y):
    intrinsics = replace(POSE.intrinsics, principal_point=(0.01, -0.02), distortion=(-0.2, 0.1, 0.001, 0, -0.03))
    north, east = get_offset_m(create_geolocator(yaw=yaw, pitch=pitch, intrinsics=intrinsics).locate(x, y))
    yaw_rad, pitch_rad = np.radians([yaw, pitch])
    forward = np.array([np.cos(yaw_rad) * np.cos(pitch_rad), np.sin(yaw_rad) * np.cos(pitch_rad), -np.sin(pitch_rad)])
    right = [-np.sin(yaw_rad), np.cos(yaw_rad), 0]
    point = np.array([right, np.cross(forward, right), forward]) @ [north, east, 100]
    matrix = np.array([[1001, 0, 510.01], [0, 1001, 379.98], [0, 0, 1]])
    projected = cv2.projectPoints(point[None], np.zeros(3), np.zeros(3), matrix, np.array(intrinsics.distortion))[
        0
    ].ravel()
    assert projected == pytest.approx((x, y), abs=0.1)


def test_error_grows_toward_horizon_and_without_intrinsics():
    errors = [create_geolocator(pitch=pitch).locate(500, 400).error_m for pitch in (-90, -60, -30, -10)]
    assert errors == sorted(errors)
    assert errors[0] > 3
    assert errors[-1] > 200
    assert (
        create_geolocator(intrinsics=None).locate(1000, 400).error_m
        > 40
        > create_geolocator().locate(1000, 400).error_m
    )


@pytest.mark.parametrize(
    "changes", [{"lat": None}, {"height_m": None}, {"height_m": -2}, {"yaw": None}, {"pitch": 5}, {"pitch": -1}]
)
def test_locate_rejects_incomplete_pose(changes):
    with pytest.raises(GeolocationError):
        create_geolocator(**changes).locate(500, 400)


def test_locate_region_gives_base_of_plume():
    plume = create_geolocator(pitch=-30).locate_region(Region("smoke", 1, (490, 0, 21, 401), np.ones((401, 21), bool)))
    assert get_offset_m(plume) == pytest.approx((173, 0), abs=6)
    assert plume.area_m2 is None


def test_locate_region_has_no_area_with_digital_zoom(tmp_path):
    """The true focal length is 24 or 96 mm, depending on the maker."""
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.FocalLengthIn35mmFilm: 24, Base.DigitalZoomRatio: 4.0}
    Image.new("RGB", (40, 30)).save(tmp_path / "zoomed.jpg", exif=exif)
    pose = replace(POSE, intrinsics=read_photo_pose(tmp_path / "zoomed.jpg").intrinsics)
    square = Region("fire", 1, (780, 380, 41, 41), np.ones((41, 41), bool))
    location = Geolocator(pose, 1001, 801, FlatGround()).locate_region(square)
    assert location.area_m2 is None
    for focal_mm in 24, 96:
        east_m = 100 * 300 / 1001 * 34.6 / focal_mm
        assert math.dist(get_offset_m(location), (0, east_m)) < location.error_m
    supplied_pose = PoseDefaults(field_of_view=math.degrees(2 * math.atan(0.5))).apply(pose)
    area_m2 = Geolocator(supplied_pose, 1001, 801, FlatGround()).locate_region(square).area_m2
    assert area_m2 == pytest.approx(4.1**2, rel=0.01)


def test_locate_command_applies_pose_defaults(tmp_path):
    photo = flight_data.write_photo(
        tmp_path / "a.jpg", flight_data.generate_ground_image(320, 240), pitch=None, yaw=None
    )
    result = run_cli("locate", photo, 160, 120)
    assert result.exit_code == 1
    assert json.loads(result.stdout)["lat"] is None
    assert "--pitch" in result.stderr
    location = json.loads(run_cli("locate", photo, 159.5, 119.5, "--pitch", -45, "--yaw", 90).stdout)
    assert flight_data.lat_lon_to_offset(location["lat"], location["lon"]) == pytest.approx((0, 50), abs=0.05)
    assert run_cli("locate", photo, 999, 0).exit_code == 2


def test_locate_command_matches_laser_rangefinder(field_data_directory):
    location = json.loads(run_cli("locate", field_data_directory / "photos/thermal_rangefinder.JPG", 320, 256).stdout)
    assert compute_distance_m((location["lat"], location["lon"]), (22.5960255, 114.0066452)) < min(
        3, location["error_m"]
    )
