import json

import numpy as np
import pytest
from PIL import Image

from firenet_tf.imaging.io import read_image
from tests.helpers import flight_data
from tests.helpers.flight_data import generate_ground_image
from tests.helpers.predict_runs import read_collection, run_predict
from tests.helpers.stubs import run_cli
from tests.helpers.thermal_data import apply_palette, generate_temperatures, write_dji_rjpeg, write_temperature_tiff

pytestmark = pytest.mark.usefixtures("stub_detector")

# From 50 m, a visible pixel is 1/8 m and a thermal pixel 1/16 m. Both of these are 5 m east of the drone.
FLAME = 360, 240
HOT_SPOT = 388, 244, 24, 24, 400
GRADIENT_C = np.linspace(0, 60, 640, dtype=np.float32)


def write_visible(directory, *flames, name="DJI_0001_W.JPG", **pose):
    return flight_data.write_photo(directory / name, generate_ground_image(640, 480, *flames), **pose)


def write_thermal(directory, *spots, is_calibrated=True, **pose):
    xmp = flight_data.format_xmp(640, focal_px=800, **pose)
    return write_dji_rjpeg(
        directory / "DJI_0001_T.JPG", generate_temperatures(spots), xmp=xmp, is_calibrated=is_calibrated
    )


def test_predict_locates_a_hot_spot_with_its_temperature_in_every_output(tmp_path):
    run = run_predict(tmp_path, write_thermal(tmp_path, HOT_SPOT))
    (line,) = run.lines
    (region,) = line["regions"]
    (event,) = run.events
    assert run.exit_code == 0
    assert (line["modality"], region["label"], event["label"]) == ("thermal", "hotspot", "hotspot")
    for entry in line, region, event:
        assert entry["max_temperature_c"] == pytest.approx(400, abs=1)
    assert flight_data.lat_lon_to_offset(event["lat"], event["lon"]) == pytest.approx((0, 5), abs=0.3)
    assert event["area_m2"] == pytest.approx(1.5**2, rel=0.3)
    assert "400 °C" in run.stdout
    for name in "events.csv", "events.kml", "events.gpx", "report.html":
        assert "hotspot" in (run.directory / name).read_text()
    assert json.loads((run.directory / "perimeters.geojson").read_text())["features"]


def test_predict_finds_a_faint_spot_only_with_a_mop_up_threshold(tmp_path):
    path = write_thermal(tmp_path, (100, 100, 4, 4, 50))
    assert run_predict(tmp_path, path).events == []
    assert len(run_predict(tmp_path, path, "--hotspot-threshold", 45).events) == 1


def test_compare_does_not_call_a_faint_spot_gone_after_a_less_sensitive_flight(tmp_path):
    warm = write_thermal(tmp_path, (320, 256, 8, 8, 50))
    for name, options in ("earlier", ["--hotspot-threshold=45"]), ("default", []):
        run_predict(tmp_path / name, warm, *options)
    run_predict(tmp_path / "cooled", write_thermal(tmp_path), "--hotspot-threshold=45")
    for name, expected in ("default", "1 not revisited"), ("cooled", "1 gone"):
        result = run_cli("compare", tmp_path / "earlier/out", tmp_path / name / "out", "--out", tmp_path / "change")
        assert expected in result.stdout


def test_predict_warns_that_a_threshold_is_no_temperature_without_calibration(tmp_path):
    run = run_predict(tmp_path, write_thermal(tmp_path, is_calibrated=False), "--hotspot-threshold=45")
    assert "have no temperatures" in run.stderr
    assert "have no temperatures" in (run.directory / "report.html").read_text()


def test_predict_keeps_flames_apart_when_the_thermal_alignment_is_unknown(tmp_path):
    write_temperature_tiff(tmp_path / "DJI_0001_T.TIFF", generate_temperatures([(180, 200, 280, 100, 300)]))
    write_visible(tmp_path, (240, 240), (400, 240))
    assert [event["label"] for event in run_predict(tmp_path, tmp_path).events] == ["fire", "fire"]


def test_merge_keeps_the_reason_of_a_doubt(tmp_path):
    photos = write_thermal(tmp_path), write_visible(tmp_path, FLAME)
    (event,) = run_predict(tmp_path / "first", *photos).events
    run_predict(tmp_path / "second", photos[1])
    run_cli("merge", tmp_path / "first/out", tmp_path / "second/out", "--out", tmp_path / "merged")
    (merged,) = read_collection(tmp_path / "merged")["features"]
    assert merged["properties"]["doubtful"] == event["doubtful"]


@pytest.mark.parametrize("cast", [(-2, 1, -2), (0, 0, 2), (2, -1, 0)])
def test_predict_recognizes_gray_video_whose_chroma_is_off_by_one(tmp_path, cast):
    image = np.uint8(np.clip(apply_palette(GRADIENT_C + generate_temperatures([HOT_SPOT])) + np.int16(cast), 0, 255))
    run = run_predict(tmp_path, flight_data.write_video(tmp_path / "a.mp4", [image]))
    assert run.lines[0]["modality"] == "thermal"


