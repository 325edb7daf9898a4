import csv
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from firenet_tf import InputError, UnusableImageError, read_picture
from firenet_tf.thermal import HotspotDetector, read_thermal
from firenet_tf.thermal.rendering import render_thermal
from tests.helpers.thermal_data import (
    apply_palette,
    build_dji_segments,
    build_flir_segments,
    encode_jpeg_with_segments,
    generate_temperatures,
    write_dji_rjpeg,
    write_temperature_tiff,
)

SIZE = (160, 120)
TEMPERATURES_C = generate_temperatures([(30, 40, 3, 2, 250)], SIZE)
CURVE = (np.arange(16384) // 4 - 400).clip(max=1600).astype("<i2").tobytes()  # 40 indices a kelvin, from -40 °C.
COUNTS = np.round((TEMPERATURES_C + 40) * 40).astype("<u2")


def build_girp_segments():
    header = bytearray(b"\xff\xd2\xd1\xffgirp".ljust(316, b"\0"))
    struct.pack_into("<HH", header, 38, 50, 100)
    struct.pack_into("<hHih", header, 290, 0, 4096, -2400, 2400)  # A gain of 0.5.
    return [(3, (2 * COUNTS).tobytes()), (4, bytes(header)), (5, CURVE)]


SEGMENTS_BY_FORMAT = {
    "iirp": build_dji_segments(TEMPERATURES_C),
    "girp": build_girp_segments(),
    "hirp": [(3, COUNTS.tobytes()), (4, b"\xff\xd2\xd1\xffhirp".ljust(144, b"\0"))],
    "h20t": [(3, (4 * COUNTS).tobytes()), (4, b"\xaa\x55\x12\x06"), (5, CURVE)],
    "xts": [(2, b"Plug"), (3, CURVE), (4, COUNTS.tobytes())],
    "flir": build_flir_segments(TEMPERATURES_C),
    "flir_png": build_flir_segments(TEMPERATURES_C, is_png=True),
}


def read_segments(directory, segments, size=SIZE, **options):
    path = directory / "a.jpg"
    path.write_bytes(encode_jpeg_with_segments(segments, size, **options))
    return read_thermal(path)


@pytest.mark.parametrize("file_format", ["iirp", "flir", "flir_png"])
def test_read_thermal_recovers_temperatures(tmp_path, file_format):
    frame = read_segments(tmp_path, SEGMENTS_BY_FORMAT[file_format])
    assert frame.unit == "celsius"
    np.testing.assert_allclose(frame.values, TEMPERATURES_C, atol=0.05)


def test_read_thermal_clips_to_calibration_curve(tmp_path):
    frame = read_segments(tmp_path, SEGMENTS_BY_FORMAT["girp"])
    np.testing.assert_allclose(frame.values, TEMPERATURES_C.clip(max=160), atol=0.25)
    assert frame.saturation_value == 160


@pytest.mark.parametrize("file_format", ["hirp", "h20t", "xts"])
def test_read_thermal_gives_no_temperature_without_calibration(tmp_path, file_format):
    detections = HotspotDetector().detect(read_segments(tmp_path, SEGMENTS_BY_FORMAT[file_format]))
    assert [(region.box, region.max_temperature_c) for region in detections] == [((30, 40, 3, 2), None)]
    assert detections.max_temperature_c is None


def test_read_thermal_corrects_for_emissivity_and_air(tmp_path):
    frame = read_segments(tmp_path, build_dji_segments(TEMPERATURES_C, emissivity=0.8, transmittance=0.625))
    # Half of the signal is from the object and half is from 25 °C: (2 × 523.15⁴ - 298.15⁴)^¼ = 613.76 K.
    assert frame.values.max() == pytest.approx(340.6, abs=0.1)


def test_read_thermal_uses_default_for_erased_transmittance_table(tmp_path):
    counts, header, table = SEGMENTS_BY_FORMAT["iirp"]
    frame = read_segments(tmp_path, [counts, header, (5, b"\xff" * len(table[1]))])
    assert 265 < frame.values.max() < 285


def test_read_thermal_applies_orientation_to_enlarged_jpeg(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    frame = read_thermal(write_dji_rjpeg(tmp_path / "a.jpg", TEMPERATURES_C, (320, 240), exif))
    assert (frame.width, frame.height) == (240, 320)
    np.testing.assert_allclose(frame.values, np.rot90(TEMPERATURES_C, -1), atol=0.05)


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ([(3, COUNTS.tobytes()[:-2])], "APP3 data is truncated or inconsistent"),
        ([(3, COUNTS.tobytes() * 4)], "APP3 data is truncated or inconsistent"),
        ([(3, bytes(COUNTS.nbytes))], "constant"),
        (SEGMENTS_BY_FORMAT["iirp"][:2], "transmittance table is truncated"),
        (build_dji_segments(TEMPERATURES_C, emissivity=np.nan), "parameters are corrupt"),
        ([(3, COUNTS.tobytes()), (4, b"\xff\xd2\xd1\xffiirp")], "parameters are truncated"),
        ([*SEGMENTS_BY_FORMAT["girp"][:2], (5, bytes(32768))], "curve is corrupt"),
        (build_flir_segments(generate_temperatures())[:-1], "FLIR data is truncated"),
    ],
)
def test_read_thermal_rejects_corrupt_segments(tmp_path, segments, cause):
    with pytest.raises(InputError, match=cause):
        read_segments(tmp_path, segments)


@pytest.mark.parametrize("length", [0, 20_000, -100])
def test_read_thermal_rejects_truncated_file(tmp_path, length):
    path = write_dji_rjpeg(tmp_path / "a.jpg", TEMPERATURES_C)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"a\.jpg"):
        read_thermal(path)


