"""Serves the live view on loopback: the page, its state as JSON, and each stream's outlined frames."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from firenet_tf.flight.live.state import StreamState
from firenet_tf.imaging.drawing import draw_outlines
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.utils.http import LoopbackHandler, LoopbackServer

WEB_DIRECTORY = Path(__file__).parents[2] / "web"
ASSET_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
ASSET_NAMES = ("live.html", "live.js", "live.css", "map.js", "map.css", "vendor/leaflet.js", "vendor/leaflet.css")
FRAME_QUALITY = 70
MAX_TOTAL_FPS = 15
"""The view's frame rate, summed over all streams. Encoding more would take time from detection."""
FRAME_WAIT_S = 0.5


class LiveViewServer(LoopbackServer):
    def __init__(self, port: int, states: Sequence[StreamState]) -> None:
        super().__init__(port, _Handler)
        self.states = states
        self.list_events: Callable[[], list[dict[str, Any]]] = list

    @contextmanager
    def serve_events(self, list_events: Callable[[], list[dict[str, Any]]]) -> Iterator[None]:
        """Serve during the block, with the events that `list_events` returns."""
        self.list_events = list_events
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()


class _Handler(LoopbackHandler):
    server: LiveViewServer

    def do_GET(self) -> None:
        name = self.path.partition("?")[0].removeprefix("/") or "live.html"
        frame_match = re.fullmatch(r"frames/(\d{1,2})\.jpg", name)
        with suppress(ConnectionError, TimeoutError):
            if not self.is_own_origin():
                self.send_text(HTTPStatus.FORBIDDEN, f"only the page at {self.server.url} may make requests")
            elif name in ASSET_NAMES:
                path = WEB_DIRECTORY / name
                self.send_content(HTTPStatus.OK, f"{ASSET_TYPES[path.suffix]}; charset=utf-8", path.read_bytes())
            elif name == "state.json":
                state = {
                    "streams": [item.to_dict() for item in self.server.states],
                    "events": self.server.list_events(),
                }
                self.send_content(HTTPStatus.OK, "application/json", json.dumps(state).encode())
            elif frame_match and int(frame_match[1]) < len(self.server.states):
                self._send_frame(self.server.states[int(frame_match[1])])
            else:
                self.send_text(HTTPStatus.NOT_FOUND, "there is no such page")

    def _send_frame(self, state: StreamState) -> None:
        """Wait for a new frame, so that the page may request them back to back."""
        previous = state.wait_for_view(None, 0)
        time.sleep(len(self.server.states) / MAX_TOTAL_FPS)
        view = state.wait_for_view(previous, FRAME_WAIT_S)
        if view is None or view is previous:
            self.send_content(HTTPStatus.NO_CONTENT, "image/jpeg", b"")
        else:
            image = draw_outlines(view.result.preview, view.result.detections)
            self.send_content(HTTPStatus.OK, "image/jpeg", encode_jpeg(image, FRAME_QUALITY))
