import json
import math
import tracemalloc

import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.geo.ground_plane import FlatGround
from firenet_tf.mapping.builder import MapBuilder
from firenet_tf.mapping.geometry import trace_mask
from firenet_tf.mapping.projection import add_ground_geometry
from tests.helpers import flight_data
from tests.helpers.map_simulation import (
    Burn,
    MappedFlight,
    build_line,
    convert_to_degrees,
    convert_to_meters,
    render_regions,
)
from tests.helpers.simulation import FOCAL_PX, HEIGHT, WIDTH, Camera, write_terrain

NADIR_WIDTH_M = 100 * WIDTH / FOCAL_PX
NADIR_LENGTH_M = 100 * HEIGHT / FOCAL_PX


def compute_footprint(camera, ground=None, **fields):
    footprint = build_line((), camera.build_pose(), ground, **fields)[0]["footprint"]
    return convert_to_meters(footprint) if footprint else shapely.Polygon()


def test_footprint_from_above_has_corners_in_image_order():
    line, _, _ = build_line((), Camera(yaw=90).build_pose())
    offsets_m = [flight_data.lat_lon_to_offset(lat, lon) for lon, lat in line["corners"]]
    expected_m = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (NADIR_WIDTH_M / 2, NADIR_LENGTH_M / 2)
    assert offsets_m == pytest.approx(expected_m, abs=0.05)
    assert convert_to_meters(line["footprint"]).area == pytest.approx(NADIR_WIDTH_M * NADIR_LENGTH_M, rel=0.002)


@given(st.floats(-180, 180), st.floats(-100, 20), st.floats(20, 300))
@example(0, 20, 50)
@example(0, 20, 300)
def test_footprint_is_the_ground_in_view_at_fine_resolution(yaw_deg, pitch_deg, height_m):
    camera = Camera(0, 0, height_m, yaw_deg, pitch_deg)
    north_m, east_m = np.random.default_rng(0).uniform(-500, 500, (2, 20_000))
    pixels = camera.project(np.column_stack([north_m, east_m, 0 * north_m]))
    yaw, pitch = np.radians([yaw_deg, pitch_deg])
    depths_m = (north_m * math.cos(yaw) + east_m * math.sin(yaw)) * math.cos(pitch) - height_m * math.sin(pitch)
    is_expected = ((pixels > -0.5) & (pixels < (WIDTH - 0.5, HEIGHT - 0.5))).all(1) & (depths_m / FOCAL_PX < 0.25)
    is_expected &= np.hypot(north_m, east_m) < height_m / math.tan(math.radians(6))
    is_actual = shapely.contains_xy(compute_footprint(camera), east_m, north_m)
    assert np.count_nonzero(is_actual & ~is_expected) <= 0.02 * is_expected.sum() + 5
    assert np.count_nonzero(is_expected & ~is_actual) <= 0.15 * is_expected.sum() + 80  # A thin band may be lost.


def test_footprint_depends_on_modality_and_examined_size():
    assert compute_footprint(Camera(height_m=400)).is_empty
    assert not compute_footprint(Camera(height_m=400), modality="thermal").is_empty
    line, detections, _ = build_line((), Camera().build_pose())
    add_ground_geometry(line, detections, Camera().build_pose(), FlatGround(), examined_size_px=512)
    assert line["footprint"] is None


def test_footprint_excludes_ground_behind_a_ridge(tmp_path):
    """From 100 m up, a ridge 40 m high at 120 m hides the ground up to 200 m."""
    path = write_terrain(tmp_path / "ridge.tif", lambda north_m, _: np.maximum(40 - 1.5 * abs(north_m - 120), 0))
    footprint = compute_footprint(Camera(pitch=-35), DigitalElevationModel(path, takeoff_m=0))
    assert shapely.contains_xy(footprint, 0, [70, 105, 135, 170, 230]).tolist() == [True, True, False, False, True]


def test_footprint_stays_in_view_at_a_hole_in_the_terrain(tmp_path):
    def compute_elevation_m(north_m, east_m):
        return np.where(np.hypot(north_m - 53, east_m) < 15, np.nan, 0)

    terrain = DigitalElevationModel(write_terrain(tmp_path / "hole.tif", compute_elevation_m), takeoff_m=0)
    footprint = compute_footprint(Camera(), terrain)
    assert footprint.bounds[3] == pytest.approx(NADIR_LENGTH_M / 2, abs=0.5)
    assert not shapely.contains_xy(footprint, 0, 45)


