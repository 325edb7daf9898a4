import pytest
from pydantic import ValidationError

from firenet_tf.config.experiment import SearchRange, SegmenterExperiment


@pytest.mark.parametrize(
    ("settings", "progress", "expected_px"),
    [
        ({"steps": 400}, 0.89, 320),
        ({"steps": 400}, 0.99, 512),
        ({"minutes": 2}, 0.99, 512),
        ({"minutes": 1}, 0.99, 320),
        ({"steps": 20}, 0.99, 320),
        ({"steps": 2, "full_size_from": 0}, 0, 512),
        ({"input_px": 128}, 0, 128),
    ],
)
def test_get_crop_size_switches_to_full_size_unless_final_phase_is_short(settings, progress, expected_px):
    assert SegmenterExperiment(**settings).get_crop_size(progress) == expected_px


@pytest.mark.parametrize("bounds", [{"low": 1, "high": 1}, {"low": 0, "high": 1, "log": True}])
def test_search_range_rejects_invalid_bounds(bounds):
    with pytest.raises(ValidationError, match="low must be below high"):
        SearchRange(**bounds)
