import base64
import math

import numpy as np
import pytest
import rasterio
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from pmtiles.tile import Compression, TileType, zxy_to_tileid
from pmtiles.writer import write as write_pmtiles_archive
from pyproj import Transformer
from rasterio.transform import Affine

from firenet_tf.errors import InputError
from firenet_tf.flight.writers.report.background import ReportOptions, load_background
from firenet_tf.flight.writers.report.basemap import check_basemap
from firenet_tf.flight.writers.report.tiles import MAX_TILE_COUNT, project_to_world, select_tiles
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.mapping.layers import MapLayers
from tests.helpers.flight_data import LAT, LON, offset_to_lat_lon, write_video
from tests.helpers.report_data import build_footprint, build_results

RED = (255, 0, 0)
BLUE = (0, 0, 255)
PADDING = (233, 236, 228)


def generate_quadrant_image():
    """Return a blue image whose top left quarter is red."""
    rgb = np.full((240, 320, 3), BLUE, np.uint8)
    rgb[:120, :160] = RED
    return rgb


def sample_color(background, north_m, east_m):
    lat, lon = offset_to_lat_lon(north_m, east_m)
    for tile in background["tiles"]:
        west, south, east, north = tile["bounds"]
        if west <= lon < east and south < lat <= north:
            rgb = simplejpeg.decode_jpeg(base64.b64decode(tile["uri"].partition(",")[2]))
            color = rgb[int(256 * (north - lat) / (north - south)), int(256 * (lon - west) / (east - west))]
            return pytest.approx(color.tolist(), abs=40)
    return PADDING


def write_geotiff(path, bands, **profile):
    """Center `bands` (C, 240, 320) on the origin, at 1 m a pixel in UTM."""
    x, y = Transformer.from_crs(4326, 32632, always_xy=True).transform(LON, LAT)
    defaults = {"crs": "EPSG:32632", "transform": Affine(1, 0, x - 160, 0, -1, y + 120), "dtype": bands.dtype}
    with rasterio.open(path, "w", width=320, height=240, count=len(bands), **defaults | profile) as dataset:
        dataset.write(bands)
        if profile.get("photometric") == "palette":
            dataset.write_colormap(1, {0: BLUE, 255: RED})
    return path


def write_pmtiles(path, tile_type=TileType.JPEG):
    """Write one red tile at zoom 14, at the index that OpenStreetMap's formula gives for the origin."""
    x = int((LON + 180) / 360 * 2**14)
    y = int((1 - math.log(math.tan(math.radians(45 + LAT / 2))) / math.pi) * 2**13)
    with write_pmtiles_archive(path) as writer:
        writer.write_tile(zxy_to_tileid(14, x, y), encode_jpeg(np.full((256, 256, 3), RED, np.uint8)))
        writer.finalize({"tile_type": tile_type, "tile_compression": Compression.NONE}, {})
    return path


def build_photo_results(directory, *positions_m):
    (directory / "photo.jpg").write_bytes(encode_jpeg(generate_quadrant_image()))
    footprints = [build_footprint(directory / "photo.jpg", *position_m) for position_m in positions_m]
    return build_results(layers=MapLayers(footprints=footprints))


def test_mosaic_places_distant_photos_at_full_resolution(tmp_path):
    background = load_background(tmp_path, build_photo_results(tmp_path, (0, 0), (60_000, 0)), None)
    for north_m in 0, 60_000:
        assert sample_color(background, north_m + 1, -1) == RED
        assert sample_color(background, north_m + 1, 1) == BLUE
        assert sample_color(background, north_m - 1, -1) == BLUE
        assert sample_color(background, north_m, 22) == PADDING


def test_mosaic_uses_the_video_frame_at_the_footprints_time(tmp_path):
    frames = [np.full((48, 64, 3), RED if index == 13 else BLUE, np.uint8) for index in range(20)]
    footprint = build_footprint(write_video(tmp_path / "a.mp4", frames), 0, 0, frame=13, time_s=1.3)
    background = load_background(tmp_path, build_results(layers=MapLayers(footprints=[footprint])), None)
    assert sample_color(background, 0, 0) == RED


def test_background_outlives_the_photos_but_not_the_run(tmp_path):
    results = build_photo_results(tmp_path, (0, 0))
    other_results = build_photo_results(tmp_path, (500, 0))
    load_background(tmp_path, results, None)
    (tmp_path / "photo.jpg").unlink()
    assert sample_color(load_background(tmp_path, results, None), 5, -5) == RED
    assert load_background(tmp_path, other_results, None)["tiles"] == []


@pytest.mark.parametrize("has_palette", [False, True])
def test_basemap_geotiff_is_reprojected(tmp_path, has_palette):
    bands = generate_quadrant_image().transpose(2, 0, 1)
    profile = {"photometric": "palette"} if has_palette else {}
    path = write_geotiff(tmp_path / "map.tif", bands[:1] if has_palette else bands, **profile)
    background = load_background(tmp_path, build_results(), ReportOptions(basemap=path))
    assert sample_color(background, 8, -8) == RED
    assert sample_color(background, 8, 8) == BLUE
    assert sample_color(background, -8, -8) == BLUE
    assert sample_color(background, 135, 0) == PADDING


def test_basemap_pmtiles_is_read(tmp_path):
    options = ReportOptions(basemap=write_pmtiles(tmp_path / "map.pmtiles"))
    assert sample_color(load_background(tmp_path, build_results(), options), 0, 0) == RED


def test_basemap_elsewhere_falls_back_to_the_photos(tmp_path):
    path = write_geotiff(tmp_path / "map.tif", np.ones((1, 240, 320), np.uint8), crs="EPSG:32633")
    background = load_background(tmp_path, build_photo_results(tmp_path, (0, 0)), ReportOptions(basemap=path))
    assert background["warning"] == "The basemap map.tif does not cover this flight."
    assert sample_color(background, 5, -5) == RED


@pytest.mark.parametrize(
    ("name", "write_file", "expected"),
    [
        ("a.tif", lambda path: path.write_text("text"), "as a GeoTIFF"),
        ("a.tif", lambda path: write_geotiff(path, np.ones((1, 240, 320), np.float32)), "float32 values"),
        ("a.tif", lambda path: write_geotiff(path, np.ones((1, 240, 320), np.uint8), crs=None), "coordinate system"),
        ("a.pmtiles", lambda path: path.write_text("text"), "not a PMTiles file"),
        ("a.pmtiles", lambda path: path.touch(), "as PMTiles"),
        ("a.pmtiles", lambda path: path.write_bytes(write_pmtiles(path).read_bytes()[:-9]), "truncated"),
        ("a.pmtiles", lambda path: write_pmtiles(path, TileType.MVT), "vector tiles"),
    ],
)
def test_check_basemap_names_the_cause(tmp_path, name, write_file, expected):
    write_file(tmp_path / name)
    with pytest.raises(InputError, match=expected):
        check_basemap(tmp_path / name)


@given(st.floats(-180, 180), st.floats(-80, 80), st.floats(1e-5, 3))
def test_select_tiles_is_bounded_and_covers_the_box(lon, lat, size_deg):
    box = project_to_world(np.array([[lon, lat + size_deg], [lon + size_deg, lat]])).reshape(1, 4)
    bounds = np.array([tile.compute_bounds() for tile in select_tiles(box, 22)])
    assert len(bounds) <= MAX_TILE_COUNT
    assert (bounds.min(axis=0)[:2] <= np.array([lon, lat]) + 1e-9).all()
    assert (bounds.max(axis=0)[2:] >= np.array([lon, lat]) + size_deg - 1e-9).all()
