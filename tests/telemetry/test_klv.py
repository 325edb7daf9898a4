import json

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firenet_tf.telemetry.klv import KlvDecoder, parse_klv
from tests.helpers import flight_data
from tests.helpers.live_telemetry import encode_klv, wrap_klv
from tests.helpers.predict_runs import run_predict
from tests.helpers.streams import mux_klv
from tests.helpers.stubs import run_cli


def decode_pose(payload):
    decoder = KlvDecoder()
    for time_s in 0, 0.5, 1:
        decoder.add_payload(payload, time_s, time_s)
    return decoder.history.interpolate_pose(0.5)


@pytest.mark.parametrize(
    ("item", "name", "expected"),
    [
        ("05 02 71C2", "platform_heading", 159.974365),
        ("06 02 FD3D", "platform_pitch", -0.431531724),
        ("07 02 08B8", "platform_roll", 3.40586566),
        ("0D 04 5595B66D", "lat", 60.176822966978335),
        ("0E 04 5B5360C4", "lon", 128.42675904204452),
        ("0F 02 C221", "altitude_m", 14190.7195),
        ("10 02 CD9C", "field_of_view", 144.571298),
        ("12 04 724A0A20", "sensor_azimuth", 160.71921143697557),
        ("13 04 87F84B86", "sensor_elevation", -168.79232483394085),
        ("14 04 7DC55ECE", "sensor_roll", 176.86543764939194),
        ("15 04 03830926", "slant_range_m", 68590.983298744770),
        ("19 02 34F3", "center_elevation_m", 3216.03723),
    ],
)
def test_parse_klv_decodes_the_examples_of_st_0601(item, name, expected):
    assert list(parse_klv(wrap_klv(bytes.fromhex(item)))) == [{name: pytest.approx(expected, rel=1e-7)}]


def test_parse_klv_gives_none_for_the_out_of_range_marker():
    assert list(parse_klv(wrap_klv(bytes.fromhex("06 02 8000")))) == [{"platform_pitch": None}]


def test_klv_decoder_adds_the_platform_angles_to_the_sensor_angles():
    # Facing east with the right wing 20° down, a sensor that points 30° below that wing looks south, 50° down.
    pose = decode_pose(encode_klv(heading=90, platform_roll=20, azimuth=90, elevation=-30))
    assert (abs(pose.yaw), pose.pitch, pose.height_m) == pytest.approx((180, -50, 50), abs=0.3)


@given(st.data())
def test_parse_klv_rejects_a_changed_or_truncated_packet_and_reads_the_next(data):
    packet = encode_klv(north_m=500)
    index = data.draw(st.integers(0, len(packet) - 1))
    flipped = packet[:index] + bytes([packet[index] ^ data.draw(st.integers(1, 255))]) + packet[index + 1 :]
    for corrupt in flipped, packet[:index]:
        assert list(parse_klv(corrupt + encode_klv())) == list(parse_klv(encode_klv()))


@given(st.binary(max_size=200))
def test_klv_decoder_survives_arbitrary_items(body):
    pose = decode_pose(encode_klv() + wrap_klv(body))
    assert (pose.lat, pose.lon) == pytest.approx((flight_data.LAT, flight_data.LON))


@pytest.mark.usefixtures("stub_detector")
def test_predict_locates_a_fire_from_klv_in_a_transport_stream(tmp_path):
    # From 50 m a pixel is 1/8 m, and the drone flies east at 5 m/s.
    scene = flight_data.generate_ground_image(1000, 240, (240, 40))
    with av.open(tmp_path / "a.ts", "w") as container:
        video = container.add_stream("libx264", 10, {"preset": "ultrafast"}, width=320, height=240)
        klv = container.add_data_stream("klv")
        for index in range(30):
            container.mux(video.encode(av.VideoFrame.from_ndarray(scene[:, 4 * index : 4 * index + 320].copy())))
            mux_klv(container, klv, encode_klv(east_m=index / 2), index / 10)
        container.mux(video.encode(None))
    run = run_predict(tmp_path, tmp_path / "a.ts")
    (event,) = run.events
    poses = [json.loads(line) for line in run_cli("telemetry", tmp_path / "a.ts").stdout.splitlines()]
    assert run.exit_code == 0
    assert [pose["time_s"] for pose in poses] == pytest.approx([index / 10 for index in range(30)])
    assert flight_data.lat_lon_to_offset(event["lat"], event["lon"]) == pytest.approx((10, 10), abs=1)
