"""Each export is read by an independent library."""

import csv
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import gpxpy
import pyogrio
import pytest
import shapely

from firenet_tf.flight.results import load_results, write_results
from firenet_tf.flight.review.decisions import save_decision
from firenet_tf.mapping.builder import MapBuilder
from tests.helpers import flight_data
from tests.helpers.map_simulation import Burn, MappedFlight, convert_to_degrees, convert_to_meters
from tests.helpers.simulation import Camera

RING = Burn(radius_m=20, band_m=1)
NOTE = '=1+1 <b>"chimney"</b> & ]]>\nsecond line'
IMAGE_BYTES = b"the bytes of a JPEG"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A ring; a dismissed spot fire; an event with only the drone's position; and one with none."""
    directory = tmp_path_factory.mktemp("results")
    flight = MappedFlight(builder=MapBuilder(convert_to_degrees(shapely.box(-50, 0, 50, 200))))
    ring, spot = flight.add_image(Camera(), [RING, Burn(0, 40)]).get_results().events
    unlocated = {**spot, "lat": None, "lon": None, "error_m": None, "mgrs": None, "source": "a\x07\udcff.jpg"}
    (directory / "events").mkdir()
    (directory / "events" / "1.jpg").write_bytes(IMAGE_BYTES)
    (directory.parent / "outside.jpg").write_bytes(b"not part of the results")
    events = [
        {**ring, "picture": "events/1.jpg"},
        {**spot, "picture": "../outside.jpg"},
        {**unlocated, "id": 3, "last_seen": "2026-07-01T14:00:00"},
        {**unlocated, "id": 4, "drone_lat": None, "drone_lon": None},
    ]
    flight.save(directory, events=events, not_examined=["b.jpg is truncated"])
    save_decision(directory, events[1], {"review": "dismissed", "note": NOTE})
    write_results(directory, load_results(directory))
    return directory


def read_with_gdal(path, layer=None):
    """Return the geometries in meters, and the columns by name."""
    metadata, _, geometries, columns = pyogrio.raw.read(path, layer=layer, force_2d=True)
    assert metadata["crs"] in ("EPSG:4326", "EPSG:4979")
    shapes = [geometry and convert_to_meters(geometry) for geometry in shapely.from_wkb(geometries)]
    return shapes, {name: column.tolist() for name, column in zip(metadata["fields"], columns, strict=True)}


@pytest.mark.parametrize(
    ("name", "layer"), [("perimeters.geojson", None), ("events.gpkg", "perimeters"), ("events.kmz", "Perimeters")]
)
def test_export_has_perimeters(directory, name, layer):
    (ring, spot), _ = read_with_gdal(directory / name, layer)
    assert ring.symmetric_difference(RING.polygon).area < 0.05 * RING.polygon.area
    assert spot.contains(shapely.Point(40, 0))


@pytest.mark.parametrize(("name", "layer"), [("gaps.geojson", None), ("events.gpkg", "gaps"), ("events.kmz", "Gaps")])
def test_export_has_gaps(directory, name, layer):
    (gap,), _ = read_with_gdal(directory / name, layer)
    assert gap.bounds == pytest.approx((-50, 53.6, 50, 200), abs=0.1)


@pytest.mark.parametrize(("name", "layer"), [("events.geojson", None), ("events.gpkg", "events")])
def test_export_has_every_event_with_its_review(directory, name, layer):
    points, columns = read_with_gdal(directory / name, layer)
    assert points[1].distance(shapely.Point(40, 0)) < 0.2
    assert points[2:] == [None, None]
    assert columns["review"] == [None, "dismissed", None, None]
    assert columns["note"][1].split() == NOTE.split()
    assert columns["mgrs"][0].startswith("32TLR")


def test_perimeter_carries_the_review(directory):
    assert read_with_gdal(directory / "events.gpkg", "perimeters")[1]["review"] == [None, "dismissed"]
    assert read_with_gdal(directory / "events.kmz", "Perimeters")[1]["Name"][1].startswith("DISMISSED Perimeter 2")


def test_geopackage_is_consistent(directory):
    with closing(sqlite3.connect(directory / "events.gpkg")) as database:
        assert database.execute("PRAGMA application_id").fetchone()[0].to_bytes(4) == b"GPKG"
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
        assert "b.jpg is truncated" in database.execute("SELECT description FROM gpkg_contents").fetchone()[0]


def test_kmz_has_images_from_the_directory_only(directory):
    _, columns = read_with_gdal(directory / "events.kmz", "Events")
    with zipfile.ZipFile(directory / "events.kmz") as archive:
        assert archive.namelist() == ["doc.kml", "images/1.jpg"]
        assert archive.read("images/1.jpg") == IMAGE_BYTES
    descriptions = columns.get("description") or columns["Description"]
    assert '<img src="images/1.jpg"' in descriptions[0]
    assert "&lt;b&gt;" in descriptions[1]
    assert columns["Name"][1].startswith("DISMISSED 2")


def test_gpx_has_waypoints_and_tracks(directory):
    gpx = gpxpy.parse((directory / "events.gpx").read_text("utf-8"))
    ring, spot, drone = gpx.waypoints
    assert flight_data.lat_lon_to_offset(spot.latitude, spot.longitude) == pytest.approx((0, 40), abs=0.2)
    assert ring.time == datetime(2026, 7, 1, 12, tzinfo=UTC)
    assert drone.time is None
    assert drone.name.startswith("DRONE 3")
    assert spot.name.startswith("DISMISSED 2")
    assert '<b>"chimney"</b>' in spot.description
    assert gpx.tracks[0].length_2d() == pytest.approx(RING.polygon.length, rel=0.05)
    assert "NOT ALL WAS EXAMINED" in gpx.description
    assert "NO POSITION: 4" in gpx.description


def test_exports_name_a_search_area_gap_when_every_image_was_examined(tmp_path):
    flight = MappedFlight(builder=MapBuilder(convert_to_degrees(shapely.box(-50, 0, 50, 2000))))
    flight.add_image(Camera(), []).save(tmp_path)
    write_results(tmp_path, load_results(tmp_path))
    expected = "Part of the search area was not examined."
    assert expected in gpxpy.parse((tmp_path / "events.gpx").read_text("utf-8")).description
    assert expected in (tmp_path / "events.kml").read_text("utf-8")


def test_csv_escapes_formulas(directory):
    with (directory / "events.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["review"] for row in rows] == ["", "dismissed", "", ""]
    assert rows[1]["note"].startswith("'=1+1")


def test_exports_of_an_empty_run_are_readable(tmp_path):
    MappedFlight().save(tmp_path)
    assert pyogrio.list_layers(tmp_path / "events.gpkg")[:, 0].tolist() == ["events", "perimeters", "coverage"]
    assert pyogrio.read_info(tmp_path / "coverage.geojson")["features"] == 0
    assert gpxpy.parse((tmp_path / "events.gpx").read_text()).waypoints == []
