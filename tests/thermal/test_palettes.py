import av
import cv2
import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.imaging.io import read_image
from firenet_tf.thermal import HotspotDetector
from firenet_tf.thermal.colormaps import PALETTES
from firenet_tf.thermal.palettes import recognize_thermal_image
from tests.helpers.thermal_data import apply_palette, generate_temperatures

TEMPERATURES_C = generate_temperatures(size=(450, 360)).clip(14, 26)
cv2.circle(TEMPERATURES_C, (150, 120), 9, 44, cv2.FILLED)
TEMPERATURES_C = cv2.GaussianBlur(TEMPERATURES_C, (0, 0), 3)
BAR_WIDTH_PX = 95


def transcode_h264(rgb):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = rgb.shape[:2]
    encoder.pix_fmt = "yuv420p"
    encoder.options = {"qp": "26", "preset": "veryfast"}
    packets = encoder.encode(av.VideoFrame.from_ndarray(rgb)) + encoder.encode(None)
    decoder = av.CodecContext.create("h264", "r")
    (frame,) = (frame for packet in (*packets, None) for frame in decoder.decode(packet))
    return frame.to_ndarray(format="rgb24")


def build_video_frame(palette):
    """Return the scene between black bars, under text and a crosshair, after H.264."""
    rgb = np.pad(apply_palette(TEMPERATURES_C, palette), ((0, 0), (BAR_WIDTH_PX, BAR_WIDTH_PX), (0, 0)))
    cv2.putText(rgb, "2026-08-02 ALT 120 m", (10, 25), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    cv2.putText(rgb, "GPS 14", (400, 345), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 0), 2)
    cv2.drawMarker(rgb, (320, 180), (255, 255, 255), cv2.MARKER_CROSS, 40, 2)
    return transcode_h264(rgb)


@pytest.mark.parametrize("palette", sorted(set(PALETTES) - {"hot_metal", "fulgurite"}))
def test_recognize_thermal_image_finds_hot_spot_in_video_frame(palette):
    frame = recognize_thermal_image(build_video_frame(palette))
    assert frame.palette.startswith(palette)  # "rainbow" shares most of its colors with "rainbow2".
    assert HotspotDetector().detect(frame).mask("hotspot")[120, 150 + BAR_WIDTH_PX]


@pytest.mark.parametrize("palette", ["white_hot", "black_hot", "iron_red", "ironbow", "hot_metal", "fulgurite"])
def test_recognize_thermal_image_removes_bars_and_osd(palette):
    assert len(HotspotDetector().detect(recognize_thermal_image(build_video_frame(palette), palette))) == 1


@pytest.mark.parametrize(("colormap", "palette"), [(cv2.COLORMAP_INFERNO, "inferno"), (cv2.COLORMAP_JET, "rainbow2")])
def test_recognize_thermal_image_inverts_opencv_colormap(colormap, palette):
    intensity = cv2.normalize(generate_temperatures(), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    frame = recognize_thermal_image(cv2.applyColorMap(intensity, colormap)[..., ::-1])
    assert frame.palette == palette
    assert np.abs(frame.values.astype(int) - intensity).mean() < 4


def test_recognize_thermal_image_obeys_polarity_override():
    frame = recognize_thermal_image(apply_palette(TEMPERATURES_C, "white_hot"), "black_hot")
    assert frame.values[120, 150] < 10


@pytest.mark.parametrize("level", [2, 12, 170])
def test_recognize_thermal_image_rejects_gray_scene_with_small_flame(level):
    gray = (generate_temperatures() - 20 + level).clip(0).astype(np.uint8)
    rgb = cv2.circle(np.dstack([gray] * 3), (30, 400), 3, (255, 140, 30), cv2.FILLED)
    assert recognize_thermal_image(transcode_h264(rgb)) is None


@pytest.mark.parametrize("color", [(0, 0, 0), (128, 128, 128), (255, 255, 255), (0, 0, 200), (255, 0, 0)])
def test_recognize_thermal_image_rejects_blank_image(color):
    assert recognize_thermal_image(np.full((64, 64, 3), color, np.uint8)) is None


def test_recognize_thermal_image_rejects_blue_gradient():
    rgb = np.full((64, 256, 3), (0, 0, 255), np.uint8)
    rgb[..., 1] = np.arange(256)
    assert recognize_thermal_image(rgb) is None


def test_recognize_thermal_image_rejects_dark_forest_with_flame():
    shade = cv2.normalize(generate_temperatures(), None, 0.1, 1, cv2.NORM_MINMAX)
    foliage = np.random.default_rng(0).normal(0, 5, (*shade.shape, 3))
    rgb = (shade[..., None] * (30, 110, 105) + foliage).clip(0).astype(np.uint8)
    assert recognize_thermal_image(cv2.circle(rgb, (300, 200), 5, (255, 128, 0), cv2.FILLED)) is None


def test_recognize_thermal_image_rejects_unknown_palette():
    with pytest.raises(InputError, match="white_hot"):
        recognize_thermal_image(apply_palette(TEMPERATURES_C), "sepia")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("burn/6_Thermal.JPG", "inferno"),
        ("burn/8_Thermal.JPG", "inferno"),
        ("H20T_2.JPG", "iron_red"),
        ("generated_white_hot.JPG", "white_hot"),
        ("burn/6_RGB.JPG", None),
    ],
)
def test_recognize_thermal_image_names_palette_of_field_file(field_data_directory, name, expected):
    frame = recognize_thermal_image(read_image(field_data_directory / "thermal" / name))
    assert (frame and frame.palette) == expected


@pytest.mark.parametrize("name", ["house_fire.mp4", "drone_smoke.mp4"])
def test_recognize_thermal_image_rejects_real_fire_video(field_data_directory, name):
    with av.open(field_data_directory / "video" / name) as container:
        container.streams.video[0].codec_context.skip_frame = "NONKEY"
        palettes = {recognize_thermal_image(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)}
    assert palettes == {None}