@pytest.mark.parametrize("changes", [{"lat": None}, {"yaw": None}, {"height_m": None}, {"intrinsics": None}])
def test_footprint_needs_a_full_pose(changes):
    line, _, _ = build_line(render_regions(Camera(), [Burn()]), Camera().build_pose(**changes))
    assert line["footprint"] is None
    assert line["regions"][0]["outline"] is None


def test_coverage_is_the_union_of_footprints():
    builder = MapBuilder()
    for index in range(200):
        builder.add_line(build_line((), Camera(5 * index).build_pose())[0])
    (feature,) = builder.get_layers().coverage
    assert feature["properties"]["area_m2"] == pytest.approx(NADIR_WIDTH_M * (NADIR_LENGTH_M + 995), rel=0.003)
    assert len(builder.get_layers().footprints) == 200


@pytest.mark.parametrize("fields", [{"error": "the lens is covered"}, {"candidates_only": True}])
def test_coverage_ignores_lines_that_give_no_all_clear(fields):
    layers = MappedFlight().add_image(Camera(), **fields).builder.get_layers()
    assert layers.coverage == []
    assert layers.footprints == []


def test_search_area_gives_fraction_and_gaps():
    builder = MapBuilder(convert_to_degrees(shapely.box(-50, 0, 50, 200)))
    assert builder.get_layers().covered_fraction == 0
    layers = MappedFlight(builder=builder).add_image(Camera(120)).builder.get_layers()
    gap_lengths_m = np.array([120, 80]) - NADIR_LENGTH_M / 2
    assert layers.covered_fraction == pytest.approx(NADIR_LENGTH_M / 200, abs=0.002)
    assert [gap["properties"]["area_m2"] for gap in layers.gaps] == pytest.approx(100 * gap_lengths_m, rel=0.005)


@pytest.mark.parametrize(("lat", "lon"), [(-16.8, 179.9999), (-16.8, -179.9999), (78, 15), (0.0001, -0.0001)])
def test_layers_keep_their_area_anywhere(lat, lon):
    line, _, _ = build_line(render_regions(Camera(), [Burn(radius_m=30)]), Camera().build_pose(lat=lat, lon=lon))
    line["regions"][0]["event"] = 1
    builder = MapBuilder()
    builder.add_line(line)
    layers = builder.get_layers()
    assert layers.perimeters[0]["properties"]["area_m2"] == pytest.approx(900 * math.pi, rel=0.02)
    assert np.ptp(np.array(layers.coverage[0]["geometry"]["coordinates"][0])[:, 0]) < 0.01


def test_builder_orders_times_with_and_without_a_zone():
    builder = MapBuilder()
    for time in "2026-07-01T14:00:00-07:00", "2026-07-01T14:05:00", "2026-07-01T13:55:00", None:
        builder.add_line({"regions": [], "time": time})
    assert (builder.start_time, builder.end_time) == ("2026-07-01T13:55:00", "2026-07-01T14:05:00")


def test_builder_memory_is_bounded_on_a_stream():
    line, _, _ = build_line(render_regions(Camera(), [Burn()]), Camera().build_pose())
    line["regions"][0]["event"] = 1
    text = json.dumps(line)
    builder = MapBuilder()
    sizes = []
    tracemalloc.start()
    for second in range(260):
        builder.add_line(json.loads(text) | {"frame": second, "time_s": second})
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[195:]) - max(sizes[:130]) < 25_000


@given(arrays(bool, (6, 7)))
def test_trace_mask_contains_every_pixel_center(mask):
    rows, columns = np.nonzero(mask)
    outline = trace_mask(mask)
    assert outline.is_valid
    assert shapely.intersects_xy(outline, columns, rows).all()


def test_trace_mask_follows_pixel_edges():
    mask = np.zeros((30, 30), bool)
    mask[0:20, 10:30] = True
    mask[5:15, 15:25] = False
    assert trace_mask(mask).bounds == (9.5, -0.5, 29.5, 19.5)
    assert trace_mask(mask).area == pytest.approx(300, abs=2)
