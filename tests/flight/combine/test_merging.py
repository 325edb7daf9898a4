import json
import math

import pytest
import shapely

from firenet_tf.flight.results import load_results
from firenet_tf.flight.review.decisions import save_decision
from tests.helpers.map_simulation import Burn, MappedFlight, convert_to_degrees
from tests.helpers.simulation import Camera, Flame, measure_distance_m
from tests.helpers.stubs import run_cli


def run_merge(tmp_path, *options):
    result = run_cli("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "out", *options)
    assert result.exit_code == 0
    return load_results(tmp_path / "out")


def test_merge_joins_the_same_fire_and_keeps_the_others(tmp_path):
    MappedFlight().add_image(Camera(), [Burn(0, 0, 3), Burn(0, 15, 2)]).save(tmp_path / "a")
    second = MappedFlight().add_image(Camera(), [Burn(0, 0, 3)], Camera(2, -2)).add_image(Camera(500), [Burn(500)])
    second.save(tmp_path / "b", not_examined=["x.jpg is truncated"])
    results = run_merge(tmp_path)
    assert [event["flights"] for event in results.events] == [["a", "b"], ["a"], ["b"]]
    assert measure_distance_m(results.events[0], Flame(2, -2, 3)) < results.events[0]["error_m"]
    areas_m2 = [perimeter["properties"]["area_m2"] for perimeter in results.layers.perimeters]
    assert areas_m2 == pytest.approx([9 * math.pi, 4 * math.pi, 9 * math.pi], rel=0.1)
    assert results.not_examined == ["b: x.jpg is truncated"]


def test_merge_sums_overlapping_photo_counts(tmp_path):
    for name, photo_count in ("a", 2), ("b", 3):
        flight = MappedFlight().add_image(Camera(), [Burn()])
        flight.save(tmp_path / name, events=[{**flight.get_results().events[0], "overlapping_photos": photo_count}])
    assert [event["overlapping_photos"] for event in run_merge(tmp_path).events] == [5]
    assert (tmp_path / "out/events.csv").read_text().count("overlapping_photos") == 1


def test_merge_closes_a_ring_of_which_each_drone_saw_half(tmp_path):
    ring = Burn(radius_m=40, band_m=2)
    MappedFlight().add_image(Camera(45), [ring]).save(tmp_path / "a")
    MappedFlight().add_image(Camera(-45), [ring], Camera(-44, 2)).save(tmp_path / "b")
    (tmp_path / "area.json").write_text(shapely.to_geojson(convert_to_degrees(shapely.box(-50, -200, 50, 200))))
    layers = run_merge(tmp_path, "--search-area", tmp_path / "area.json").layers
    (perimeter,) = layers.perimeters
    assert perimeter["properties"]["area_m2"] == pytest.approx(ring.polygon.area, rel=0.1)
    assert perimeter["properties"]["complete"]
    assert layers.covered_fraction == pytest.approx((89 + 107.1) / 400, abs=0.003)


def test_merge_does_not_hide_a_fire_behind_a_dismissed_one(tmp_path):
    for name in "ab":
        MappedFlight().add_image(Camera(), [Burn()]).save(tmp_path / name)
    save_decision(tmp_path / "a", load_results(tmp_path / "a").events[0], {"review": "dismissed"})
    results = run_merge(tmp_path)
    assert [event["review"] for event in results.events] == ["dismissed", None]
    assert [perimeter["properties"]["review"] for perimeter in results.layers.perimeters] == [None]


def test_merge_copies_images_and_renumbers_lines(tmp_path):
    for name, north_m in ("a", 0), ("b", 500):
        flight = MappedFlight().add_image(Camera(north_m), [Burn(north_m)])
        (tmp_path / name / "events").mkdir(parents=True)
        (tmp_path / name / "events" / "1.jpg").write_text(name)
        flight.save(tmp_path / name, events=[{**flight.get_results().events[0], "picture": "events/1.jpg"}])
    results = run_merge(tmp_path)
    lines = map(json.loads, (tmp_path / "out" / "detections.jsonl").read_text().splitlines())
    assert [(tmp_path / "out" / event["picture"]).read_text() for event in results.events] == ["a", "b"]
    assert [line["regions"][0]["event"] for line in lines] == [1, 2]
