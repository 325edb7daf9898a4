import av
import cv2
import numpy as np
import pytest

from firenet_tf.errors import UnusableImageError
from firenet_tf.video.reader import open_video
from firenet_tf.video.sampling import FrameSampler

SCENE = cv2.resize(np.random.default_rng(0).integers(60, 130, (34, 60, 3), np.uint8), (480, 272), interpolation=2)
NOISE = np.random.default_rng(1).normal(0, 3, (320, 480, 1)).repeat(3, axis=2).astype(np.int16)
CONSTANT_BIT_RATE = {"b": "300k", "tune": "zerolatency"}
INTRA_REFRESH = {"tune": "zerolatency", "x264-params": "intra-refresh=1"}


def draw_still(index):
    return SCENE


def draw_clock(index):
    return cv2.putText(SCENE.copy(), f"12:00:{index // 10:02}", (10, 25), 0, 0.7, (255, 255, 255), 2)


def draw_noise(index):
    return cv2.add(SCENE, np.roll(NOISE, 101 * index, (0, 1))[:272], dtype=cv2.CV_8U)


def draw_drift(index):
    translation = np.float32([[1, 0, 0.02 * index], [0, 1, 0]])
    return cv2.warpAffine(draw_noise(index), translation, (480, 272), borderMode=cv2.BORDER_REPLICATE)


def draw_flame(index):
    return cv2.circle(SCENE.copy(), (200, 140), 3 + index % 3, (255, 120, 20), cv2.FILLED)


def draw_flame_at_edge(index):
    return cv2.circle(SCENE.copy(), (200, 250), 4 + index % 3, (255, 120, 20), cv2.FILLED)


def encode_and_read(path, images, options, sampler=None):
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "g": "10", "threads": "1"} | options
        stream = container.add_stream("libx264", 10, options, width=480, height=272)
        for rgb in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(stream.encode(None))
    with open_video(path) as video:
        return list(video.read_frames(sampler))


@pytest.mark.parametrize(
    ("draw", "options"),
    [(draw_still, {"crf": "35"}), (draw_still, CONSTANT_BIT_RATE), (draw_still, INTRA_REFRESH), (draw_clock, {})],
)
def test_freeze_detector_rejects_reencoded_still_at_low_frame_rate(tmp_path, draw, options):
    frames = encode_and_read(tmp_path / "a.mp4", map(draw, range(45)), options, FrameSampler(1 / 7))
    assert [frame.is_frozen for frame in frames] == [False, True]
    with pytest.raises(UnusableImageError, match="the video is frozen"):
        frames[-1].to_rgb()


@pytest.mark.parametrize(
    ("draw", "options"),
    [(draw_noise, {}), (draw_drift, {"crf": "35"}), (draw_flame, {}), (draw_flame_at_edge, {})],
)
def test_freeze_detector_accepts_live_still_scene(tmp_path, draw, options):
    frames = encode_and_read(tmp_path / "a.mp4", map(draw, range(45)), options)
    assert [frame.is_frozen for frame in frames] == [False] * 45


def test_freeze_detector_recovers_at_first_motion(tmp_path):
    frames = encode_and_read(tmp_path / "a.mp4", [SCENE] * 35 + [draw_flame(index) for index in range(5)], {})
    assert [frame.frame_index for frame in frames if frame.is_frozen] == [30, 31, 32, 33, 34]
