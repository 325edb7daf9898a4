"""Real servers and generated live video on loopback."""

import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count
from types import SimpleNamespace

import av
import numpy as np
import pytest

from tests.helpers import flight_data

SCENE = flight_data.generate_ground_image(160, 96)
TIMEOUT_S = 60
FRAME_RATE = 20
MEDIA_SERVER_CONFIG = """
logLevel: error
rtspTransports: [{transport}]
rtspEncryption: "{encryption}"
rtspAddress: 127.0.0.1:{rtsp}
rtspsAddress: 127.0.0.1:{rtsps}
rtpAddress: 127.0.0.1:{rtp}
rtcpAddress: 127.0.0.1:{rtcp}
rtmpEncryption: optional
rtmpAddress: 127.0.0.1:{rtmp}
rtmpsAddress: 127.0.0.1:{rtmps}
hlsAddress: 127.0.0.1:{hls}
hlsVariant: mpegts
srtAddress: 127.0.0.1:{srt}
webrtc: false
paths:
  all_others:
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def write_certificate(directory, name="server"):
    """Write a self-signed certificate for 127.0.0.1, and return its path and its key's."""
    if not shutil.which("openssl"):
        pytest.skip("OpenSSL is not installed")
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name}"
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=directory, check=True)
    return directory / f"{name}.crt", directory / f"{name}.key"


@contextmanager
def run_process(*command, cwd=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    with subprocess.Popen(command, cwd=cwd) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def run_media_server(directory, transport="tcp"):
    """Run MediaMTX, and yield one stream's URL for each protocol."""
    ca_file, _ = write_certificate(directory)
    with ExitStack() as sockets:
        ports = {
            name: sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in ("rtsp", "rtsps", "rtmp", "rtmps", "rtp", "hls", "srt")
        }
    ports["rtp"] -= ports["rtp"] % 2
    encryption = "optional" if transport == "tcp" else "no"
    config = MEDIA_SERVER_CONFIG.format(transport=transport, encryption=encryption, rtcp=ports["rtp"] + 1, **ports)
    (directory / "server.yml").write_text(config)
    path = "live/SECRET_KEY"
    with run_process("mediamtx", "server.yml", cwd=directory):
        yield SimpleNamespace(
            **{scheme: f"{scheme}://127.0.0.1:{ports[scheme]}/{path}" for scheme in ("rtsp", "rtsps", "rtmp", "rtmps")},
            hls=f"http://127.0.0.1:{ports['hls']}/{path}/index.m3u8",
            srt=f"srt://127.0.0.1:{ports['srt']}?streamid=read:{path}",
            ca_file=ca_file,
        )


def mux_klv(container, stream, payload, time_s):
    packet = av.Packet(payload)
    packet.stream = stream
    packet.time_base = Fraction(1, 90_000)
    packet.pts = packet.dts = round(90_000 * time_s)
    container.mux(packet)


@contextmanager
def publish_video(url, x264_parameters="", step_px=1, *, wait=True, generate_image=None, klv_payload=None):
    """Publish a pan over `SCENE`, or `generate_image(index)`, on a clock that starts at 0.

    With `wait`, enter once a second of it has been sent.
    """
    stopped = threading.Event()
    started = threading.Event()
    options = {"preset": "veryfast", "tune": "zerolatency", "x264-params": f"keyint=10:scenecut=0{x264_parameters}"}
    generate_image = generate_image or (lambda index: np.roll(SCENE, index * step_px, 1))
    height, width = generate_image(0).shape[:2]
    container_format = "mpegts" if url.startswith("udp") else "flv"

    def send_frames():
        while not stopped.wait(0.1):
            with suppress(av.FFmpegError), av.open(url, "w", container_format, {"flush_packets": "1"}) as container:
                stream = container.add_stream("libx264", FRAME_RATE, options, width=width, height=height)
                klv_stream = container.add_data_stream("klv") if klv_payload else None
                for index in count():
                    if stopped.wait(1 / FRAME_RATE):
                        break
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(generate_image(index))))
                    if klv_stream:
                        mux_klv(container, klv_stream, klv_payload, index / FRAME_RATE)
                    if index == FRAME_RATE:
                        started.set()

    thread = threading.Thread(target=send_frames)
    thread.start()
    try:
        assert not wait or started.wait(TIMEOUT_S)
        yield
    finally:
        stopped.set()
        thread.join()


@contextmanager
def repeat_in_background(action, interval_s=0.1):
    stopped = threading.Event()

    def repeat_action():
        while not stopped.wait(interval_s):
            action()

    thread = threading.Thread(target=repeat_action)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
