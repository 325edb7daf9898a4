import pytest

from firenet_tf import Detector
from firenet_tf.flight.processing import View, process_image
from firenet_tf.flight.unconfirmed import UnconfirmedList, UnconfirmedTracker
from firenet_tf.geo.ground_plane import FlatGround
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import Tracker
from tests.helpers import flight_data
from tests.helpers.predict_runs import generate_frame, install_stub_detector, read_collection, write_clip
from tests.helpers.stubs import run_cli


@pytest.fixture(autouse=True)
def stub(monkeypatch):
    return install_stub_detector(monkeypatch)


def run_predict(clip, fps=10):
    result = run_cli("predict", clip, "--out", clip.parent / "out", "--fps", fps)
    return result, read_collection(clip.parent / "out")


def test_predict_lists_a_brief_fire_with_its_time_position_and_image(tmp_path):
    flight_data.write_srt(tmp_path / "a.srt", [flight_data.format_srt_entry()] * 3)
    result, collection = run_predict(write_clip(tmp_path / "a.mp4", 20, fire_indices=range(5, 12)))
    (detection,) = collection["unconfirmed"]
    assert collection["features"] == []
    assert (detection["label"], detection["first_time_s"], detection["last_time_s"]) == ("fire", 0.5, 1.1)
    assert flight_data.lat_lon_to_offset(detection["lat"], detection["lon"]) == pytest.approx((0, 0), abs=1)
    image_paths = {tmp_path / "out" / detection[name] for name in ("picture", "crop")}
    assert set((tmp_path / "out/unconfirmed").glob("*.jpg")) == image_paths
    assert "UNCONFIRMED: fire" in result.stdout
    assert "NOT CONFIRMED" in (tmp_path / "out/events.kml").read_text()
    assert result.exit_code == 0


def test_predict_lists_a_fire_that_is_sampled_too_sparsely(tmp_path):
    _, collection = run_predict(write_clip(tmp_path / "a.mp4", 52, fire_indices=range(52)), fps=0.2)
    (detection,) = collection["unconfirmed"]
    assert detection["first_time_s"] == 0
    assert detection["last_time_s"] >= 2.5


def test_predict_lists_only_the_regions_that_no_event_absorbed(tmp_path):
    frames = [generate_frame(index, (60, 60), *[(260, 180)] * (2 <= index < 6)) for index in range(20)]
    _, collection = run_predict(flight_data.write_video(tmp_path / "a.mp4", frames))
    assert len(collection["features"]) == 1
    assert [(entry["first_time_s"], entry["last_time_s"]) for entry in collection["unconfirmed"]] == [(0.2, 0.5)]


def test_predict_lists_nothing_for_a_fire_confirmed_during_a_fast_pan(tmp_path):
    scene = flight_data.generate_ground_image(640, 240, (280, 120, 8))
    frames = [scene[:, 60 * index : 60 * index + 320] for index in range(4)]
    _, collection = run_predict(flight_data.write_video(tmp_path / "a.mp4", frames, [0, 0.5, 1, 1.5]))
    assert len(collection["features"]) == 1
    assert collection["unconfirmed"] == []


@pytest.mark.parametrize(("period_s", "expected_counts"), [(8, (1, 0)), (30, (50, 10))])
def test_unconfirmed_tracker_merges_and_bounds_repeated_flashes(period_s, expected_counts):
    detector = Detector(flight_data.RedChannelRunner(), tiles=False)
    flash, clear = (
        View(process_image(detector, image, None, FlatGround()), image)
        for image in (generate_frame(0, (160, 120)), generate_frame(0))
    )
    tracker = UnconfirmedTracker(UnconfirmedList())
    for flash_index in range(60):
        for step, view in enumerate([flash, clear, clear, clear, clear]):
            frame_time = FrameTime("a.mp4", flash_index * period_s + step, None)
            result = view.result
            update = Tracker().update(result.features, result.detections, result.locations, frame_time, None, False)
            tracker.update(view, update, frame_time, step)
    current = tracker.get_current()
    assert (len(current.detections), current.omitted_count) == expected_counts
