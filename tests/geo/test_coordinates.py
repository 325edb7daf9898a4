import pytest
from hypothesis import given
from hypothesis import strategies as st
from pygeodesy import parseDMS2, parseMGRS

from firenet_tf.geo.coordinates import format_decimal_degrees, format_degrees_minutes, format_mgrs
from firenet_tf.geo.geodesy import compute_distance_m


@pytest.mark.parametrize(
    ("lat", "lon", "expected"),
    [
        (46.8425, -91.9936, "46°50.550'N 091°59.616'W"),
        (-33.9999999, 151.05, "34°00.000'S 151°03.000'E"),
        (-1e-9, -1e-9, "00°00.000'N 000°00.000'E"),
    ],
)
def test_format_degrees_minutes_rounds_and_pads(lat, lon, expected):
    assert format_degrees_minutes(lat, lon) == expected


def test_format_decimal_degrees_has_no_negative_zero():
    assert format_decimal_degrees(-1e-9, -91.9936) == "0.000000, -91.993600"


@given(st.floats(-89, 89), st.floats(-179.9, 179.9))
def test_format_degrees_minutes_is_read_back_by_pygeodesy(lat, lon):
    assert parseDMS2(*format_degrees_minutes(lat, lon).split()) == pytest.approx((lat, lon), abs=1e-5)


@given(st.floats(-79.9, 83.9), st.floats(-179.9, 179.9))
def test_format_mgrs_is_read_back_by_pygeodesy(lat, lon):
    position = parseMGRS(format_mgrs(lat, lon)).toUtm().toLatLon()
    assert compute_distance_m((position.lat, position.lon), (lat, lon)) < 1.5