@pytest.mark.parametrize("yaw", [0.01, None], ids=["located", "unlocated"])
def test_predict_gives_a_pair_one_event_with_both_crops(tmp_path, yaw):
    write_thermal(tmp_path, HOT_SPOT, yaw=yaw)
    write_visible(tmp_path, FLAME, yaw=yaw)
    write_visible(tmp_path, (480, 240, 40), name="DJI_0001_Z.JPG", focal_px=1600, yaw=yaw)
    run = run_predict(tmp_path, tmp_path)
    (event,) = run.events
    assert run.stdout.count("EVENT") == 1
    assert (event["label"], event["pictures"], event["doubtful"]) == ("fire", 1, None)
    assert event["max_temperature_c"] == pytest.approx(400, abs=1)
    assert [region["event"] for line in run.lines for region in line["regions"]] == [1, 1, 1]
    assert read_image(run.directory / event["crop"])[180, 240, 0] > 200
    assert read_image(run.directory / event["thermal_picture"])[180, 240].sum() > 500


def test_predict_keeps_a_separate_ember_apart_from_the_flames(tmp_path):
    write_thermal(tmp_path, HOT_SPOT, (60, 400, 4, 4, 200))
    write_visible(tmp_path, FLAME)
    assert sorted(event["label"] for event in run_predict(tmp_path, tmp_path).events) == ["fire", "hotspot"]


@pytest.mark.parametrize(
    ("flame", "is_calibrated", "expected"),
    [(FLAME, True, "at most 2"), (FLAME, False, "no hot spot"), ((600, 240), True, None)],
    ids=["cold", "counts", "outside"],
)
def test_predict_marks_a_cold_flame_as_doubtful_and_keeps_it(tmp_path, flame, is_calibrated, expected):
    write_thermal(tmp_path, is_calibrated=is_calibrated)
    write_visible(tmp_path, flame)
    run = run_predict(tmp_path, tmp_path)
    (event,) = run.events
    assert run.lines[1]["regions"][0]["doubtful"] == event["doubtful"]
    assert ("DOUBTFUL" in run.stdout) == bool(expected)
    assert expected in event["doubtful"] if expected else event["doubtful"] is None


@pytest.mark.parametrize(("is_thermal_intact", "expected_exit_code"), [(True, 0), (False, 1)])
def test_predict_counts_a_dark_photo_as_examined_only_with_a_good_partner(
    tmp_path, is_thermal_intact, expected_exit_code
):
    thermal = write_thermal(tmp_path)
    if not is_thermal_intact:
        thermal.write_bytes(thermal.read_bytes()[:200_000])
    flight_data.write_photo(tmp_path / "DJI_0001_W.JPG", np.zeros((480, 640, 3), np.uint8))
    run = run_predict(tmp_path, tmp_path)
    assert run.exit_code == expected_exit_code
    assert ["error" in line for line in run.lines] == [not is_thermal_intact] * 2
    assert run.lines[1].get("examined_by") == (str(thermal) if is_thermal_intact else None)


def test_predict_locates_a_tiff_by_the_pose_of_its_palette_image(tmp_path):
    temperatures_c = generate_temperatures([HOT_SPOT])
    write_temperature_tiff(tmp_path / "6_TIFF.TIFF", temperatures_c)
    flight_data.write_photo(tmp_path / "6_Thermal.JPG", apply_palette(temperatures_c), focal_px=800)
    (event,) = run_predict(tmp_path, tmp_path).events
    assert flight_data.lat_lon_to_offset(event["lat"], event["lon"]) == pytest.approx((0, 5), abs=0.3)


def test_predict_gives_no_all_clear_for_a_palette_image(tmp_path):
    Image.fromarray(apply_palette(GRADIENT_C + generate_temperatures() / 10)).save(tmp_path / "DJI_0001_T.JPG")
    run = run_predict(tmp_path, tmp_path)
    assert run.exit_code == 1
    assert set(run.lines[0]) == {"source", "error"}


@pytest.mark.parametrize(
    ("palette", "options", "expected"),
    [
        ("ironbow", [], "thermal"),
        ("ironbow", ["--thermal-palette=none"], "visible"),
        ("white_hot", [], "visible"),
        ("white_hot", ["--thermal-palette=white_hot"], "thermal"),
    ],
)
def test_predict_routes_an_untagged_still_by_its_palette(tmp_path, palette, options, expected):
    Image.fromarray(apply_palette(GRADIENT_C + generate_temperatures([HOT_SPOT]), palette)).save(tmp_path / "a.png")
    assert [line["modality"] for line in run_predict(tmp_path, tmp_path, *options).lines] == [expected]


@pytest.mark.parametrize(("palette", "spots"), [("white_hot", []), ("black_hot", [HOT_SPOT]), ("ironbow", [HOT_SPOT])])
def test_predict_confirms_candidates_in_thermal_video_and_gives_no_all_clear(tmp_path, palette, spots):
    scene = apply_palette(GRADIENT_C + generate_temperatures(spots), palette)
    frames = [scene[:, 2 * index : 2 * index + 600] for index in range(14)]
    run = run_predict(tmp_path, flight_data.write_video(tmp_path / "a.mp4", frames))
    assert {line["modality"] for line in run.lines if "error" not in line} == {"thermal"}
    assert [(event["label"], event["confirmed_time_s"]) for event in run.events] == [("hotspot", 1)] * len(spots)
    assert run.exit_code == 1
    assert "cannot show that there is no fire" in read_collection(run.directory)["not_examined"][0]
