import pytest

from firenet_tf.telemetry.flight_log import load_flight_log, read_log_file
from tests.helpers import flight_data


@pytest.fixture
def flight_log(tmp_path):
    """Entries at 0, 1 and 2 s: one without a fix, then 10 m north with a climb and a turn through south."""
    texts = [
        "[latitude: 0.000000] [longitude: 0.000000]",
        flight_data.format_srt_entry(0, 0, 40, 170),
        flight_data.format_srt_entry(10, 0, 60, -170),
    ]
    return read_log_file(flight_data.write_srt(tmp_path / "log.srt", texts))


def test_interpolate_pose_is_linear_along_shorter_arc(flight_log):
    pose = flight_log.interpolate_pose(1.25)
    north_m, _ = flight_data.lat_lon_to_offset(pose.lat, pose.lon)
    assert (pose.height_m, pose.yaw, north_m) == pytest.approx((45, 175, 2.5), abs=0.02)


def test_interpolate_pose_does_not_extrapolate(flight_log):
    assert flight_log.interpolate_pose(0.5).lat is None
    assert flight_log.interpolate_pose(3.5) is None


def test_load_flight_log_reads_subtitle_track(tmp_path):
    frames = [flight_data.generate_ground_image(64, 64)] * 20
    subtitles = [flight_data.format_srt_entry(0, 0, height_m) for height_m in (7, 9)]
    video_path = flight_data.write_video(tmp_path / "video.mkv", frames, flags="", subtitles=subtitles)
    assert [entry.height_m for entry in load_flight_log(video_path).entries] == [7, 9]
