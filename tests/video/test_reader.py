import av
import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.video.mp4_recovery import recover_mp4
from firenet_tf.video.reader import open_video
from firenet_tf.video.sampling import FrameSampler
from tests.helpers import flight_data

FRAMES = [np.roll(flight_data.generate_ground_image(160, 96, (30, 20)), index, 1) for index in range(60)]


def read_video(path, sampler=None):
    with open_video(path) as video:
        return list(video.read_frames(sampler)), video.gaps


@pytest.mark.parametrize(("name", "codec"), [("a.MP4", "libx264"), ("a.mov", "libx265")])
def test_video_applies_rotation_and_keeps_variable_timestamps(tmp_path, name, codec):
    times_s = [0, 0.04, 0.08, 0.5, 0.52, 1.4]
    frames, gaps = read_video(
        flight_data.write_video(tmp_path / name, [np.rot90(FRAMES[0])] * 6, times_s, codec, rotation=-90)
    )
    assert [(frame.frame_index, round(frame.time_s, 3)) for frame in frames] == list(enumerate(times_s))
    assert not gaps
    assert np.abs(frames[-1].to_rgb().astype(int) - FRAMES[0]).mean() < 12


def test_video_reads_intact_part_of_truncated_file(tmp_path):
    path = flight_data.write_video(tmp_path / "a.mp4", FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    frames, (gap,) = read_video(path)
    assert 45 < len(frames) < 60
    assert gap.to_s is None
    assert gap.from_s == frames[-1].time_s


def test_video_reports_gap_for_corrupt_range(tmp_path):
    path = flight_data.write_video(tmp_path / "a.mp4", FRAMES)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    path.write_bytes(data)
    frames, (gap,) = read_video(path)
    assert frames[-1].frame_index == 59
    assert not [frame for frame in frames if gap.from_s < frame.time_s < gap.to_s]
    assert len(frames) < 60


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_recover_mp4_uses_sibling_parameter_sets(tmp_path, codec):
    intact_data = flight_data.write_video(tmp_path / "a.mp4", FRAMES, codec=codec, flags="").read_bytes()
    truncated_path = tmp_path / "b.mp4"
    truncated_path.write_bytes(intact_data[: intact_data.index(b"moov") * 9 // 10])
    with pytest.raises(InputError, match="truncated"):
        read_video(truncated_path)
    video = recover_mp4(truncated_path)
    frames = list(video.read_frames())
    assert len(frames) > 40
    assert frames[20].time_s == pytest.approx(2, abs=0.05)
    assert video.gaps
    assert np.abs(frames[20].to_rgb().astype(int) - FRAMES[20]).mean() < 12


def test_video_rejects_playlist_with_video_suffix(tmp_path):
    flight_data.write_video(tmp_path / "a.mp4", FRAMES)
    (tmp_path / "b.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        read_video(tmp_path / "b.mp4")


@pytest.mark.parametrize(("cost_s", "expected_fps"), [(0.001, 30), (0.1, 10), (5, 2)])
def test_frame_sampler_adapts_rate_to_processing_time(cost_s, expected_fps):
    processed_indices = []
    sampler = FrameSampler(clock=lambda: len(processed_indices) * cost_s)
    for index in range(60 * 600):
        if sampler.should_process(index / 60):
            processed_indices.append(index)
    assert len(processed_indices) / 600 == pytest.approx(expected_fps, rel=0.05)


def test_video_decodes_only_key_frames_when_lagging(tmp_path):
    clock_times_s = iter([0, *[99] * 999])
    frames, gaps = read_video(
        flight_data.write_video(tmp_path / "a.mp4", FRAMES), FrameSampler(clock=lambda: next(clock_times_s))
    )
    assert [frame.frame_index for frame in frames] == [0, 5, 10, 20, 30, 40, 50]
    assert not gaps


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("offset_fraction", [0.35, 0.5, 0.6])
def test_recover_mp4_reports_gap_for_corrupt_range(tmp_path, codec, offset_fraction):
    intact_data = flight_data.write_video(tmp_path / "a.mp4", FRAMES, codec=codec, flags="").read_bytes()
    data = bytearray(intact_data[: intact_data.index(b"moov") * 9 // 10])
    data[int(len(data) * offset_fraction) : int(len(data) * offset_fraction) + 3000] = bytes(3000)
    truncated_path = tmp_path / "b.mp4"
    truncated_path.write_bytes(data)
    video = recover_mp4(truncated_path)
    frames = list(video.read_frames())
    assert len(video.gaps) > 1
    assert video.gaps[0].to_s
    assert all(
        min(np.abs(frame.to_rgb().astype(int) - expected).mean() for expected in FRAMES) < 12 for frame in frames
    )


def test_recover_mp4_reports_no_gap_for_interleaved_audio(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        video_stream = container.add_stream("libx264", 10, {"preset": "ultrafast"}, width=160, height=96)
        audio_stream = container.add_stream("aac", 8000, layout="mono")
        for index, rgb in enumerate(FRAMES):
            noise = av.AudioFrame.from_ndarray(
                np.random.default_rng(index).random((1, 800), np.float32), "fltp", "mono"
            )
            noise.sample_rate = 8000
            noise.pts = 800 * index
            container.mux([*video_stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")), *audio_stream.encode(noise)])
    intact_data = (tmp_path / "a.mp4").read_bytes()
    truncated_path = tmp_path / "b.mp4"
    truncated_path.write_bytes(intact_data[: intact_data.index(b"moov") * 9 // 10])
    video = recover_mp4(truncated_path)
    assert len(list(video.read_frames())) > 40
    assert len(video.gaps) == 1


def write_container(path, codec="libx264", start_s=0, audio_s=0):
    """Write FRAMES at 10 frames a second, with B-frames where the codec has them."""
    with av.open(path, "w", options={"cluster_time_limit": "500"} if path.suffix == ".mkv" else {}) as container:
        pixel_format = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream = container.add_stream(codec, 10, {"g": "10"}, width=160, height=96, pix_fmt=pixel_format)
        if audio_s:
            audio_stream = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_s), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            silence.pts = 0
            container.mux(audio_stream.encode(silence))
        for index, rgb in enumerate(FRAMES):
            frame = av.VideoFrame.from_ndarray(rgb)
            frame.pts = 10 * start_s + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    ("name", "codec", "audio_s"),
    [("a.avi", "mjpeg", 0), ("a.avi", "libx264", 0), ("a.mkv", "libx264", 8), ("a.flv", "libx264", 8)],
)
def test_video_reports_gap_only_when_truncated(tmp_path, name, codec, audio_s):
    path = write_container(tmp_path / name, codec, audio_s=audio_s)
    frames, gaps = read_video(path)
    assert len(frames) == 60
    assert gaps == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    frames, (gap,) = read_video(path)
    assert len(frames) < 60
    assert gap.to_s is None


@pytest.mark.parametrize("first_start_s", [0, 3, 500])
def test_video_times_continue_after_clock_restart(tmp_path, first_start_s):
    first = write_container(tmp_path / "a.ts", start_s=first_start_s).read_bytes()
    second = write_container(tmp_path / "b.ts").read_bytes()
    (tmp_path / "c.ts").write_bytes(first + second)
    frames, gaps = read_video(tmp_path / "c.ts", FrameSampler(10))
    assert [frame.time_s for frame in frames] == pytest.approx([index / 10 for index in range(120)])
    assert [frame.frame_index for frame in frames] == list(range(120))
    assert gaps == []


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
def test_video_gaps_cover_frames_that_demuxer_skips(tmp_path, name):
    path = write_container(tmp_path / name)
    data = np.fromfile(path, np.uint8)
    data[len(data) * 4 // 10 : len(data) * 7 // 10] = 0
    data.tofile(path)
    frames, gaps = read_video(path)
    missing_indices = set(range(60)) - {round(10 * frame.time_s) for frame in frames}
    covered_indices = {index for gap in gaps for index in range(round(10 * gap.from_s), round(10 * gap.to_s))}
    assert len(missing_indices) > 10
    assert missing_indices <= covered_indices


def test_video_reports_gap_before_first_key_frame(tmp_path):
    with (
        av.open(flight_data.write_video(tmp_path / "a.ts", FRAMES, flags="")) as source,
        av.open(tmp_path / "b.ts", "w") as target,
    ):
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[2:-1]:
            packet.stream = stream
            target.mux(packet)
    _, (gap,) = read_video(tmp_path / "b.ts")
    assert (gap.from_s, gap.to_s) == pytest.approx((0, 0.8))
