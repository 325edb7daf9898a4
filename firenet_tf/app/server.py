"""An HTTP server for an `AssetBundle`. It serves from memory, so no request path reaches the file system."""

import ssl
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from typing import Any

from firenet_tf.app.bundle import AssetBundle
from firenet_tf.errors import InputError

# On Windows, the `mimetypes` module takes the type of .js from the registry, where it may be wrong.
MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".wasm": "application/wasm",
    ".webmanifest": "application/manifest+json",
    ".png": "image/png",
    ".jpg": "image/jpeg",
}
REQUEST_TIMEOUT_S = 60


class BundleServer(ThreadingHTTPServer):
    """Serves `bundle` at `address`, a host and a port."""

    request_queue_size = 64

    def __init__(self, address: tuple[str, int], bundle: AssetBundle) -> None:
        super().__init__(address, _BundleRequestHandler)
        self.bundle = bundle

    def handle_error(self, *_: Any) -> None:
        """Ignore clients that disconnect, or that do not trust the certificate yet."""


class _BundleRequestHandler(BaseHTTPRequestHandler):
    server: BundleServer
    timeout = REQUEST_TIMEOUT_S

    def do_HEAD(self) -> None:
        self._send_headers()

    def do_GET(self) -> None:
        self.wfile.write(self._send_headers())

    def log_message(self, *_: Any, **__: Any) -> None:
        """Keep no access log."""

    def _send_headers(self) -> bytes:
        """Send the status and the headers for the requested file, and return the body that remains to be sent."""
        url_path = self.path.partition("?")[0].removeprefix("/") or "index.html"
        content = self.server.bundle.get(url_path)
        if content is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return b""
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", MEDIA_TYPES.get(PurePosixPath(url_path).suffix, "application/octet-stream"))
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-cache")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        return content


def create_server(
    bundle: AssetBundle, host: str, port: int, certificate_path: Path | None = None, key_path: Path | None = None
) -> BundleServer:
    """Return a server for `bundle` that is bound to `host` and `port` (0 for a free one), and not yet serving.

    It uses HTTPS if the PEM file `certificate_path` is given. `key_path` is needed unless that file contains the key.
    Raises `InputError` if the certificate is invalid or the address is unavailable.
    """
    ssl_context = _create_ssl_context(certificate_path, key_path) if certificate_path else None
    try:
        server = BundleServer((host, port), bundle)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}; give another --host or --port") from error
    if ssl_context:
        # Each request's thread does its own handshake, so that a slow client does not block the others.
        server.socket = ssl_context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return server


def _create_ssl_context(certificate_path: Path, key_path: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate_path, key_path)
    except ssl.SSLError as error:
        raise InputError(f"{certificate_path} and its key must be a matching pair, in PEM format") from error
    return context
