import numpy as np
import pytest
from PIL import ImageColor

from firenet_tf.thermal import ThermalFrame
from firenet_tf.thermal.rendering import SCALE_COLORS, get_scale_range, render_thermal


def test_render_thermal_matches_scale():
    values = np.tile(np.float32([10, 70, 130, 500]).repeat(8), (16, 1))
    frame = ThermalFrame(values, "celsius", 64, 32)
    rgb = render_thermal(frame)
    expected = [ImageColor.getrgb(SCALE_COLORS[index]) for index in (0, len(SCALE_COLORS) // 2, -1, -1)]
    assert get_scale_range(frame) == (10, 130)
    assert rgb.shape == (32, 64, 3)
    np.testing.assert_allclose(rgb[16, 8::16], expected, atol=2)


@pytest.mark.parametrize(("unit", "dtype"), [("counts", np.uint16), ("intensity", np.uint8)])
def test_render_thermal_has_no_scale_without_temperatures(unit, dtype):
    frame = ThermalFrame(np.tile(np.arange(256, dtype=dtype), (8, 1)), unit, 256, 8)
    rgb = render_thermal(frame, (64, 2)).astype(int)
    assert get_scale_range(frame) is None
    assert rgb[0, -1].sum() > rgb[0, 0].sum() + 500