@pytest.mark.parametrize(
    ("name", "samples", "xmp"),
    [
        ("a.tif", TEMPERATURES_C, None),
        ("a_temp_f.tif", TEMPERATURES_C * 1.8 + 32, None),
        ("a_kelvin.tif", TEMPERATURES_C + 273.15, None),
        ("a.tif", np.round((TEMPERATURES_C + 273.15) * 100).astype(np.uint16), None),
        ("a.tif", np.round((TEMPERATURES_C + 273.15) * 25).astype(np.uint16), b'Camera:TlinearGain="0.04"'),
        ("a.tif", np.round(TEMPERATURES_C * 10).astype(np.int32), b'Camera:BandName="LWIR"'),
    ],
)
def test_read_thermal_converts_tiff_units(tmp_path, name, samples, xmp):
    frame = read_thermal(write_temperature_tiff(tmp_path / name, samples, xmp))
    np.testing.assert_allclose(frame.values, TEMPERATURES_C, atol=0.06)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (TEMPERATURES_C + 273.15, "ambiguous"),
        (TEMPERATURES_C / 300, "ambiguous"),
        (COUNTS, "ambiguous"),
        (((TEMPERATURES_C + 273.15) * 64).astype(np.uint16), "ambiguous"),
        (np.linspace(0, 65535, 19200).astype(np.uint16).reshape(120, 160), "ambiguous"),
        (np.where(TEMPERATURES_C > 100, np.float32("nan"), TEMPERATURES_C), "6 of the 19,200 thermal values are NaN"),
        (np.full_like(TEMPERATURES_C, 300), "constant"),
    ],
)
def test_read_thermal_rejects_unusable_tiff(tmp_path, samples, cause):
    with pytest.raises(InputError, match=cause):
        read_thermal(write_temperature_tiff(tmp_path / "a.tif", samples))


def test_readers_reject_elevation_model_with_its_cause(tmp_path):
    Image.fromarray(TEMPERATURES_C).save(tmp_path / "a.tif", tiffinfo={33550: (0.8, 0.8, 0.0)})
    with pytest.raises(InputError, match="elevation model"):
        read_thermal(tmp_path / "a.tif")
    with pytest.raises(UnusableImageError, match="elevation model"):
        read_picture(tmp_path / "a.tif")


def test_read_thermal_takes_gray_polarity_from_description(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = "BlackHot"
    Image.fromarray(apply_palette(TEMPERATURES_C)).save(tmp_path / "a.jpg", exif=exif)
    frame = read_thermal(tmp_path / "a.jpg")
    assert (frame.unit, frame.palette) == ("intensity", "black_hot")
    assert frame.values[40, 31] < 50


def test_read_thermal_rejects_visible_colors(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(tmp_path / "a_T.png")
    with pytest.raises(InputError, match="no thermal palette"):
        read_thermal(tmp_path / "a_T.png")


def process_or_reject(path):
    with suppress(InputError):
        frame = read_thermal(path)
        assert np.isfinite(frame.values).all()
        HotspotDetector().detect(frame).to_dict()
        render_thermal(frame)


MUTATIONS = st.lists(
    st.tuples(
        st.integers(0, 2),
        st.integers(0, 1000) | st.integers(0, 320),
        st.binary(min_size=1, max_size=4) | st.sampled_from([bytes(4), b"\xff" * 4, b"\xff\xff\x7f\x7f", None]),
    ),
    min_size=1,
    max_size=6,
)


def mutate(data, offset, replacement):
    """Overwrite `data` at `offset`, or truncate it there if `replacement` is None."""
    return data[:offset] if replacement is None else data[:offset] + replacement + data[offset + len(replacement) :]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("file_format", SEGMENTS_BY_FORMAT)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(mutations=MUTATIONS)
def test_read_thermal_raises_only_input_error_for_mutated_segments(tmp_path_factory, file_format, mutations):
    segments = list(SEGMENTS_BY_FORMAT[file_format])
    for index, offset, replacement in mutations:
        number, payload = segments[index % len(segments)]
        segments[index % len(segments)] = number, mutate(payload, offset, replacement)
    path = tmp_path_factory.getbasetemp() / "mutated.jpg"
    path.write_bytes(encode_jpeg_with_segments(segments, SIZE))
    process_or_reject(path)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(mutations=MUTATIONS)
def test_read_thermal_raises_only_input_error_for_mutated_tiff(tmp_path_factory, mutations):
    path = write_temperature_tiff(tmp_path_factory.getbasetemp() / "mutated.tif", TEMPERATURES_C)
    data = path.read_bytes()
    for _, offset, replacement in mutations:
        data = mutate(data, offset % 200, replacement)
    path.write_bytes(data)
    process_or_reject(path)


@pytest.mark.parametrize(("camera", "number"), [("H20N", 3), ("M30T", 4), ("M3T", 3)])
def test_read_thermal_matches_reference_temperatures(field_data_directory, camera, number):
    with (field_data_directory / "thermal/temperatures.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if row["path"] == f"images/{camera}/DJI_000{number}_R.JPG")
    values = read_thermal(field_data_directory / f"thermal/{camera}_{number}.JPG").values
    expected = [float(row[name]) for name in ("min_c", "median_c", "max_c")]
    assert np.percentile(values, [0, 50, 100]) == pytest.approx(expected, abs=0.5)
    assert values[int(row["max_y"]), int(row["max_x"])] == values.max()


def test_read_thermal_corrects_for_rangefinder_distance(field_data_directory):
    values = read_thermal(field_data_directory / "photos/thermal_rangefinder.JPG").values
    assert values.max() == pytest.approx(36.7, abs=0.5)  # From dji-thermal-cli, which gives 33.3 at the default 5 m.
