import json
import math
import shutil
from pathlib import Path

import pytest

from firenet_tf.flight.results import load_results
from firenet_tf.flight.review.decisions import save_decision
from tests.helpers import flight_data
from tests.helpers.map_simulation import Burn, MappedFlight, convert_to_meters
from tests.helpers.simulation import Camera
from tests.helpers.stubs import run_cli

LATER_TIME = "2026-07-01T12:30:00+00:00"
"""Half an hour after a flight's default time."""


def build_mapped_flight(burns, camera=None, **fields):
    return MappedFlight().add_image(camera or Camera(), burns, **fields)


def run_compare(tmp_path, earlier, later, **later_changes):
    """Return the features of `changes.geojson`."""
    earlier.save(tmp_path / "earlier")
    later.save(tmp_path / "later", **later_changes)
    result = run_cli("compare", tmp_path / "earlier", tmp_path / "later", "--out", tmp_path / "out")
    assert result.exit_code == 0
    return json.loads((tmp_path / "out" / "changes.geojson").read_text())["features"]


def list_statuses(changes):
    return [change["properties"]["status"] for change in changes]


def test_compare_reports_each_status(tmp_path):
    earlier = build_mapped_flight([Burn(20, -35, 5), Burn(20, 0, 5), Burn(20, 35, 8), Burn(-20, 0, 4)]).add_image(
        Camera(500), [Burn(500)]
    )
    later = build_mapped_flight([Burn(20, -35, 9), Burn(20, 0, 5.2), Burn(20, 35, 4), Burn(-25, 50, 3)])
    changes = run_compare(tmp_path, earlier, later)
    assert list_statuses(changes) == ["new", "grown", "unchanged", "shrunk", "gone", "not_revisited"]
    area_changes_m2 = [change["properties"]["area_change_m2"] for change in changes]
    assert area_changes_m2[:5] == pytest.approx([math.pi * value for value in (9, 56, 2, -48, -16)], abs=4)
    assert area_changes_m2[5] is None
    assert convert_to_meters(changes[5]["geometry"]).centroid.y == pytest.approx(500, abs=1)
    results = load_results(tmp_path / "out")
    assert [event["id"] for event in results.events if event["change"] == "not_revisited"] == changes[5]["properties"][
        "events"
    ]
    assert len({event["id"] for event in results.events}) == 6
    assert len(results.layers.perimeters) == 5
    assert "GONE " in (tmp_path / "out" / "events.gpx").read_text()


@pytest.mark.parametrize(("later_burn", "expected_deg"), [(Burn(0, 10, 20), 90), (Burn(0, 0, 30), None)])
def test_compare_gives_direction_and_rate_of_spread(tmp_path, later_burn, expected_deg):
    later = MappedFlight(time=LATER_TIME).add_image(Camera(), [later_burn])
    (change,) = run_compare(tmp_path, build_mapped_flight([Burn(radius_m=10)]), later)
    assert change["properties"]["spread_m"] == pytest.approx(20, abs=0.5)
    assert change["properties"]["spread_rate_m_per_h"] == pytest.approx(40, abs=1)
    assert change["properties"]["spread_direction_deg"] == expected_deg


def test_compare_matches_spot_fires_despite_a_shared_error(tmp_path):
    spots = [Burn(0, east_m, 2) for east_m in (-13, 0, 13)]
    later = build_mapped_flight(spots, reported_camera=Camera(2, 5))
    assert list_statuses(run_compare(tmp_path, build_mapped_flight(spots), later)) == ["unchanged"] * 3


@pytest.mark.parametrize(
    ("earlier_fields", "later_fields", "expected"),
    [
        ({}, {}, "gone"),
        ({}, {"camera": Camera(50)}, "not_revisited"),
        ({}, {"camera": Camera(height_m=400)}, "not_revisited"),
        ({}, {"candidates_only": True}, "not_revisited"),
        ({"label": "hotspot"}, {"modality": "visible"}, "not_revisited"),
        ({"label": "hotspot"}, {"modality": "thermal"}, "gone"),
        ({"label": "smoke"}, {}, "gone"),
    ],
)
def test_compare_reports_gone_only_after_a_full_examination(tmp_path, earlier_fields, later_fields, expected):
    assert list_statuses(
        run_compare(tmp_path, build_mapped_flight([Burn()], **earlier_fields), build_mapped_flight([], **later_fields))
    ) == [expected]


def test_compare_does_not_report_gone_under_an_unconfirmed_detection(tmp_path):
    detection = {
        **dict.fromkeys(["picture", "seen", "crop", "drone_lat", "drone_lon"]),
        "label": "fire",
        "source": "a.mp4",
        "first_time_s": 0,
        "last_time_s": 0,
        "time_s": 0,
        "score": 0.9,
        "lat": flight_data.LAT,
        "lon": flight_data.LON,
        "error_m": 8,
        "frame": 0,
        "frame_count": 1,
    }
    assert list_statuses(
        run_compare(tmp_path, build_mapped_flight([Burn()]), build_mapped_flight([]), unconfirmed=[detection])
    ) == ["not_revisited"]


@pytest.mark.parametrize(("later_burns", "expected"), [([], "gone"), ([Burn(radius_m=20)], "shrunk")])
def test_compare_needs_no_margin_around_a_large_fire(tmp_path, later_burns, expected):
    assert list_statuses(
        run_compare(tmp_path, build_mapped_flight([Burn(radius_m=48)]), build_mapped_flight(later_burns))
    ) == [expected]


def test_compare_does_not_report_a_partly_seen_fire_as_shrunk(tmp_path):
    ring = [Burn(radius_m=30, band_m=2)]
    assert list_statuses(run_compare(tmp_path, build_mapped_flight(ring), build_mapped_flight(ring, Camera(55)))) == [
        "not_revisited"
    ]


def test_compare_carries_the_review(tmp_path):
    earlier = build_mapped_flight([Burn()])
    (tmp_path / "earlier").mkdir()
    save_decision(tmp_path / "earlier", earlier.get_results().events[0], {"review": "dismissed", "note": "a barbecue"})
    (change,) = run_compare(tmp_path, earlier, build_mapped_flight([]))
    assert (change["properties"]["review"], change["properties"]["note"]) == ("dismissed", "a barbecue")


def test_compare_writes_changes_without_any_fire(tmp_path):
    assert run_compare(tmp_path, build_mapped_flight([]), build_mapped_flight([])) == []


def test_compare_reads_format_version_1(tmp_path):
    stored = Path(__file__).parents[2] / "fixtures" / "results_v1"
    result = run_cli("compare", stored, shutil.copytree(stored, tmp_path / "later"), "--out", tmp_path / "out")
    changes = load_results(tmp_path / "out").layers.changes
    assert {change["properties"]["status"] for change in changes if change["geometry"]} == {"unchanged"}
    assert "has no coverage" in result.stderr


def test_compare_warns_of_swapped_flights(tmp_path):
    first = build_mapped_flight([]).save(tmp_path / "first")
    second = MappedFlight(time=LATER_TIME).add_image(Camera()).save(tmp_path / "second")
    assert "give the earlier flight first" in run_cli("compare", second, first, "--out", tmp_path / "out").stderr


@pytest.mark.parametrize(
    ("later_name", "output_name", "message"),
    [("b", "b", "one of the inputs"), ("missing", "out", "has no events.geojson")],
)
def test_compare_rejects_invalid_directories(tmp_path, later_name, output_name, message):
    for name in "ab":
        build_mapped_flight([]).save(tmp_path / name)
    result = run_cli("compare", tmp_path / "a", tmp_path / later_name, "--out", tmp_path / output_name)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "out").exists()
