"""An HTTP server on loopback that answers only its own pages."""

from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from firenet_tf.errors import InputError

HOST = "127.0.0.1"
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port: int, handler_class: type[LoopbackHandler]) -> None:
        """A `port` of 0 takes any free one. Raise `InputError` if `port` is in use."""
        try:
            super().__init__((HOST, port), handler_class)
        except OSError as error:
            raise InputError(f"cannot listen on {HOST}:{port}: {error.strerror}; give another port") from error
        self.url = f"http://{HOST}:{self.server_port}/"


class LoopbackHandler(BaseHTTPRequestHandler):
    server: LoopbackServer
    timeout = 60

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def is_own_origin(self) -> bool:
        """Checking `Host` defeats DNS rebinding. Another site may link to the main page, and do nothing else."""
        host = self.headers.get("Host", "")
        is_main_page = self.command == "GET" and self.path.partition("?")[0] == "/"
        is_link = is_main_page and self.headers.get("Sec-Fetch-Dest") == "document"
        return (
            host in (f"{HOST}:{self.server.server_port}", f"localhost:{self.server.server_port}")
            and self.headers.get("Origin") in (None, f"http://{host}")
            and (is_link or self.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin"))
        )

    def send_text(self, status: HTTPStatus, text: str) -> None:
        self.send_content(status, "text/plain; charset=utf-8", text.encode(errors="replace"))

    def send_content(self, status: HTTPStatus, media_type: str, content: bytes) -> None:
        self.send_headers(status, media_type, len(content), {})
        self.wfile.write(content)

    def send_headers(self, status: HTTPStatus, media_type: str, length: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": media_type,
            "Content-Length": length,
            **SECURITY_HEADERS,
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
