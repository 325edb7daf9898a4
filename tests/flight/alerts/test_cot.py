import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest
from lxml import etree

from firenet_tf.flight.alerts import cot
from tests.helpers import flight_data
from tests.helpers.predict_runs import generate_frame, run_predict, wait_until
from tests.helpers.streams import find_free_port, write_certificate

pytestmark = pytest.mark.usefixtures("stub_detector")


@contextmanager
def serve_cot(port=0, tls_context=None):
    """Yield the port and the list of received events. Each connection is closed after its first event."""
    events = []

    def receive_events():
        while server.fileno() >= 0:
            with suppress(OSError):
                connection = server.accept()[0]
                with tls_context.wrap_socket(connection, server_side=True) if tls_context else connection as peer:
                    content = b""
                    while b"</event>" not in content and (chunk := peer.recv(4096)):
                        content += chunk
                    events.append(etree.fromstring(content[: content.index(b"</event>") + 8]))

    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(0.05)
        threading.Thread(target=receive_events, daemon=True).start()
        yield server.getsockname()[1], events


@pytest.fixture
def photo(tmp_path):
    return flight_data.write_photo(tmp_path / "<b>&.jpg", generate_frame(0, (160, 120)))


def test_predict_sends_each_located_event_and_its_updates_over_udp(tmp_path, photo):
    larger = flight_data.write_photo(
        tmp_path / "larger.jpg", flight_data.generate_ground_image(320, 240, (160, 120, 50))
    )
    unlocated = flight_data.write_photo(tmp_path / "far.jpg", generate_frame(2, (60, 60)), north_m=900, yaw=None)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        run = run_predict(tmp_path, photo, larger, unlocated, "--cot", f"udp://127.0.0.1:{receiver.getsockname()[1]}")
        messages = []
        with suppress(BlockingIOError):
            while datagram := receiver.recv(4096, socket.MSG_DONTWAIT):
                messages.append(etree.fromstring(datagram))
    event, _ = run.events
    first, last = messages
    point = {name: float(value) for name, value in last.find("point").items()}
    assert first.get("uid") == last.get("uid")
    assert (point["lat"], point["lon"], point["ce"]) == (event["lat"], event["lon"], event["error_m"])
    assert float(first.find("point").get("ce")) < point["ce"]
    assert float(last.find("detail/shape/ellipse").get("major")) == event["error_m"]
    assert datetime.fromisoformat(last.get("time")) < datetime.now(UTC) < datetime.fromisoformat(last.get("stale"))
    assert "<b>&.jpg" in last.findtext("detail/remarks")


def test_predict_sends_cot_that_an_earlier_run_could_not(tmp_path, photo, monkeypatch):
    port = find_free_port()
    with monkeypatch.context() as patch:
        patch.setattr(cot, "FLUSH_TIMEOUT_S", 0.2)
        failed = run_predict(tmp_path, photo, "--cot", f"tcp://127.0.0.1:{port}")
    assert failed.exit_code == 1
    assert "NOT DELIVERED: CoT of event 1" in failed.stdout
    clear_photo = flight_data.write_photo(tmp_path / "clear.jpg", generate_frame(0))
    with serve_cot(port) as (_, events):
        assert run_predict(tmp_path, clear_photo, "--cot", f"tcp://127.0.0.1:{port}").exit_code == 0
        wait_until(lambda: events)
    assert float(events[0].find("point").get("lat")) == failed.events[0]["lat"]
    assert not list((tmp_path / "out/.outbox/cot").iterdir())


def test_cot_sender_reconnects_after_the_server_closes(monkeypatch):
    monkeypatch.setattr(cot, "RETRY_INTERVAL_S", 0.05)
    monkeypatch.setattr(cot, "MAX_REFRESH_COUNT", 1)
    event = {"label": "fire", "level": 2, "lat": 1, "lon": 2, "error_m": 3, "source": "a"}
    with serve_cot() as (port, events):
        sender = cot.CotSender(f"tcp://127.0.0.1:{port}", None, None, print)
        sender.start(lambda _: None)
        for uid in "first", "second":
            sender.send(cot.build_cot_message(uid, event | {"id": 1}))
            wait_until(lambda uid=uid: uid in [message.get("uid") for message in events])
        sender.close(lambda: True)
    assert [message.get("uid") for message in events[:2]] == ["first", "second"]


@pytest.mark.parametrize("omitted_option", [None, "--ca-file", "--cot-certificate"])
def test_predict_sends_cot_over_tls_only_with_mutual_trust(tmp_path, photo, monkeypatch, omitted_option):
    monkeypatch.setattr(cot, "FLUSH_TIMEOUT_S", 1 if omitted_option else 6)
    server_certificate, server_key = write_certificate(tmp_path)
    client_certificate, client_key = write_certificate(tmp_path, "client")
    (tmp_path / "client.pem").write_bytes(client_certificate.read_bytes() + client_key.read_bytes())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_certificate, server_key)
    context.load_verify_locations(client_certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    options = {"--ca-file": server_certificate, "--cot-certificate": tmp_path / "client.pem"}
    arguments = [f"{name}={value}" for name, value in options.items() if name != omitted_option]
    with serve_cot(tls_context=context) as (port, events):
        run = run_predict(tmp_path, photo, "--cot", f"tls://127.0.0.1:{port}", *arguments)
        wait_until(lambda: events or omitted_option)
    assert run.exit_code == (1 if omitted_option else 0)
    assert len(events) == (0 if omitted_option else 1)
