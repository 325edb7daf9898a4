import csv
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from firenet_tf import read_picture
from firenet_tf.video.reader import open_video
from tests.helpers import flight_data
from tests.helpers.flight_data import generate_ground_image
from tests.helpers.predict_runs import read_collection, run_predict

uses_stub_detector = pytest.mark.usefixtures("stub_detector")


@uses_stub_detector
def test_predict_confirms_two_fires_under_a_moving_camera_and_no_flicker(tmp_path):
    scene = generate_ground_image(1000, 240, (260, 60), (330, 190))
    frames = [scene[:, 4 * index : 4 * index + 320].copy() for index in range(50)]
    for index in 30, 45:
        frames[index][100:130, 20:50] = 255, 0, 0
    run = run_predict(tmp_path, flight_data.write_video(tmp_path / "a.mp4", frames), "--video")
    assert run.exit_code == 0
    assert run.stdout.count("EVENT") == 2
    first, _ = run.events
    assert (first["first_time_s"], first["confirmed_time_s"], first["last_time_s"]) == (0, 1, 4.9)
    assert first["lat"] is None
    assert first["position_error"] == "there is no GPS fix"
    assert [line["frame"] for line in run.lines] == list(range(50))
    assert {region["event"] for region in run.lines[30]["regions"]} == {1, 2, None}
    with open_video(run.directory / "videos/a.mp4") as video:
        assert [round(frame.time_s, 2) for frame in video.read_frames()] == [line["time_s"] for line in run.lines]


@uses_stub_detector
def test_predict_reacquires_an_occluded_fire_by_camera_motion(tmp_path):
    visible = generate_ground_image(1000, 240, (290, 100))
    occluded = generate_ground_image(1000, 240)
    frames = [(occluded if 15 <= index < 45 else visible)[:, 4 * index : 4 * index + 320] for index in range(60)]
    assert len(run_predict(tmp_path, flight_data.write_video(tmp_path / "a.mp4", frames)).events) == 1


@uses_stub_detector
def test_predict_locates_a_fire_by_the_log_and_matches_a_later_photo(tmp_path):
    # From 50 m a pixel is 1/8 m, and the drone flies east at 5 m/s.
    scene = generate_ground_image(1000, 240, (240, 40))
    flight_data.write_video(tmp_path / "a.mp4", [scene[:, 4 * index : 4 * index + 320] for index in range(30)])
    flight_data.write_srt(tmp_path / "A.SRT", [flight_data.format_srt_entry(east_m=5 * second) for second in range(4)])
    photo = generate_ground_image(320, 240, (160, 120))
    flight_data.write_photo(tmp_path / "b.jpg", photo, north_m=11, east_m=9)
    flight_data.write_photo(tmp_path / "c.jpg", photo, north_m=90, east_m=9)
    run = run_predict(tmp_path, tmp_path)
    event, distant_event = run.events
    assert flight_data.lat_lon_to_offset(event["lat"], event["lon"]) == pytest.approx((10.5, 9.5), abs=1)
    assert run.lines[20]["regions"][0]["location"]["area_m2"] == pytest.approx(np.pi * (14 / 8) ** 2, rel=0.15)
    assert run.lines[20]["camera"]["height_m"] == 50
    assert [line["regions"][0]["event"] for line in run.lines[-2:]] == [1, 2]
    assert event["last_source"].endswith("b.jpg")
    assert distant_event["pictures"] == 1


@uses_stub_detector
def test_predict_matches_unlocated_photos_by_registration(tmp_path):
    scene = generate_ground_image(640, 240, (260, 100))
    images = scene[:, :320], scene[:, 130:450], generate_ground_image(400, 296, (162, 124))
    for name, image in zip("abc", images, strict=True):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    assert [line["regions"][0]["event"] for line in run_predict(tmp_path, tmp_path).lines] == [1, 1, 2]


