import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest

from firenet_tf.app.server import create_server

BUNDLE = {"index.html": b"<p>page", "model.tflite": b"model", "vendor/litert.js": b"script"}


def request_path(url_path):
    """Return the status and the body of a GET request to a new server for `BUNDLE`."""
    with create_server(BUNDLE, "127.0.0.1", 0) as server:
        threading.Thread(target=server.handle_request).start()
        with closing(HTTPConnection("127.0.0.1", server.server_port)) as client:
            client.request("GET", url_path)
            response = client.getresponse()
            return response.status, response.read()


@pytest.mark.parametrize(("url_path", "expected_body"), [("/", b"<p>page"), ("/model.tflite?v=1", b"model")])
def test_server_returns_bundle_file(url_path, expected_body):
    assert request_path(url_path) == (200, expected_body)


@pytest.mark.parametrize("url_path", ["/../pyproject.toml", "/%2e%2e/README.md", "/vendor/"])
def test_server_returns_404_outside_bundle(url_path):
    status, _ = request_path(url_path)
    assert status == 404
