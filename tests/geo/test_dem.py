import json
import math

import pytest

from firenet_tf import InputError
from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import GeolocationError
from tests.helpers import flight_data
from tests.helpers.simulation import Camera, write_terrain
from tests.helpers.stubs import run_cli

US_FOOT_M = 1200 / 3937
UTM_IN_FEET = "+proj=utm +zone=32 +datum=WGS84 +units=us-ft"
SLOPE_HIT_M = (0, 100 / 1.2)
"""Where a ray at 45° from 100 m up meets `compute_slope_m`."""


def compute_slope_m(north_m, east_m):
    return 500 + east_m / 5


def locate_center(terrain, pitch=-45, **changes):
    """Return the north and east offsets of the center pixel, looking east, and its error."""
    location = Geolocator(Camera(yaw=90, pitch=pitch).build_pose(**changes), 101, 101, terrain).locate(50, 50)
    return flight_data.lat_lon_to_offset(location.lat, location.lon), location.error_m


@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"crs": "EPSG:32632+6360", "unit_m": US_FOOT_M},
        {"crs": "EPSG:32632+8228", "unit_m": 0.3048},
        {"band_unit": "US survey foot", "unit_m": US_FOOT_M},
        {"band_unit": "ft", "unit_m": 0.3048, "scale": 0.1, "offset": 1000},
        {"crs": UTM_IN_FEET, "unit_m": US_FOOT_M},
        {"crs": UTM_IN_FEET, "band_unit": "metre"},
    ],
)
def test_terrain_converts_elevation_unit(tmp_path, encoding):
    terrain = DigitalElevationModel(write_terrain(tmp_path / "slope.tif", compute_slope_m, **encoding), takeoff_m=500)
    assert locate_center(terrain)[0] == pytest.approx(SLOPE_HIT_M, abs=0.1)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ({"band_unit": "fathom"}, "unknown elevation unit"),
        ({"crs": "EPSG:32632+6360", "band_unit": "m"}, "correct one"),
    ],
)
def test_terrain_rejects_unclear_unit(tmp_path, encoding, message):
    with pytest.raises(InputError, match=message):
        DigitalElevationModel(write_terrain(tmp_path / "slope.tif", compute_slope_m, **encoding))


def test_locate_command_warns_of_assumed_unit(tmp_path):
    terrain_path = write_terrain(tmp_path / "slope.tif", compute_slope_m, UTM_IN_FEET, US_FOOT_M)
    photo_path = flight_data.write_photo(
        tmp_path / "a.jpg", flight_data.generate_ground_image(320, 240), yaw=90, pitch=-45, AbsoluteAltitude=600
    )
    result = run_cli("locate", photo_path, 159.5, 119.5, "--terrain", terrain_path)
    location = json.loads(result.stdout)
    assert flight_data.lat_lon_to_offset(location["lat"], location["lon"]) == pytest.approx(SLOPE_HIT_M, abs=0.1)
    assert "declares no elevation unit" in result.stderr


@pytest.mark.parametrize(
    ("datum_error_m", "height_m"), [(-129, 100), (-50, 100), (50, 100), (129, 100), (-50, None), (129, None)]
)
def test_terrain_error_covers_altitude_datum(tmp_path, datum_error_m, height_m):
    terrain = DigitalElevationModel(write_terrain(tmp_path / "slope.tif", compute_slope_m))
    offset_m, error_m = locate_center(terrain, altitude_m=600 + datum_error_m, height_m=height_m)
    assert math.dist(offset_m, SLOPE_HIT_M) < error_m


def test_terrain_error_shrinks_with_known_takeoff(tmp_path):
    slope = DigitalElevationModel(write_terrain(tmp_path / "slope.tif", compute_slope_m))
    plain = DigitalElevationModel(write_terrain(tmp_path / "plain.tif", lambda north_m, _: 500 + 0 * north_m))
    offset_m, error_m = locate_center(slope, altitude_m=650, takeoff_position=(flight_data.LAT, flight_data.LON))
    assert offset_m == pytest.approx(SLOPE_HIT_M, abs=0.1)
    assert error_m < 20
    assert locate_center(plain, altitude_m=600)[1] < 50
    assert locate_center(slope, altitude_m=600)[1] > 120


def test_terrain_rejects_undeclared_feet(tmp_path):
    terrain = DigitalElevationModel(
        write_terrain(tmp_path / "plain.tif", lambda north_m, _: 500 + 0 * north_m, unit_m=0.3048)
    )
    with pytest.raises(GeolocationError, match="check its elevation unit"):
        locate_center(terrain, altitude_m=600)


def test_terrain_rejects_ray_beyond_raster(tmp_path):
    terrain = DigitalElevationModel(write_terrain(tmp_path / "slope.tif", compute_slope_m), takeoff_m=500)
    with pytest.raises(GeolocationError, match="not on the terrain"):
        locate_center(terrain, pitch=10)
