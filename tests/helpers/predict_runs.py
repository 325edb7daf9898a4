"""Inputs, stubs and a webhook receiver for the tests of `firenet predict`."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from firenet_tf import Detector
from firenet_tf.cli import predict
from firenet_tf.errors import UnusableImageError
from tests.helpers import flight_data
from tests.helpers.stubs import run_cli

PROJECT_ROOT = Path(__file__).parents[2]
REFUSAL_CAUSE = "the lens is <covered>"


def generate_frame(index, *fires, is_refused=False):
    """Return 320×240 ground that shakes and has sensor noise. `StubDetector` refuses an image by its blue channel."""
    rgb = np.roll(flight_data.generate_ground_image(320, 240), index % 3, axis=1)
    rgb[..., 1] = rgb[..., 1] // 4 * 3 + np.random.default_rng(index).integers(0, 60, (240, 320), np.uint8)
    for center in fires:
        cv2.circle(rgb, center, 14, (255, 60, 0), cv2.FILLED)
    if is_refused:
        rgb[..., 0] = np.flip(rgb[..., 1]) // 2  # With two channels alone, it would lie on a thermal palette.
        rgb[..., 2] = 255
    return rgb


def write_clip(path, frame_count, fire_indices=(), refused_indices=()):
    """Write ten frames a second."""
    frames = [
        generate_frame(index, *[(160, 120)] * (index in fire_indices), is_refused=index in refused_indices)
        for index in range(frame_count)
    ]
    return flight_data.write_video(path, frames)


class StubDetector(Detector):
    """Takes red for fire, and raises `refusal` for a blue image."""

    def __init__(self, state):
        super().__init__(flight_data.RedChannelRunner(), tiles=False)
        self._state = state

    def detect(self, rgb, *args, **kwargs):
        self._state.images.append(rgb.shape)
        if rgb[..., 2].mean() > 200:
            raise self._state.refusal
        return super().detect(rgb, *args, **kwargs)


def install_stub_detector(monkeypatch):
    """Return the state that all instances share: `images` has an entry for each call, and `refusal` may be set."""
    state = SimpleNamespace(images=[], refusal=UnusableImageError(REFUSAL_CAUSE))
    monkeypatch.setattr(predict, "Detector", lambda *_, **__: StubDetector(state))
    return state


def run_predict(parent_directory, *arguments, fps=30):
    """Run `firenet predict` into `parent_directory / "out"`. Return its console output, lines and event properties."""
    directory = parent_directory / "out"
    result = run_cli("predict", *arguments, "--out", directory, "--fps", fps)
    lines, features = flight_data.read_results(directory)
    return SimpleNamespace(
        exit_code=result.exit_code,
        stdout=result.stdout,
        stderr=result.stderr,
        directory=directory,
        lines=lines,
        events=[feature["properties"] for feature in features],
    )


def read_collection(output_directory):
    return json.loads((output_directory / "events.geojson").read_text())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def serve_webhook(respond=lambda payload: (204, {})):
    """Serve on loopback. `receiver.respond` maps a payload to a status and headers; `payloads` has the accepted."""
    receiver = SimpleNamespace(respond=respond, payloads=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            receiver.requests.append(SimpleNamespace(payload=payload, headers=self.headers, path=self.path))
            status, headers = receiver.respond(payload)
            if status < 300:
                receiver.payloads.append(payload)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}/alerts"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            server.shutdown()
