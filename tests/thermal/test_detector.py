import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firenet_tf import InputError
from firenet_tf.thermal import HotspotDetector, ThermalFrame, read_thermal
from firenet_tf.thermal.regions import MAX_REGIONS
from tests.helpers.thermal_data import generate_temperatures


def build_frame(values, unit="celsius", **fields):
    return ThermalFrame(values, unit, values.shape[1], values.shape[0], **fields)


def detect_boxes(frame, threshold_c=None):
    return [region.box for region in HotspotDetector(threshold_c).detect(frame)]


def test_detect_ranks_hot_spots_in_displayed_pixels():
    values = generate_temperatures([(0, 0, 2, 2, 90), (300, 200, 5, 4, 400), (638, 510, 2, 2, 150)])
    detections = HotspotDetector().detect(ThermalFrame(values, "celsius", 1280, 1024))
    assert [region.box for region in detections] == [(600, 400, 10, 8), (1276, 1020, 4, 4), (0, 0, 4, 4)]
    assert [region.max_temperature_c for region in detections] == [400, 150, 90]
    assert [region.area_px for region in detections] == [80, 16, 16]
    assert {region.label for region in detections} == {"hotspot"}
    assert (detections.modality, detections.max_temperature_c) == ("thermal", 400)


def test_detect_separates_ember_from_sun_heated_roof():
    values = generate_temperatures([(300, 50, 12, 12, 77), (400, 300, 2, 2, 70), (500, 400, 2, 2, 63)])
    cv2.fillConvexPoly(values, np.array([(100, 50), (200, 150), (100, 250), (0, 150)]), 76)
    values[150:152, 100:102] = 120
    assert detect_boxes(build_frame(values)) == [(100, 150, 2, 2), (400, 300, 2, 2)]


def test_detect_ignores_warm_spot_on_warm_ground():
    assert detect_boxes(build_frame(generate_temperatures([(50, 50, 3, 3, 75)], background_c=55))) == []


@pytest.mark.parametrize(("threshold_c", "expected_count"), [(None, 1), (40, 3), (50, 2), (200, 0)])
def test_detect_applies_explicit_threshold(threshold_c, expected_count):
    values = generate_temperatures([(10, 10, 2, 2, 45), (50, 50, 2, 2, 55), (90, 90, 2, 2, 110)])
    expected = [(90, 90, 2, 2), (50, 50, 2, 2), (10, 10, 2, 2)][:expected_count]
    assert detect_boxes(build_frame(values), threshold_c) == expected


@pytest.mark.parametrize("threshold_c", [None, 300])
def test_detect_flags_saturation_at_any_threshold(threshold_c):
    values = generate_temperatures([(90, 90, 2, 2, 150)])
    values[10:12, 10:12] = 187
    regions = HotspotDetector(threshold_c).detect(build_frame(values)).regions
    assert [region.is_saturated for region in regions] == ([True] if threshold_c else [True, False])


@pytest.mark.parametrize("counts_per_kelvin", [6, 42, 160])
def test_detect_scales_contrast_of_counts_by_gain(counts_per_kelvin):
    temperatures_k = generate_temperatures([(10, 10, 2, 2, 55), (90, 90, 2, 2, 110)]) + 273.15
    counts = (3000 + counts_per_kelvin * temperatures_k**4 / (4 * 293.15**3)).astype(np.uint16)
    frame = build_frame(counts, "counts", counts_per_kelvin=counts_per_kelvin)
    assert detect_boxes(frame) == [(90, 90, 2, 2)]
    assert detect_boxes(frame, 45) == [(90, 90, 2, 2), (10, 10, 2, 2)]


def test_detect_finds_fire_that_fills_most_of_frame():
    values = generate_temperatures([(0, 0, 600, 512, 400)])
    assert detect_boxes(build_frame(values)) == [(0, 0, 600, 512)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    width=st.integers(1, 120),
    height=st.integers(1, 120),
    hot_fraction=st.sampled_from([0.01, 0.1, 0.5]),
    scale=st.sampled_from([0.5, 1, 1.5, 2]),
)
def test_detect_bounds_region_count_and_keeps_every_hot_pixel(width, height, hot_fraction, scale):
    rng = np.random.default_rng(0)
    is_hot = rng.random((height, width)) < hot_fraction
    values = np.where(is_hot, rng.uniform(100, 500, is_hot.shape), 20).astype(np.float32)
    frame = ThermalFrame(values, "celsius", max(int(width * scale), 1), max(int(height * scale), 1))
    detections = HotspotDetector().detect(frame)
    rows, columns = np.nonzero(is_hot)
    peaks_c = [region.max_temperature_c for region in detections]
    assert len(detections) <= MAX_REGIONS
    assert detections.mask("hotspot")[rows * frame.height // height, columns * frame.width // width].all()
    assert peaks_c == sorted(peaks_c, reverse=True)


def test_detect_requires_more_than_brightness_in_intensity_frame():
    intensity = cv2.normalize(generate_temperatures(), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    assert detect_boxes(build_frame(intensity, "intensity")) == []
    intensity[100:104, 100:104] = 255
    assert detect_boxes(build_frame(intensity, "intensity")) == [(100, 100, 4, 4)]


@pytest.mark.parametrize("threshold_c", [np.nan, np.inf, -300])
def test_detector_rejects_invalid_threshold(threshold_c):
    with pytest.raises(InputError, match="threshold"):
        HotspotDetector(threshold_c)


@pytest.mark.parametrize("suffix", ["TIFF.TIFF", "Thermal.JPG"])
@pytest.mark.parametrize("number", [6, 8])
def test_detect_covers_real_burn(field_data_directory, number, suffix):
    directory = field_data_directory / "thermal/burn"
    is_hot = cv2.imread(directory / f"{number}_TIFF.TIFF", cv2.IMREAD_UNCHANGED) > 150
    detections = HotspotDetector().detect(read_thermal(directory / f"{number}_{suffix}"))
    assert detections.mask("hotspot")[is_hot].mean() >= 0.95
    assert detections.mask("hotspot").mean() < 0.03


@pytest.mark.parametrize("name", ["H20N_3.JPG", "H20T_2.JPG", "M30T_4.JPG", "M3T_3.JPG"])
def test_detect_reports_nothing_in_real_frames_under_65_c(field_data_directory, name):
    assert detect_boxes(read_thermal(field_data_directory / "thermal" / name)) == []