@uses_stub_detector
@pytest.mark.parametrize(
    ("get_radius_px", "expected_trend"),
    [(lambda index: 10 + index // 5, "growing"), (lambda index: 15 + index % 3, "steady")],
)
def test_predict_distinguishes_growth_from_flicker(tmp_path, get_radius_px, expected_trend):
    frames = [generate_ground_image(320, 240, (160, 120, get_radius_px(index))) for index in range(80)]
    (event,) = run_predict(tmp_path, flight_data.write_video(tmp_path / "a.mp4", frames)).events
    assert event["trend"] == expected_trend


@uses_stub_detector
def test_predict_writes_an_enlarged_unmarked_crop_and_leaves_a_small_flame_visible(tmp_path):
    photo = flight_data.write_photo(tmp_path / "a.jpg", generate_ground_image(320, 240, (100, 120, 5)))
    run = run_predict(tmp_path, photo)
    (event,) = run.events
    crop = read_picture(run.directory / event["crop"])
    outlined = read_picture(run.directory / event["picture"])
    assert crop[..., 2].max() < 120  # Only the magenta outline has blue.
    assert (crop[..., 0] > 200).sum() > 20 * np.pi * 5**2
    assert outlined[117:124, 97:104, 2].max() < 120
    assert outlined[100:140, 80:120, 2].max() > 150
    assert event["picture_path"] == str(photo)


@uses_stub_detector
def test_predict_counts_the_photos_that_cover_an_event_without_showing_it(tmp_path):
    # A footprint is 30 m from north to south.
    flight_data.write_photo(tmp_path / "a.jpg", generate_ground_image(320, 240, (160, 120)))
    for north_m in -10, 10, 20:
        flight_data.write_photo(tmp_path / f"b{north_m}.jpg", generate_ground_image(320, 240), north_m=north_m)
    run = run_predict(tmp_path, tmp_path)
    assert [(event["pictures"], event["overlapping_photos"]) for event in run.events] == [(1, 3)]
    assert "In 1 picture only, of 3 that show this spot" in (run.directory / "report.html").read_text()


@uses_stub_detector
def test_predict_keeps_file_names_as_text_in_every_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo = flight_data.write_photo(tmp_path / '=1+1<img src=x>&"\x07.jpg', generate_ground_image(320, 240, (160, 120)))
    directory = run_predict(tmp_path, photo.name).directory
    (row,) = csv.DictReader((directory / "events.csv").read_text().splitlines())
    descriptions = ElementTree.parse(directory / "events.kml").iterfind(".//{*}description")
    kml_html = "".join(description.text for description in descriptions)
    assert row["source"].startswith("'=1+1<img")
    assert "&lt;img src=x" in kml_html
    assert "<img src=x" not in kml_html
    assert "<img src=x" not in (directory / "report.html").read_text()


@uses_stub_detector
def test_predict_reports_an_unreadable_video_and_continues_without_a_bad_log(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"junk")
    flight_data.write_video(tmp_path / "b.mp4", [generate_ground_image(320, 240, (160, 120))] * 15)
    (tmp_path / "b.srt").write_text("1\n")
    run = run_predict(tmp_path, tmp_path)
    assert run.exit_code == 1
    assert set(run.lines[0]) == {"source", "error"}
    assert "without positions" in run.stderr
    assert [event["lat"] for event in run.events] == [None]
    assert read_collection(run.directory)["not_examined"]
    for name in "report.html", "events.kml":
        assert "a.mp4" in (run.directory / name).read_text()


@uses_stub_detector
def test_predict_decodes_a_dng_and_reads_its_tags(tmp_path):
    image = generate_ground_image(320, 240, (160, 120, 30))
    bayer = image[..., 1].astype(np.uint16)
    bayer[::2, ::2] = image[::2, ::2, 0]
    bayer[1::2, 1::2] = image[1::2, 1::2, 2]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    for tag, tag_type, value in (
        (50706, 1, b"\1\4\0\0"),  # DNGVersion
        (33421, 3, (2, 2)),  # CFARepeatPatternDim
        (33422, 1, b"\0\1\1\2"),  # CFAPattern
        (700, 1, b'<rdf:Description drone-dji:RelativeAltitude="42"/>'),
    ):
        tags.tagtype[tag] = tag_type
        tags[tag] = value
    path = tmp_path / "a.DNG"
    Image.fromarray(bayer * 257).save(path, "TIFF", tiffinfo=tags)
    grayscale_tag, cfa_tag = (struct.pack("<HHIH", 262, 3, 1, photometric) for photometric in (1, 32803))
    path.write_bytes(path.read_bytes().replace(grayscale_tag, cfa_tag))
    (line,) = run_predict(tmp_path, path).lines
    assert read_picture(path)[120, 160].argmax() == 0
    assert line["regions"]
    assert line["camera"]["height_m"] == 42


def test_predict_finds_real_smoke_only_after_it_starts(field_data_directory, tmp_path):
    events = run_predict(tmp_path, field_data_directory / "video/drone_smoke.mp4", fps=10).events
    assert 1 <= len(events) <= 4
    assert events[0]["label"] == "smoke"
    assert min(event["first_time_s"] for event in events) > 4


def test_predict_confirms_a_real_house_fire_early(field_data_directory, tmp_path):
    events = run_predict(tmp_path, field_data_directory / "video/house_fire.mp4", fps=10).events
    assert 1 <= len(events) <= 4
    assert events[0]["confirmed_time_s"] <= 3
    assert "fire" in {event["label"] for event in events}
