import math

import pytest

from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import FlatGround
from tests.helpers.map_simulation import Burn, aim_camera, compute_level_elevation_m, render_regions
from tests.helpers.simulation import HEIGHT, WIDTH, write_terrain


def measure_area_m2(burn, pitch_deg, ground=None, compute_elevation_m=compute_level_elevation_m, label="fire"):
    camera = aim_camera(0, pitch_deg, height_m=40)
    (region,) = render_regions(camera, [burn], compute_elevation_m, label)
    return Geolocator(camera.build_pose(), WIDTH, HEIGHT, ground or FlatGround()).locate_region(region).area_m2


@pytest.mark.parametrize("pitch_deg", [-90, -45, -20])
def test_area_of_flat_fire_is_independent_of_pitch(pitch_deg):
    assert measure_area_m2(Burn(radius_m=6), pitch_deg) == pytest.approx(36 * math.pi, rel=0.07)


@pytest.mark.parametrize("pitch_deg", [-45, -30, -15])
def test_area_of_upright_flame_is_near_that_of_its_base(pitch_deg):
    """The base covers 7.1 m². Laid flat, the flame would cover 13, 17 and 29 m²."""
    assert 7 < measure_area_m2(Burn(radius_m=1.5, flame_height_m=2), pitch_deg) < 10.5


def test_area_of_hotspot_has_no_height_correction():
    burn = Burn(radius_m=3, elongation=2)
    assert measure_area_m2(burn, -25, label="hotspot") == pytest.approx(18 * math.pi, rel=0.07)


@pytest.mark.parametrize("slope", [-0.25, 0.4])
def test_area_on_slope_is_map_area(tmp_path, slope):
    def compute_elevation_m(north_m, east_m):
        return slope * north_m

    terrain = DigitalElevationModel(write_terrain(tmp_path / "slope.tif", compute_elevation_m), takeoff_m=0)
    assert measure_area_m2(Burn(radius_m=6), -35, terrain, compute_elevation_m) == pytest.approx(36 * math.pi, rel=0.07)
