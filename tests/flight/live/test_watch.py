"""`firenet predict` as a process, on generated live video and telemetry."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
import urllib3
from playwright.sync_api import expect

from tests.helpers import flight_data
from tests.helpers.live_telemetry import encode_klv, encode_mavlink
from tests.helpers.predict_runs import PROJECT_ROOT, generate_frame, serve_webhook, wait_until
from tests.helpers.report_browser import launch_browser, open_page
from tests.helpers.streams import find_free_port, publish_video, repeat_in_background
from tests.helpers.stubs import run_cli

PAGE_TIMEOUT_MS = 60_000
COUNT_SIRENS_SCRIPT = """
window.sirenCount = 0;
OscillatorNode.prototype.start = () => sirenCount++;
OscillatorNode.prototype.stop = () => {};
"""


def generate_fire_frame(index):
    """From 50 m at nadir, the fire is 10 m east of the drone."""
    return generate_frame(index, (240, 120))


@contextmanager
def run_watch(output_directory, *arguments):
    command = [sys.executable, "-m", "tests.helpers.stub_cli", "predict", "--out", output_directory, *arguments]
    with subprocess.Popen(command, cwd=PROJECT_ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def send_mavlink(port, datagram):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as aircraft,
        repeat_in_background(lambda: aircraft.sendto(datagram, ("127.0.0.1", port))),
    ):
        yield


def test_watch_puts_two_streams_with_their_own_telemetry_on_one_map(tmp_path):
    first_url, second_url = (f"udp://127.0.0.1:{find_free_port()}" for _ in range(2))
    mavlink_port = find_free_port()
    telemetry = ["--telemetry", f"mavlink://127.0.0.1:{mavlink_port}", "--telemetry", "none"]
    with (
        serve_webhook() as receiver,
        send_mavlink(mavlink_port, encode_mavlink(north_m=100)),
        publish_video(first_url, generate_image=generate_fire_frame),
        publish_video(second_url, generate_image=generate_fire_frame, klv_payload=encode_klv(north_m=700)),
        run_watch(tmp_path, first_url, second_url, *telemetry, "--webhook", receiver.url) as process,
    ):
        wait_until(lambda: len({payload["id"] for payload in receiver.payloads if payload.get("geometry")}) == 2)
        process.send_signal(signal.SIGINT)
        process.wait(60)
    events = [feature["properties"] for feature in flight_data.read_results(tmp_path)[1]]
    offsets_m = {event["source"]: flight_data.lat_lon_to_offset(event["lat"], event["lon"]) for event in events}
    assert len(events) == 2
    assert offsets_m == {first_url: pytest.approx((100, 10), abs=1), second_url: pytest.approx((700, 10), abs=1)}


def test_live_view_shows_events_and_every_stop(tmp_path):
    stream_url = f"udp://127.0.0.1:{find_free_port()}"
    mavlink_port = find_free_port()
    arguments = [stream_url, "--telemetry", f"mavlink://127.0.0.1:{mavlink_port}", "--view", "0"]
    with (
        launch_browser() as browser,
        open_page(browser) as page,
        run_watch(tmp_path, *arguments) as process,
        ExitStack() as video,
        ExitStack() as telemetry,
    ):
        page_url = process.stdout.readline().split()[-1]
        page.add_init_script(COUNT_SIRENS_SCRIPT)
        page.goto(page_url)
        status = page.locator("#status")
        expect(status).to_contain_text("waiting for video", timeout=PAGE_TIMEOUT_MS)
        page.click("#sound")
        assert urllib3.request("GET", f"{page_url}state.json", headers={"Origin": "http://127.0.0.1:1"}).status == 403

        telemetry.enter_context(send_mavlink(mavlink_port, encode_mavlink()))
        video.enter_context(publish_video(stream_url, generate_image=generate_fire_frame))
        expect(status).to_contain_text("NEW: Fire 1", timeout=PAGE_TIMEOUT_MS)
        expect(page.locator(".pin.fire")).to_be_visible()
        expect(page.locator(".frame img")).to_have_js_property("naturalWidth", 320)
        expect(page.locator("#events")).to_contain_text(", 7.0001")
        wait_until(lambda: page.evaluate("sirenCount") > 1)
        page.click("#acknowledge")
        expect(status).to_have_text("Watching · events: 1", timeout=PAGE_TIMEOUT_MS)

        telemetry.close()
        expect(status).to_contain_text("TELEMETRY STOPPED", timeout=PAGE_TIMEOUT_MS)
        video.close()
        expect(page.locator(".stopped")).to_contain_text("NOT EXAMINED", timeout=PAGE_TIMEOUT_MS)
        process.kill()
        expect(status).to_contain_text("NOT WATCHING", timeout=PAGE_TIMEOUT_MS)
    assert json.loads((tmp_path / "events.geojson").read_text())["features"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["a.jpg", "--view"], "--view requires a live stream"),
        (["--view", "a.jpg"], "--view requires a live stream"),
        (["a.jpg", "--telemetry", "mavlink://127.0.0.1:1"], "0 streams and 1 --telemetry"),
        (["rtsp://127.0.0.1:1/a", "--listen"], "--listen requires"),
        (["a.jpg", "--cot", "http://127.0.0.1:1"], "--cot must be"),
    ],
)
def test_predict_rejects_a_live_option_that_cannot_work(tmp_path, arguments, expected):
    result = run_cli("predict", "--out", tmp_path / "out", *arguments)
    assert result.exit_code == 2
    assert expected in result.stderr
    assert not (tmp_path / "out").exists()
