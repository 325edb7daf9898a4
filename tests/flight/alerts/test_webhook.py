import base64
import json
import math
import socket
import time
from types import SimpleNamespace

import av
import pytest

from firenet_tf.flight.alerts import webhook
from firenet_tf.flight.alerts.webhook import Alert, Webhook
from firenet_tf.flight.live import watch
from firenet_tf.flight.writers.json_lines import JsonLinesWriter
from firenet_tf.video.frame import Frame
from tests.helpers import flight_data
from tests.helpers.predict_runs import (
    REFUSAL_CAUSE,
    generate_frame,
    install_stub_detector,
    read_collection,
    run_predict,
    serve_webhook,
    wait_until,
)
from tests.helpers.stubs import run_cli


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Three photos, each of a separate fire."""
    install_stub_detector(monkeypatch)
    (tmp_path / "card").mkdir()
    for index in range(3):
        flight_data.write_photo(tmp_path / f"card/{index}.jpg", generate_frame(index, (160, 120)), north_m=500 * index)
    return tmp_path / "card"


def start_webhook(url):
    client = Webhook(url, lambda _: None)
    client.start(lambda *_: None)
    return client


@pytest.mark.parametrize("status", [302, 400, 503])
def test_predict_delivers_later_events_and_reports_the_undelivered(card, tmp_path, monkeypatch, status):
    monkeypatch.setattr(webhook, "BACKOFF_S", (600,))
    with serve_webhook(lambda payload: (status if payload["id"] == 1 else 204, {"Location": "/other"})) as receiver:
        result = run_cli("predict", card, "--out", tmp_path / "out", "--webhook", receiver.url)
    expected = {"alert": "event 1 (fire)", "event": 1, "reason": f"HTTP {status}"}
    assert [payload["id"] for payload in receiver.payloads] == [2, 3]
    assert result.exit_code == 1
    assert read_collection(tmp_path / "out")["undelivered_alerts"] == [expected]
    assert "NOT DELIVERED: event 1" in result.stdout
    assert "1 alert not delivered" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("status", [429, 503])
def test_webhook_honors_retry_after_beyond_the_flush_timeout(monkeypatch, status):
    monkeypatch.setattr(webhook, "BACKOFF_S", (0.01, 60))
    monkeypatch.setattr(webhook, "FLUSH_TIMEOUT_S", 0.1)
    available_times = []

    def respond(_):
        available_times.append(time.monotonic() + 1)
        return (204, {}) if time.monotonic() >= available_times[0] else (status, {"Retry-After": "1"})

    with serve_webhook(respond) as receiver:
        client = start_webhook(receiver.url)
        client.send(alert := Alert({"id": 1}, "event 1", 1, "uid"))
        wait_until(lambda: alert.attempt_count)
        client.close(lambda: False)
    assert len(receiver.requests) == 2
    assert client.list_undelivered() == []


def test_webhook_drops_a_retry_that_a_delivered_alert_supersedes(monkeypatch):
    monkeypatch.setattr(webhook, "BACKOFF_S", (600,))
    with serve_webhook(lambda payload: (503 if payload["label"] == "smoke" else 204, {})) as receiver:
        client = start_webhook(receiver.url)
        for event_id, label in (1, "smoke"), (2, "smoke"), (1, "fire"):
            client.send(Alert({"label": label}, label, event_id, str(event_id)))
        client.close(lambda: False)
    assert [alert.event_id for alert in client.list_undelivered()] == [2]


def test_webhook_sends_the_url_credentials_as_basic_auth():
    with serve_webhook() as receiver:
        client = start_webhook(receiver.url.replace("//", "//crew:p%40ss@") + "?key=1")
        client.send(Alert({}, "event 1", 1, "uid"))
        client.close(lambda: False)
    (request,) = receiver.requests
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'crew:p@ss').decode()}"
    assert request.headers["Content-Type"] == "application/json"
    assert request.path == "/alerts?key=1"


def test_webhook_uses_the_proxy_from_the_environment(monkeypatch):
    with serve_webhook() as receiver, serve_webhook() as proxy:
        monkeypatch.setattr(webhook, "getproxies", lambda: {"http": proxy.url.removesuffix("/alerts")})
        monkeypatch.setattr(webhook, "proxy_bypass", lambda _: False)
        client = start_webhook(receiver.url)
        client.send(Alert({}, "event 1", 1, "uid"))
        client.close(lambda: False)
    assert [request.path for request in proxy.requests] == [receiver.url]


def test_predict_reports_a_silent_receiver_without_its_url(card, tmp_path, monkeypatch):
    monkeypatch.setattr(webhook, "FLUSH_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/s3cret"
        result = run_cli("predict", card, "--out", tmp_path / "out", "--webhook", url)
    assert [alert["event"] for alert in read_collection(tmp_path / "out")["undelivered_alerts"]] == [1, 2, 3]
    assert "s3cret" not in result.output


def test_predict_keeps_the_events_when_overlays_cannot_be_written(card, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/overlays").write_text("not a directory")
    result = run_cli("predict", card, "--out", tmp_path / "out")
    lines, events = flight_data.read_results(tmp_path / "out")
    assert result.exit_code == 2
    assert [line["overlay"] for line in lines] == [None] * 3
    assert len(events) == 3
    assert "Not saved" in (tmp_path / "out/report.html").read_text()


def test_predict_alerts_on_a_full_disk_and_resumes_afterwards(card, tmp_path, monkeypatch):
    append = JsonLinesWriter.append

    def append_until_full(writer, record):
        if "regions" in record and writer.position.size:
            raise OSError(28, "No space left on device")
        append(writer, record)

    with serve_webhook() as receiver:
        arguments = ["predict", card, "--out", tmp_path / "out", "--webhook", receiver.url]
        with monkeypatch.context() as patch:
            patch.setattr(JsonLinesWriter, "append", append_until_full)
            result = run_cli(*arguments)
        assert result.exit_code == 2
        assert "EVENT 3" in result.stdout
        assert "No space left" in result.stderr
        assert run_cli(*arguments, "--resume").exit_code == 0
    assert [payload["id"] for payload in receiver.payloads] == [1, 2, 3]
    assert len(flight_data.read_results(tmp_path / "out")[0]) == 3


def test_watch_alerts_when_frames_stay_unusable_and_when_they_recover(tmp_path, monkeypatch):
    """The frame at 1 s is a gap too short for an alert; those from 4 s to 8 s are an outage."""
    install_stub_detector(monkeypatch)
    timeouts_s = []

    def create_stream(url, duration_s, timeout_s, *_, **__):
        timeouts_s.append(timeout_s)
        images = (generate_frame(index, is_refused=index == 2 or 8 <= index <= 16) for index in range(22))
        frames = (Frame(index, index / 2, av.VideoFrame.from_ndarray(rgb, "rgb24")) for index, rgb in enumerate(images))
        return SimpleNamespace(read_items=lambda: frames, start_time=0)

    monkeypatch.setattr(watch, "StreamReader", create_stream)
    with serve_webhook() as receiver:
        result = run_cli("predict", "rtsp://127.0.0.1/stub", "--out", tmp_path, "--webhook", receiver.url)
    lost, recovered = receiver.payloads
    assert timeouts_s == [math.inf]
    assert (lost["status"], lost["cause"], lost["gap"]) == ("lost", REFUSAL_CAUSE, {"from_s": 3.5, "to_s": None})
    assert (recovered["status"], recovered["gap"]) == ("recovered", {"from_s": 3.5, "to_s": 8.5})
    assert lost["type"] == "StreamStatus"
    assert not {"id", "geometry", "properties", "features"} & set(lost)
    assert "ALERT: stream recovered" in result.stdout
    assert len(read_collection(tmp_path)["not_examined"]) == 2
    assert result.exit_code == 1


@pytest.mark.parametrize(("scheme", "expected_count"), [("rtsps", 1), ("rtsp", 0)])
def test_predict_passes_ca_file_to_a_tls_stream_only(tmp_path, monkeypatch, scheme, expected_count):
    install_stub_detector(monkeypatch)
    ca_file = tmp_path / "ca.pem"
    ca_file.touch()
    ca_files = []

    def create_reader(address, *_):
        ca_files.append(address.ca_file)
        return SimpleNamespace(read_items=list)

    monkeypatch.setattr(watch, "StreamReader", create_reader)
    run_cli("predict", f"{scheme}://127.0.0.1/stub", "--out", tmp_path / "out", "--ca-file", ca_file)
    assert ca_files == [ca_file] * expected_count


def test_webhook_alert_has_the_picture_and_an_id_that_is_unique_across_runs(card, tmp_path):
    with serve_webhook() as receiver:
        for _ in range(2):
            run_cli("predict", card / "0.jpg", "--out", tmp_path / "out", "--webhook", receiver.url)
    first, second = receiver.payloads
    picture = (tmp_path / "out" / second["properties"]["picture"]).read_bytes()
    assert first["id"] == second["id"] == 1
    assert first["uid"] != second["uid"]
    assert second["image"] == f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"


def test_predict_delivers_the_alerts_of_an_earlier_run_once(card, tmp_path, monkeypatch):
    monkeypatch.setattr(webhook, "FLUSH_TIMEOUT_S", 0.3)
    clear_photo = flight_data.write_photo(tmp_path / "clear.jpg", generate_frame(0))
    with serve_webhook(lambda _: (503, {})) as receiver:
        options = ["--out", tmp_path / "out", "--webhook", receiver.url]
        assert run_cli("predict", card, *options).exit_code == 1
        monkeypatch.setattr(webhook, "FLUSH_TIMEOUT_S", 6)
        receiver.respond = lambda _: (204, {})
        for _ in range(2):
            assert run_cli("predict", clear_photo, *options).exit_code == 0
    assert sorted(payload["id"] for payload in receiver.payloads) == [1, 2, 3]


def test_predict_raises_no_alert_in_an_exclusion_zone_and_keeps_the_event(card, tmp_path):
    corners = [flight_data.offset_to_lat_lon(*offset)[::-1] for offset in [(-50, -50), (-50, 50), (50, 50), (50, -50)]]
    zones = tmp_path / "chimney.geojson"
    zones.write_text(json.dumps({"type": "Polygon", "coordinates": [[*corners, corners[0]]]}))
    with serve_webhook() as receiver:
        run = run_predict(tmp_path, card, "--webhook", receiver.url, "--exclude", zones)
    assert [payload["id"] for payload in receiver.payloads] == [2, 3]
    assert [bool(event["excluded_by"]) for event in run.events] == [True, False, False]
