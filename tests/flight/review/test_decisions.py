import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from firenet_tf.errors import InputError
from firenet_tf.flight.review.decisions import apply_decisions, save_decision
from firenet_tf.flight.review.exclusions import (
    ExclusionZone,
    add_exclusion_zones,
    find_exclusion_zone,
    load_exclusion_zones,
    remove_exclusion_zone,
)
from tests.helpers.flight_data import LAT, LON
from tests.helpers.report_data import build_event, build_results

MILL_ZONE = ExclusionZone.from_circle("Mill", LAT, LON, 20)


def get_review_fields(directory, event):
    (reviewed,) = apply_decisions(directory, build_results([event])).events
    return reviewed["review"], reviewed["note"], reviewed["excluded_by"]


def test_save_decision_keeps_the_field_that_it_does_not_change(tmp_path):
    event = build_event(1)
    save_decision(tmp_path, event, {"review": "dismissed"})
    save_decision(tmp_path, event, {"note": "A red roof"})
    assert get_review_fields(tmp_path, event) == ("dismissed", "A red roof", None)
    save_decision(tmp_path, event, {"review": None})
    assert get_review_fields(tmp_path, event | {"review": "dismissed"}) == (None, "A red roof", None)


def test_save_decision_loses_no_concurrent_change(tmp_path):
    events = [build_event(event_id) for event_id in range(1, 9)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda event: save_decision(tmp_path, event, {"review": "confirmed"}), events))
    assert {event["review"] for event in apply_decisions(tmp_path, build_results(events)).events} == {"confirmed"}


def test_apply_decisions_ignores_those_of_another_run(tmp_path):
    save_decision(tmp_path, build_event(1), {"review": "dismissed"})
    assert get_review_fields(tmp_path, build_event(1, picture="events/1.1.jpg")) == (None, None, None)


@pytest.mark.parametrize(
    ("content", "expected"),
    [('{"format_version": 2}', "upgrade FireNet"), ('{"decisions": {"a', "repair it"), ("[]", "repair it")],
)
def test_save_decision_never_overwrites_an_unreadable_file(tmp_path, content, expected):
    (tmp_path / "review.json").write_text(content)
    with pytest.raises(InputError, match=expected):
        save_decision(tmp_path, build_event(1), {"review": "dismissed"})
    assert (tmp_path / "review.json").read_text() == content


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"north_m": 19}, "Mill"),
        ({"north_m": 15, "east_m": 15}, None),
        ({"area_m2": 1200}, "Mill"),
        ({"area_m2": 1300}, None),
        ({"error_m": 55}, "Mill"),
        ({"error_m": 60}, None),
        ({"lat": None, "lon": None}, None),
    ],
)
def test_exclusion_zone_takes_only_an_event_that_fits_it(fields, expected):
    assert find_exclusion_zone([MILL_ZONE], build_event(1, **fields)) == expected


def test_exclusion_zone_spans_the_antimeridian():
    zone = ExclusionZone.from_circle("Mill", LAT, 179.9999, 50)
    assert zone.excludes(build_event(1, lon=-179.9999))
    assert not zone.excludes(build_event(1, lon=0.0))


def test_exclusion_ends_with_a_confirmation_or_the_zones_removal(tmp_path):
    add_exclusion_zones(tmp_path, [MILL_ZONE])
    add_exclusion_zones(tmp_path, load_exclusion_zones(tmp_path))
    assert len(json.loads((tmp_path / "exclusions.geojson").read_text())["features"]) == 1
    save_decision(tmp_path, build_event(1), {"review": "confirmed"})
    assert get_review_fields(tmp_path, build_event(1)) == ("confirmed", None, None)
    assert get_review_fields(tmp_path, build_event(2)) == (None, None, "Mill")
    remove_exclusion_zone(tmp_path, MILL_ZONE.id)
    assert get_review_fields(tmp_path, build_event(2, excluded_by="Mill")) == (None, None, None)
