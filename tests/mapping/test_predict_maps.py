"""The map products of `firenet predict`, from files to files."""

import json
import math

import pytest
import shapely

from tests.helpers import flight_data
from tests.helpers.map_simulation import convert_to_degrees
from tests.helpers.predict_runs import generate_frame
from tests.helpers.stubs import run_cli


def read_layer(output_directory, name):
    return json.loads((output_directory / f"{name}.geojson").read_text())


@pytest.mark.usefixtures("stub_detector")
def test_predict_maps_photos_and_adds_search_area_on_resume(tmp_path):
    """Each photo shows 40×30 m, at 8 px a meter."""
    (tmp_path / "card").mkdir()
    flight_data.write_photo(tmp_path / "card" / "1.jpg", flight_data.generate_ground_image(320, 240, (160, 120, 60)))
    assert run_cli("predict", tmp_path / "card", "--out", tmp_path / "out").exit_code == 0
    flight_data.write_photo(tmp_path / "card" / "2.jpg", flight_data.generate_ground_image(320, 240), north_m=30)
    (tmp_path / "area.json").write_text(shapely.to_geojson(convert_to_degrees(shapely.box(-10, 0, 10, 90))))
    options = "--out", tmp_path / "out", "--resume", "--search-area", tmp_path / "area.json"
    assert run_cli("predict", tmp_path / "card", *options).exit_code == 0
    (perimeter,) = read_layer(tmp_path / "out", "perimeters")["features"]
    assert perimeter["properties"]["area_m2"] == pytest.approx(math.pi * 7.5**2, rel=0.1)
    assert read_layer(tmp_path / "out", "coverage")["covered_fraction"] == pytest.approx(0.5, abs=0.005)
    assert read_layer(tmp_path / "out", "gaps")["features"][0]["properties"]["area_m2"] == pytest.approx(900, rel=0.01)


@pytest.mark.usefixtures("stub_detector")
def test_predict_maps_video(tmp_path):
    video_path = flight_data.write_video(tmp_path / "a.mp4", [generate_frame(index, (160, 120)) for index in range(20)])
    flight_data.write_srt(tmp_path / "a.SRT", [flight_data.format_srt_entry()] * 3)
    assert run_cli("predict", video_path, "--out", tmp_path / "out", "--fps", 10).exit_code == 0
    (perimeter,) = read_layer(tmp_path / "out", "perimeters")["features"]
    (coverage,) = read_layer(tmp_path / "out", "coverage")["features"]
    assert perimeter["properties"]["area_m2"] == pytest.approx(math.pi * 1.75**2, rel=0.3)
    assert coverage["properties"]["area_m2"] == pytest.approx(40 * 30, rel=0.02)
