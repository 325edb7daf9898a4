import math
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.geo.location import LocationArray
from firenet_tf.tracking.camera_motion import OrbFeatures
from tests.helpers import flight_data
from tests.helpers.simulation import Camera, Flame, Flight, measure_distance_m, write_terrain

FIVE_FLAMES = [Flame(0, east_m) for east_m in (-26, -13, 0, 13, 26)]
TAKEOFF_ELEVATION_M = 500


def compute_relief(north_m, east_m):
    """Hills between -1 and 1."""
    return np.sin(north_m / 130) * np.cos(east_m / 170)


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    path = tmp_path_factory.mktemp("terrain") / "hills.tif"
    return DigitalElevationModel(write_terrain(path, lambda *point: TAKEOFF_ELEVATION_M + 20 * compute_relief(*point)))


def draw_error(limit):
    return st.sampled_from([-limit, limit]) | st.floats(-limit, limit)


@st.composite
def draw_photo(draw, height_m):
    """Return a camera aimed near the take-off point, and the same with errors up to the documented limits."""
    yaw = draw(st.floats(-180, 180))
    pitch = draw(st.floats(-90, -30))
    range_m = height_m / math.tan(math.radians(-pitch))
    north_m = draw(st.floats(-40, 40)) - range_m * math.cos(math.radians(yaw))
    east_m = draw(st.floats(-40, 40)) - range_m * math.sin(math.radians(yaw))
    recorded = Camera(
        north_m + draw(draw_error(2.1)),
        east_m + draw(draw_error(2.1)),
        height_m + draw(draw_error(3)),
        yaw + draw(draw_error(4)),
        pitch + draw(draw_error(1.5)),
    )
    return Camera(north_m, east_m, height_m, yaw, pitch), recorded


@pytest.mark.parametrize("ground_type", ["flat", "terrain", "terrain_with_home"])
@settings(max_examples=25)
@given(data=st.data())
def test_event_error_encloses_every_flame(hills, ground_type, data):
    height_m = data.draw(st.floats(60, 150))
    relief_m = 0.14 * height_m if ground_type == "flat" else 20
    surface_error_m = 0 if ground_type == "flat" else data.draw(draw_error(2.5))
    datum_error_m = data.draw(draw_error(129))
    discs = st.tuples(st.floats(-80, 80), st.floats(-80, 80), st.floats(0.5, 8))
    flames = [
        Flame(*disc, up_m=relief_m * compute_relief(*disc[:2]) + surface_error_m)
        for disc in data.draw(st.lists(discs, min_size=1, max_size=6, unique=True))
    ]
    flight = Flight() if ground_type == "flat" else Flight(hills)
    sightings = []
    for camera, recorded in data.draw(st.lists(draw_photo(height_m), min_size=1, max_size=5)):
        pose = recorded.build_pose(
            altitude_m=TAKEOFF_ELEVATION_M + recorded.height_m + datum_error_m,
            takeoff_position=(flight_data.LAT, flight_data.LON) if ground_type == "terrain_with_home" else None,
        )
        sightings += flight.add_image(camera, flames, pose).items()
    events = flight.list_events()
    for flame, event_id in sightings:
        event = events[event_id - 1]
        assert measure_distance_m(event, flame) <= event["error_m"]


def test_event_error_is_tight_at_nadir():
    """3 m of GPS, 1.5° on two axes from 118 m (4.4 m), and a radius of 2 m scaled by 1.18 × 1.03."""
    flight = Flight()
    flight.add_image(Camera(), [Flame(0, 0)])
    assert flight.list_events()[0]["error_m"] == pytest.approx(3 + 4.4 + 2.4, abs=0.5)


@pytest.mark.parametrize("pitch", [-90, -40])
def test_tracker_separates_flames_in_one_photo(pitch):
    flight = Flight()
    camera = Camera(north_m=-100 / math.tan(math.radians(-pitch)), pitch=pitch)
    event_ids = flight.add_image(camera, FIVE_FLAMES, camera.build_pose(yaw_error=30))
    assert sorted(event_ids.values()) == [1, 2, 3, 4, 5]


def test_tracker_separates_flames_in_video():
    flight = Flight()
    for index in range(15):
        event_ids = flight.add_image(Camera(east_m=index / 2, height_m=150), FIVE_FLAMES, video_time_s=index / 10)
    assert sorted(event_ids.values()) == [1, 2, 3, 4, 5]


def test_tracker_matches_flames_despite_shared_shift():
    """The second photo's error of 8 m puts each flame nearer to its neighbor's position than to its own."""
    flight = Flight()
    first_ids = flight.add_image(Camera(), FIVE_FLAMES, Camera(east_m=-3).build_pose())
    second_ids = flight.add_image(Camera(east_m=10), FIVE_FLAMES, Camera(east_m=15).build_pose())
    assert second_ids == first_ids


