import av
import numpy as np
import pytest

from firenet_tf.video.reader import open_video
from tests.helpers import flight_data

SDR_COLORS = np.array([(40, 40, 40), (125, 125, 125), (220, 110, 50), (70, 120, 60), (110, 150, 210)])
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
BT709_TO_DGAMUT = np.array([[0.6163, 0.2857, 0.0980], [0.0505, 0.7990, 0.1505], [0.0292, 0.1604, 0.8104]])


def encode_pq(linear):
    power = (linear @ BT709_TO_BT2020.T * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(linear):
    scene = 12 * 0.265 * linear @ BT709_TO_BT2020.T
    return np.where(scene <= 1, np.sqrt(scene) / 2, 0.17883277 * np.log(np.maximum(scene, 1) - 0.28466892) + 0.55991073)


def encode_dlog(linear):
    return np.log10(linear @ BT709_TO_DGAMUT.T * 0.9892 + 0.0108) * 0.256663 + 0.584555


def write_patches(path, signals, color_trc=1):
    """Write one 10-bit frame for each RGB signal in [0, 1]."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "0"}, width=32, height=32, pix_fmt="yuv420p10le")
        stream.codec_context.color_trc = color_trc
        for signal in signals:
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), signal * 65535).astype(np.uint16), "rgb48le")
            frame = frame.reformat(format="yuv420p10le")
            frame.color_trc = color_trc
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_patches(path):
    with open_video(path) as video:
        return np.array([frame.to_rgb()[16, 16] for frame in video.read_frames()], int)


@pytest.mark.parametrize(
    ("encode", "color_trc", "color_mode"),
    [
        (encode_pq, 16, "default"),
        (encode_hlg, 18, "d_log"),
        (encode_dlog, 1, "d_log"),
        (lambda linear: linear ** (1 / 2.4), 1, "default"),
    ],
)
def test_frame_rgb_recovers_sdr_colors(tmp_path, encode, color_trc, color_mode):
    path = write_patches(tmp_path / "a.mp4", encode((SDR_COLORS / 255) ** 2.4), color_trc)
    flight_data.write_srt(tmp_path / "A.SRT", [f"[ev : 0] [color_md : {color_mode}] [focal_len : 240]"])
    assert read_patches(path) == pytest.approx(SDR_COLORS, abs=5)


def test_frame_rgb_maps_dlog_m_gray_from_embedded_log(tmp_path):
    frames = [np.full((32, 32, 3), round(0.4 * 255), np.uint8)]
    path = flight_data.write_video(tmp_path / "a.mkv", frames, flags="", subtitles=["[color_md: dlog_m]"])
    assert read_patches(path) == pytest.approx(np.full((1, 3), 255 * 0.18 ** (1 / 2.4)), abs=4)
