import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega

from firenet_tf.errors import InputError
from firenet_tf.telemetry.live import open_live_telemetry
from firenet_tf.telemetry.mavlink import MavlinkDecoder
from firenet_tf.telemetry.pose_history import PoseHistory
from tests.helpers.flight_data import lat_lon_to_offset
from tests.helpers.live_telemetry import encode_mavlink
from tests.helpers.predict_runs import wait_until
from tests.helpers.streams import find_free_port, repeat_in_background


def decode_pose(*datagrams, system_id=None):
    """Repeat `datagrams` in turn for 3 s, and return the last pose and the warnings."""
    history = PoseHistory((0, 1), max_age_s=3)
    warnings = []
    decoder = MavlinkDecoder(history, system_id, warnings.append)
    for step in range(30):
        decoder.add_datagram(datagrams[step % len(datagrams)], ("127.0.0.1", 1), step / 10)
    return history.interpolate_pose(3), warnings


@pytest.mark.parametrize(("flags", "expected_yaw"), [(32, 130), (64, 30), (16, 30), (0, 130), (16 | 32, 130)])
def test_mavlink_decoder_applies_the_yaw_frame_flags(flags, expected_yaw):
    pose, _ = decode_pose(encode_mavlink(north_m=20, heading=100, yaw=30, pitch=-40, flags=flags, fov=90))
    assert (pose.yaw, pose.pitch, pose.roll) == pytest.approx((expected_yaw, -40, 0), abs=0.01)
    assert lat_lon_to_offset(pose.lat, pose.lon) == pytest.approx((20, 0), abs=0.02)
    assert (pose.height_m, pose.altitude_m, pose.intrinsics.focal) == pytest.approx((50, 450, 0.5))


@pytest.mark.parametrize(("system_id", "expected_north_m"), [(None, 0), (2, 30)])
def test_mavlink_decoder_follows_one_aircraft_and_warns_of_another(system_id, expected_north_m):
    pose, warnings = decode_pose(encode_mavlink(), encode_mavlink(north_m=30, system_id=2), system_id=system_id)
    assert lat_lon_to_offset(pose.lat, pose.lon) == pytest.approx((expected_north_m, 0), abs=0.02)
    assert len(warnings) == 1


def test_mavlink_decoder_reads_mount_status_relative_to_the_heading():
    sender = ardupilotmega.MAVLink(None, 1, 1)
    mount_status = sender.mount_status_encode(0, 0, pointing_a=-4000, pointing_b=0, pointing_c=3000)
    pose, _ = decode_pose(encode_mavlink(heading=100)[:40], mount_status.pack(sender, force_mavlink1=True))
    assert (pose.yaw, pose.pitch) == pytest.approx((130, -40))


def test_mavlink_decoder_ignores_a_distant_aircraft_with_the_same_system_id():
    pose, _ = decode_pose(encode_mavlink(pitch=-60), encode_mavlink(north_m=900, yaw=90, pitch=-10))
    assert lat_lon_to_offset(pose.lat, pose.lon) == pytest.approx((0, 0), abs=0.02)
    assert (pose.pitch, pose.yaw_error) == pytest.approx((-60, 4), abs=0.01)


@given(st.integers(1, 27), st.integers(1, 255), st.binary(max_size=300))
def test_mavlink_decoder_ignores_corrupt_datagrams(index, flipped_bits, garbage):
    position = encode_mavlink(north_m=20)[:32]
    flipped = position[:index] + bytes([position[index] ^ flipped_bits]) + position[index + 1 :]
    pose, _ = decode_pose(flipped, position[:index], b"\xfd" + garbage, encode_mavlink())
    assert lat_lon_to_offset(pose.lat, pose.lon) == pytest.approx((0, 0), abs=0.02)
    assert pose.position_error_m == pytest.approx(3)


def test_mavlink_listener_receives_and_never_replies():
    address = "127.0.0.1", find_free_port()
    with (
        open_live_telemetry(f"mavlink://127.0.0.1:{address[1]}", None, None, print) as history,
        socket.socket(type=socket.SOCK_DGRAM) as aircraft,
        repeat_in_background(lambda: aircraft.sendto(encode_mavlink(), address)),
    ):
        wait_until(lambda: history.interpolate_pose(history.update_time))
        with pytest.raises(BlockingIOError):
            aircraft.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize(
    "url",
    [
        "udp://127.0.0.1:1",
        "mqtt://user:s3cret@127.0.0.1:x",
        "mavlink://127.0.0.1:1/x",
        "mqtt://",
        "mqtt://user:s3cret@127.0.0.1#w@127.0.0.1:1",
    ],
)
def test_open_live_telemetry_rejects_an_invalid_address_without_quoting_it(url):
    with pytest.raises(InputError, match="--telemetry must be") as raised, open_live_telemetry(url, None, None, print):
        pass
    assert "s3cret" not in str(raised.value)
