import threading
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from firenet_tf.data.public import checksums, download, http_client


@dataclass
class MirrorServer:
    directory: Path
    url: str = ""
    requested_names: list[str] = field(default_factory=list)
    """The file name of each request."""
    faults: list[int | str | tuple[int, dict[str, str]]] = field(default_factory=list)
    """What replaces each of the next responses: an HTTP status, a status with headers, or "truncate"."""


@pytest.fixture
def mirror_server(tmp_path, monkeypatch):
    """A loopback file server at `FIRENET_CORPUS_URL`. It also answers as an HTTP proxy, from the same files."""
    mirror = MirrorServer(tmp_path / "mirror")
    mirror.directory.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.path = urlsplit(self.path).path
            mirror.requested_names.append(self.path.rpartition("/")[2])
            fault = mirror.faults.pop(0) if mirror.faults else None
            if fault is None:
                super().do_GET()
            elif fault == "truncate":
                with self.send_head() as file:
                    self.wfile.write(file.read(1))
            elif isinstance(fault, tuple):
                status, headers = fault
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
            else:
                self.send_error(fault)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=mirror.directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        mirror.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("FIRENET_CORPUS_URL", mirror.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(http_client, "RETRY_POLICY", http_client.RETRY_POLICY.new(backoff_factor=0))
        yield mirror
        server.shutdown()


@pytest.fixture
def mirror_checksums(mirror_server, monkeypatch):
    """Pins each file to its content on `mirror_server`, in place of the real source's."""

    def get_blob_id(source, path):
        source_path = unquote(urlsplit(download.get_source_urls()[source]).path).lstrip("/")
        return checksums.compute_blob_id((mirror_server.directory / source_path / path).read_bytes())

    monkeypatch.setattr(download, "get_pinned_blob_id", get_blob_id)
