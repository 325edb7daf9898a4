"""Against MediaMTX, a real RTSP and RTMP server, on loopback."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count

import av
import pytest

from firenet_tf.video.connection import StreamAddress
from firenet_tf.video.stream import StreamReader
from tests.helpers import flight_data
from tests.helpers.predict_runs import PROJECT_ROOT, generate_frame, serve_webhook, wait_until

CONFIG = """
logLevel: error
rtspAddress: 127.0.0.1:{rtsp}
rtspTransports: [tcp]
rtmpAddress: 127.0.0.1:{rtmp}
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: any, permissions: [action: publish]}}
  - {{user: crew, pass: s3cret, permissions: [action: read]}}
paths:
  drone:
"""


@pytest.fixture
def ports(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("MediaMTX is not installed")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"rtsp": first.getsockname()[1], "rtmp": second.getsockname()[1]}
    (tmp_path / "server.yml").write_text(CONFIG.format(**ports))
    with subprocess.Popen(["mediamtx", tmp_path / "server.yml"], cwd=tmp_path) as server:
        yield ports
        server.kill()


@contextmanager
def publish_stream(ports):
    """Publish a generated fire at ten frames a second. Yield the growing list of the sent frames' indices."""
    stop = threading.Event()
    indices = count()
    sent_indices = []

    def publish():
        while not stop.is_set():
            with (
                suppress(av.FFmpegError),
                av.open(f"rtmp://127.0.0.1:{ports['rtmp']}/drone", "w", format="flv") as sink,
            ):
                stream = sink.add_stream(
                    "libx264", 10, {"preset": "ultrafast", "tune": "zerolatency", "g": "5"}, width=320, height=240
                )
                while not stop.wait(0.1):
                    sent_indices.append(next(indices))
                    rgb = generate_frame(sent_indices[-1], (160, 120))
                    sink.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
            time.sleep(0.1)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield sent_indices
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    ("url", "stop_signal"),
    [
        ("rtsp://crew:s3cret@127.0.0.1:{rtsp}/drone", signal.SIGINT),
        ("rtmp://127.0.0.1:{rtmp}/drone?user=crew&pass=s3cret", signal.SIGKILL),
    ],
)
def test_watch_alerts_on_fire_loss_and_recovery_without_the_password(ports, tmp_path, url, stop_signal):
    output_directory = tmp_path / "out"
    command = [
        sys.executable,
        "-m",
        "tests.helpers.stub_cli",
        "predict",
        url.format(**ports),
        "--out",
        output_directory,
    ]
    with (
        serve_webhook() as receiver,
        subprocess.Popen(
            [*command, "--webhook", receiver.url],
            cwd=PROJECT_ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
    ):
        try:
            with publish_stream(ports):
                wait_until(lambda: receiver.payloads)
            wait_until(lambda: receiver.payloads[-1].get("status") == "lost")
            with publish_stream(ports):
                wait_until(lambda: receiver.payloads[-1].get("status") == "recovered")
                process.send_signal(stop_signal)
                output = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    lines, _ = flight_data.read_results(output_directory)
    lost, recovered = [line["gap"] for line in lines if "gap" in line][-2:]
    assert lost["to_s"] is None
    assert recovered["to_s"] > recovered["from_s"] == lost["from_s"]
    assert receiver.payloads[0]["properties"]["label"] == "fire"
    assert "EVENT 1" in output
    assert "ALERT: stream lost" in output
    assert "Traceback" not in output
    assert "s3cret" not in output + json.dumps(receiver.payloads)
    assert not [path for path in output_directory.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_stream_gives_a_slow_reader_the_newest_frame(ports):
    frames = []
    stream = StreamReader(
        StreamAddress(f"rtsp://crew:s3cret@127.0.0.1:{ports['rtsp']}/drone"), None, 5, lambda: len(frames) == 3
    )
    with publish_stream(ports) as sent_indices:
        for frame in stream.read_items():
            frames.append(frame)
            sent_indices.clear()
            wait_until(lambda: len(sent_indices) > 10)
    assert frames[2].frame_index - frames[0].frame_index >= 10
