import math

import numpy as np
import pytest

from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.mapping.perimeters import MAX_VIEWS
from tests.helpers.map_simulation import (
    SCENARIOS,
    Burn,
    MappedFlight,
    aim_camera,
    build_line,
    compute_hill_elevation_m,
    convert_to_meters,
    perturb_camera,
)
from tests.helpers.simulation import Camera, Flame, write_terrain

RING = Burn(radius_m=30, band_m=2)


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    path = write_terrain(tmp_path_factory.mktemp("terrain") / "hills.tif", compute_hill_elevation_m)
    return DigitalElevationModel(path, takeoff_m=0)


@pytest.mark.parametrize("name", SCENARIOS)
def test_perimeter_area_is_within_20_percent_over_terrain(hills, rng, name):
    burn, cameras = SCENARIOS[name]
    flight = MappedFlight(hills, compute_hill_elevation_m)
    for camera in cameras:
        flight.add_image(camera, [burn], perturb_camera(camera, rng))
    (feature,) = flight.builder.get_layers().perimeters
    polygon = convert_to_meters(feature["geometry"])
    assert feature["properties"]["area_m2"] == pytest.approx(burn.polygon.area, rel=0.2)
    assert polygon.area == pytest.approx(feature["properties"]["area_m2"], rel=0.01)
    assert polygon.centroid.distance(burn.polygon.centroid) < feature["properties"]["error_m"]
    assert feature["properties"]["complete"]


def test_perimeter_has_length_units_and_time():
    (perimeter,) = MappedFlight().add_image(Camera(), [Burn(radius_m=30)]).list_perimeters()
    assert perimeter["perimeter_m"] == pytest.approx(60 * math.pi, rel=0.02)
    assert perimeter["area_ha"] == pytest.approx(0.2827, rel=0.02)
    assert perimeter["area_acres"] == pytest.approx(0.6987, rel=0.02)
    assert perimeter["time"] == "2026-07-01T14:00:00+02:00"


def test_perimeter_keeps_spot_fires_apart_despite_errors(rng):
    spots = [Burn(0, 38, 2), *(Burn(-45, east_m, 2) for east_m in (-13, 0, 13))]
    flight = MappedFlight()
    for _ in range(4):
        flight.add_image(Camera(-5), [RING, *spots], perturb_camera(Camera(-5), rng))
    areas_m2 = [perimeter["area_m2"] for perimeter in flight.list_perimeters()]
    assert areas_m2 == pytest.approx([900 * math.pi, *[4 * math.pi] * 4], rel=0.15)


def test_perimeter_does_not_enclose_circle_of_spot_fires():
    spots = [Burn(11 * math.cos(angle), 11 * math.sin(angle), 3) for angle in np.arange(5) * 2 * math.pi / 5]
    assert len(MappedFlight().add_image(Camera(), spots).list_perimeters()) == 5


def test_perimeter_encloses_long_ring_of_separate_flames(rng):
    """No image shows over a fifth of the ring, and each flame is an event."""
    flames = [Flame(150 * math.cos(angle), 150 * math.sin(angle), 5) for angle in np.arange(72) * 2 * math.pi / 72]
    flight = MappedFlight()
    for index in range(0, len(flames), 4):
        camera = Camera(flames[index].north_m, flames[index].east_m)
        indices = np.arange(index - 3, index + 4) % len(flames)
        regions = [camera.render_region(flames[flame_index]) for flame_index in indices]
        line, _, _ = build_line(regions, perturb_camera(camera, rng).build_pose())
        for region_fields, flame_index in zip(line["regions"], indices.tolist(), strict=True):
            region_fields["event"] = flame_index + 1
        flight.builder.add_line(line)
    (perimeter,) = flight.list_perimeters()
    assert perimeter["area_m2"] == pytest.approx(math.pi * 155**2, rel=0.1)


def test_perimeter_includes_flames_in_its_interior():
    (perimeter,) = MappedFlight().add_image(Camera(), [RING, Burn(5, 5, 2)]).list_perimeters()
    assert perimeter["events"] == [1, 2]
    assert perimeter["event"] == 1


def test_perimeter_keeps_narrow_spur():
    flight = MappedFlight().add_image(Camera(), [Burn(-10, 0, 25, band_m=6), Burn(28, 0, 1, elongation=18)])
    (feature,) = flight.builder.get_layers().perimeters
    assert feature["geometry"]["type"] == "Polygon"
    assert convert_to_meters(feature["geometry"]).bounds[3] == pytest.approx(46, abs=1)


def test_perimeter_of_open_front_has_no_interior():
    (perimeter,) = (
        MappedFlight().add_image(Camera(), [Burn(0, 0, 30, band_m=2, gaps_deg=((90, 270),))]).list_perimeters()
    )
    assert perimeter["area_m2"] == pytest.approx(58 * math.pi, rel=0.1)


@pytest.mark.parametrize("later_radius_m", [24, 45])
def test_perimeter_follows_growth(later_radius_m):
    flight = MappedFlight().add_image(Camera(), [Burn(radius_m=20)]).add_image(Camera(), [Burn(radius_m=20)])
    flight.time = "2026-07-01T15:00:00+02:00"
    (perimeter,) = flight.add_image(Camera(), [Burn(radius_m=later_radius_m)]).list_perimeters()
    assert perimeter["area_m2"] == pytest.approx(math.pi * later_radius_m**2, rel=0.03)
    assert perimeter["time"] == flight.time


def test_perimeter_survives_later_partial_view():
    flight = MappedFlight().add_image(Camera(), [Burn(radius_m=20)])
    flight.time = "2026-07-01T15:00:00+02:00"
    (perimeter,) = flight.add_image(Camera(), [Burn(radius_m=8)]).list_perimeters()
    assert perimeter["area_m2"] == pytest.approx(400 * math.pi, rel=0.03)


def test_perimeter_prefers_accurate_view():
    burn = Burn(radius_m=3, flame_height_m=6)
    flight = MappedFlight().add_image(aim_camera(0, -30), [burn]).add_image(Camera(), [burn])
    (perimeter,) = flight.list_perimeters()
    assert perimeter["area_m2"] == pytest.approx(9 * math.pi, rel=0.2)


def test_perimeter_that_leaves_the_image_is_incomplete():
    (perimeter,) = MappedFlight().add_image(Camera(), [Burn(50, 0, 20)]).list_perimeters()
    assert not perimeter["complete"]


@pytest.mark.parametrize(("label", "expected_count"), [("hotspot", 1), ("smoke", 0)])
def test_perimeter_counts_hotspots_but_not_smoke(label, expected_count):
    assert len(MappedFlight().add_image(Camera(), [Burn()], label=label).list_perimeters()) == expected_count


def test_perimeter_of_hovering_video_does_not_inflate(rng):
    flight = MappedFlight()
    for index in range(2 * MAX_VIEWS):
        jittered = Camera(*rng.uniform(-2, 2, 2))
        flight.add_image(Camera(), [Burn(radius_m=3)], jittered, time_s=index / 2)
    (perimeter,) = flight.list_perimeters()
    assert perimeter["area_m2"] == pytest.approx(9 * math.pi, rel=0.1)
