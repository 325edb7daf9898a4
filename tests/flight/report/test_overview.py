import pytest

from firenet_tf.flight.writers.report.overview import compose_headline
from firenet_tf.mapping.layers import MapLayers
from tests.helpers.report_data import build_event, build_feature, build_results

DISMISSED_EVENT = build_event(1, review="dismissed")


def test_headline_of_a_clear_flight_is_neutral():
    assert compose_headline(build_results()) == ("neutral", "No fire was confirmed in the 1 picture that was examined.")


@pytest.mark.parametrize("events", [[], [DISMISSED_EVENT]])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"is_finished": False}, "Incomplete. The run is unfinished."),
        ({"not_examined": ["a.jpg is damaged"]}, "Incomplete. Part of this flight was not examined."),
        ({"layers": MapLayers(gaps=[build_feature(0, 0, 9, 9)])}, "Incomplete. Part of the search area"),
        ({"layers": MapLayers(changes=[build_feature(0, 0, 9, 9, status="not_revisited")])}, "Incomplete. An earlier"),
        ({"sources": []}, "Nothing was examined."),
        ({"unconfirmed_omitted_count": 2}, "Possible fire: 2 unconfirmed detections."),
    ],
)
def test_headline_warns_on_unresolved_results(events, fields, expected):
    headline = compose_headline(build_results(events, **fields))
    assert headline.tone == "warning"
    assert headline.text.startswith(expected)


def test_headline_counts_inactive_events_apart():
    events = [DISMISSED_EVENT, build_event(2, excluded_by="Mill"), build_event(3), build_event(4, label="hotspot")]
    assert compose_headline(build_results(events, is_finished=False)).text == (
        "2 events: 1 with flames, 1 hot spot. "
        "1 event was dismissed in review, and 1 event was in an exclusion zone. The run is unfinished."
    )
