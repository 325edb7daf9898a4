"""Streams on loopback, from FFmpeg or through MediaMTX."""

import math
import shutil
import socket
import threading
import time
from contextlib import ExitStack, closing
from itertools import islice

import av
import numpy as np
import pytest

from firenet_tf.errors import UnusableImageError
from firenet_tf.video import connection, freeze
from firenet_tf.video import stream as stream_module
from firenet_tf.video.connection import SRT_PROGRAM, StreamAddress
from firenet_tf.video.frame import Frame, Gap
from firenet_tf.video.redaction import redact_url
from firenet_tf.video.stream import StreamReader
from tests.helpers.streams import FRAME_RATE, SCENE, TIMEOUT_S, find_free_port, publish_video, run_media_server


@pytest.fixture
def start_server(tmp_path):
    with ExitStack() as stack:
        yield lambda transport="tcp": stack.enter_context(run_media_server(tmp_path, transport))


def open_reader(url, **options):
    deadline = time.monotonic() + TIMEOUT_S
    return closing(
        StreamReader(StreamAddress(url, **options), None, math.inf, lambda: time.monotonic() > deadline).read_items()
    )


def find_gap(items):
    return next(item for item in items if isinstance(item, Gap))


def assert_shows_scene(frame):
    assert isinstance(frame, Frame)
    rgb = frame.to_rgb().astype(int)
    assert min(np.abs(rgb - np.roll(SCENE, shift, 1)).mean() for shift in range(160)) < 12


@pytest.mark.parametrize(("transport", "x264_parameters"), [("udp", ""), ("tcp", ":intra-refresh=1")])
def test_stream_reads_rtsp_over_udp_and_with_intra_refresh(start_server, transport, x264_parameters):
    server = start_server(transport)
    with publish_video(server.rtmp, x264_parameters), open_reader(server.rtsp) as items:
        assert_shows_scene(next(items))


@pytest.mark.parametrize("scheme", ["rtsps", "rtmps"])
def test_stream_trusts_self_signed_certificate_only_with_ca_file(start_server, monkeypatch, scheme):
    server = start_server()
    url = getattr(server, scheme)
    with publish_video(server.rtmp):
        with open_reader(url, ca_file=server.ca_file) as items:
            assert_shows_scene(next(items))
        monkeypatch.setattr(stream_module, "CONNECT_TIMEOUT_S", 1)
        with open_reader(url) as items:
            cause = next(items).cause
    assert "certificate was rejected (self" in cause
    assert "--ca-file" in cause


def test_stream_reads_srt_past_its_connection_timeouts(start_server, monkeypatch):
    if not shutil.which(SRT_PROGRAM):
        pytest.skip(f"{SRT_PROGRAM} is not installed")
    server = start_server()
    with publish_video(server.rtmp):
        with open_reader(server.rtsp) as items:  # Waits until the server offers the stream.
            next(items)
        with open_reader(server.srt) as items:
            assert_shows_scene(next(items))
        monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 5)
        monkeypatch.setattr(connection, "SRT_IDLE_TIMEOUT_S", 2)
        with StreamAddress(server.srt).open_container() as container:
            assert len(list(islice(container.decode(video=0), 6 * FRAME_RATE))) == 6 * FRAME_RATE


def test_stream_plays_hls_segments_frame_by_frame(start_server):
    server = start_server()
    with publish_video(server.rtmp), open_reader(server.hls) as items:
        frames = list(islice(items, 10))
    assert_shows_scene(frames[0])
    assert frames[-1].frame_index - frames[0].frame_index < 40  # Without pacing, it keeps 1 frame in a segment's 20.


@pytest.mark.parametrize("scheme", ["udp", "rtmp"])
def test_stream_listens_for_a_push(scheme):
    url = f"{scheme}://127.0.0.1:{find_free_port()}" + ("/live/key" if scheme == "rtmp" else "")
    with open_reader(url, accepts_push=True) as items, publish_video(url, wait=False):
        assert_shows_scene(next(items))


def test_stream_reports_a_port_that_is_in_use(monkeypatch):
    monkeypatch.setattr(stream_module, "CONNECT_TIMEOUT_S", 1)
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        url = f"rtmp://127.0.0.1:{occupant.getsockname()[1]}/live/key"
        with open_reader(url, accepts_push=True) as items:
            assert "in use" in next(items).cause


def test_stream_refuses_frozen_frames(start_server, monkeypatch):
    monkeypatch.setattr(freeze, "FREEZE_DURATION_S", 1)
    server = start_server()
    with publish_video(server.rtmp, step_px=0), open_reader(server.rtsp) as items:
        frame = next(item for item in items if isinstance(item, Frame) and item.is_frozen)
    with pytest.raises(UnusableImageError, match="frozen"):
        frame.to_rgb()


def test_stream_recovers_after_failed_reconnect_and_clock_restart(start_server, monkeypatch):
    server = start_server()
    failed = threading.Event()

    def fail_to_open(url, **_):
        failed.set()
        raise RuntimeError(url)

    with open_reader(server.rtmp) as items:
        with publish_video(server.rtmp):
            assert_shows_scene(next(items))
            monkeypatch.setattr(av, "open", fail_to_open)
        assert failed.wait(TIMEOUT_S)
        open_gap = find_gap(items)
        monkeypatch.undo()
        with publish_video(server.rtmp):
            closed_gap = find_gap(items)
            frame = next(items)
    assert open_gap.to_s is None
    assert "SECRET_KEY" not in open_gap.cause
    assert closed_gap == open_gap._replace(to_s=frame.time_s)
    assert frame.time_s > open_gap.from_s


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtmp://host/live/SECRET_KEY", "rtmp://host/live/***"),
        ("rtmps://host:443/app/secret/more?x=1", "rtmps://host:443/app/***"),
        ("rtmp://host/live/key@secret", "rtmp://host/live/***"),
        ("rtmp://host:1935/live/key@secret", "rtmp://***"),
        ("rtmp://host/live playpath=secret", "rtmp://host/live"),
        ("rtmp://host/abcd-1234-efgh", "rtmp://host/***"),
        ("srt://host:9000?passphrase=secret&streamid=read:live", "srt://host:9000"),
        ("https://host/hls/aB3dE5gH7jK9/index.m3u8?token=secret", "https://host/hls/***"),
        ("rtsp://host/live/secret", "rtsp://host/live/***"),
        ("rtsps://host:7441/aB3dE5gH7jK9mN1p?enableSrtp", "rtsps://host:7441/***"),
        ("rtsp://host/user=admin&password=secret&channel=1", "rtsp://host/***"),
        ("rtsp://admin:p@ss/word@[::1]:554/Streaming/Channels/101", "rtsp://[::1]:554/Streaming/Channels/101"),
        ("rtsp://host/stream1.sdp;token=secret", "rtsp://host/stream1.sdp"),
    ],
)
def test_redact_url_redacts_keys_and_credentials(url, expected):
    assert redact_url(url) == expected
