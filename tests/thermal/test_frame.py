import numpy as np
import pytest

from firenet_tf.thermal import ThermalFrame

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("box", "expected"),
    [((0, 0, 2, 2), 0), ((1, 1, 2, 2), 5), ((-9, -9, 12, 10), 1), ((6, 4, 99, 99), 11), ((-9, 0, 4, 4), None)],
)
def test_get_max_temperature_maps_box_to_sensor_pixels(box, expected):
    assert ThermalFrame(VALUES, "celsius", 8, 6).get_max_temperature_c(box) == expected


def test_get_max_temperature_is_none_for_counts():
    assert ThermalFrame(VALUES, "counts", 4, 3).get_max_temperature_c((0, 0, 4, 3)) is None
