import json
import time
from contextlib import suppress

import pytest
from paho.mqtt import publish

from firenet_tf.telemetry.dji_cloud import DjiOsdDecoder
from firenet_tf.telemetry.live import open_live_telemetry
from firenet_tf.telemetry.pose_history import PoseHistory
from tests.helpers.flight_data import lat_lon_to_offset
from tests.helpers.live_telemetry import encode_dji_osd
from tests.helpers.predict_runs import wait_until
from tests.helpers.streams import find_free_port, repeat_in_background, run_process

TOPIC = "thing/product/AIRCRAFT1/osd"
DOCK_MESSAGE = json.dumps({"data": {"latitude": 10, "longitude": 10, "height": 400}}).encode()
INVALID_MESSAGES = [b"", b"\xff", b"[" * 5000, b'{"data": null}', encode_dji_osd(height_m=float("nan"))]


@pytest.mark.parametrize("uses_payload_list", [False, True])
def test_dji_osd_decoder_ignores_the_dock_other_aircraft_and_invalid_messages(uses_payload_list):
    history = PoseHistory((0, 2), max_age_s=5)
    warnings = []
    decoder = DjiOsdDecoder(history, warnings.append)
    for time_s in 0, 2, 4:
        decoder.add_message("thing/product/DOCK/osd", DOCK_MESSAGE, time_s)
        decoder.add_message(
            TOPIC, encode_dji_osd(20, yaw=30, pitch=-40, uses_payload_list=uses_payload_list), time_s + 0.1
        )
        decoder.add_message("thing/product/OTHER/osd", encode_dji_osd(900), time_s + 0.2)
        for message in INVALID_MESSAGES:
            decoder.add_message(TOPIC, message, time_s + 0.3)
    pose = history.interpolate_pose(5)
    assert lat_lon_to_offset(pose.lat, pose.lon) == pytest.approx((20, 0), abs=0.02)
    assert (pose.yaw, pose.pitch, pose.height_m, pose.position_error_m) == pytest.approx((30, -40, 50, 3))
    assert len(warnings) == 1


def test_dji_cloud_listener_resubscribes_after_the_broker_restarts(tmp_path):
    port = find_free_port()
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")

    def publish_pose():
        with suppress(Exception):  # The broker is down at times.
            publish.single(TOPIC, encode_dji_osd(), hostname="127.0.0.1", port=port)

    warnings = []
    with (
        open_live_telemetry(f"mqtt://crew:s3cret@127.0.0.1:{port}", None, None, warnings.append) as history,
        repeat_in_background(publish_pose),
    ):
        for _ in range(2):
            with run_process("mosquitto", "-c", "broker.conf", cwd=tmp_path):
                start_time = time.monotonic() + 0.2
                wait_until(lambda start_time=start_time: history.update_time > start_time)
    assert "s3cret" not in "".join(warnings)