def test_tracker_matches_opposite_views_of_elevated_flame():
    """The flame is 20 m above the take-off point, so the two views put it 70 m apart."""
    flight = Flight()
    flame = Flame(0, 0, up_m=20)
    flight.add_image(Camera(north_m=-150, pitch=-30), [flame])
    flight.add_image(Camera(north_m=150, yaw=180, pitch=-30), [flame])
    assert len(flight.list_events()) == 1


@pytest.mark.parametrize(("north_m", "east_m", "label"), [(100, 0, "fire"), (0, 100, "fire"), (400, 0, "smoke")])
def test_tracker_separates_identical_looking_photos(north_m, east_m, label):
    flight = Flight(features=OrbFeatures(flight_data.generate_ground_image(320, 240)))
    flight.add_image(Camera(height_m=120, pitch=-25), [Flame(257, 0, 5)], label=label)
    flight.add_image(Camera(north_m, east_m, 120, pitch=-25), [Flame(257 + north_m, east_m, 5)], label=label)
    assert len(flight.list_events()) == 2


@pytest.mark.parametrize(("north_m", "expected_count"), [(5, 1), (5500, 2)])
def test_tracker_limits_baseline_of_unlocated_photos(north_m, expected_count):
    flight = Flight(features=OrbFeatures(flight_data.generate_ground_image(320, 240)))
    for camera in Camera(), Camera(north_m):
        flight.add_image(camera, [Flame(camera.north_m, 0)], camera.build_pose(pitch=None))
    assert len(flight.list_events()) == expected_count


def test_tracker_merges_flickering_fragments(rng):
    flight = Flight()
    fragments = [Flame(0, -4, 0.6), Flame(1, 0, 0.6), Flame(0, 4, 0.6)]
    for index in range(40):
        flames = [Flame(0, 0, 5)] if index % 8 == 0 else [flame for flame in fragments if rng.random() < 0.7]
        flight.add_image(Camera(), flames, video_time_s=index / 10)
    assert len(flight.list_events()) == 1


def test_tracker_locates_every_region_of_crowded_photo():
    flight = Flight()
    flames = [Flame(north_m, east_m, 1) for north_m in range(-40, 41, 10) for east_m in range(-50, 51, 10)]
    event_ids = flight.add_image(Camera(), flames)
    events = flight.list_events()
    assert len(events) == 99
    assert max(measure_distance_m(events[event_ids[flame] - 1], flame) for flame in flames) < 2


def test_event_error_shrinks_with_closer_view():
    flight = Flight()
    flight.add_image(Camera(north_m=-100, pitch=-45), [Flame(0, 0)])
    oblique_error_m = flight.list_events()[0]["error_m"]
    flight.add_image(Camera(), [Flame(0, 0)])
    (event,) = flight.list_events()
    assert oblique_error_m > 30
    assert event["error_m"] < 12


def test_event_error_encloses_moving_fire_in_video():
    flight = Flight()
    flames = [Flame(0, index / 2) for index in range(60)]
    for index, flame in enumerate(flames):
        flight.add_image(Camera(), [flame], Camera(east_m=2.9).build_pose(), video_time_s=index / 5)
    (event,) = flight.list_events()
    assert max(measure_distance_m(event, flame) for flame in flames[5:]) <= event["error_m"]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("radii_m", [(10, 30), (30, 10)])
def test_event_area_is_latest(radii_m, step):
    flight = Flight()
    for hour, radius_m in list(zip((14, 15), radii_m, strict=True))[::step]:
        flight.add_image(Camera(), [Flame(0, 0, radius_m)], Camera().build_pose(timestamp=datetime(2026, 8, 1, hour)))
    (event,) = flight.list_events()
    assert event["area_m2"] == pytest.approx(math.pi * radii_m[1] ** 2, rel=0.05)
    assert measure_distance_m(event, Flame(0, 0, 30)) <= event["error_m"]


def test_tracker_comparison_count_is_linear(monkeypatch):
    comparison_counts = []
    compute_mahalanobis = LocationArray.compute_mahalanobis

    def count_comparisons(self, location, offsets_m):
        comparison_counts[-1] += len(offsets_m)
        return compute_mahalanobis(self, location, offsets_m)

    monkeypatch.setattr(LocationArray, "compute_mahalanobis", count_comparisons)
    for photo_count in 20, 200:
        comparison_counts.append(0)
        flight = Flight()
        for index in range(photo_count):
            camera = Camera(north_m=100 * index)
            flight.add_image(camera, [Flame(camera.north_m, 0)])
        assert len(flight.list_events()) == photo_count
    assert 0 < comparison_counts[1] < 15 * comparison_counts[0]
