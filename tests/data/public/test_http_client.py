import socket

import pytest

from firenet_tf import InputError
from firenet_tf.data.public import http_client
from firenet_tf.data.public.http_client import HttpClient

CONTENT = b"complete content"


@pytest.fixture
def file_url(mirror_server):
    (mirror_server.directory / "a.bin").write_bytes(CONTENT)
    return f"{mirror_server.url}/a.bin"


@pytest.fixture
def refusing_url():
    """A URL at a loopback port that this test has bound, and that does not listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/a.bin"


@pytest.fixture
def pauses_s(monkeypatch):
    """The duration of each pause. The clock advances only by these."""
    durations_s = []
    monkeypatch.setattr(http_client, "monotonic", lambda: sum(durations_s))
    monkeypatch.setattr(HttpClient, "_sleep", lambda _, duration_s: durations_s.append(duration_s))
    return durations_s


@pytest.mark.parametrize("fault", ["truncate", 403, 503])
def test_fetch_content_retries_transient_fault(mirror_server, file_url, fault):
    mirror_server.faults.append(fault)
    assert HttpClient().fetch_content(file_url) == CONTENT
    assert mirror_server.requested_names == ["a.bin", "a.bin"]


@pytest.mark.parametrize(
    ("fault", "request_count", "message"), [(404, 1, "HTTP 404"), (503, 4, "HTTP 503"), ("truncate", 4, "Incomplete")]
)
def test_fetch_content_reports_persistent_fault(mirror_server, file_url, fault, request_count, message):
    mirror_server.faults += [fault] * 10
    with pytest.raises(InputError, match=message):
        HttpClient().fetch_content(file_url)
    assert len(mirror_server.requested_names) == request_count


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_s"),
    [(429, "3600", 3600), (403, "60", 60), (503, "7", 7), (429, "soon", 1), (429, "Wed, 21 Oct 2015 07:28:00 GMT", 1)],
)
def test_fetch_content_honors_retry_after(mirror_server, file_url, pauses_s, status, retry_after, expected_s):
    mirror_server.faults.append((status, {"Retry-After": retry_after}))
    assert HttpClient().fetch_content(file_url) == CONTENT
    assert pauses_s == [expected_s]


def test_fetch_content_backs_off_for_over_an_hour(mirror_server, file_url, pauses_s):
    mirror_server.faults += [429] * 22
    assert HttpClient().fetch_content(file_url) == CONTENT
    assert pauses_s == [1, 1, 2, 4, 8, 16, 32, 64, 128, 256, *[300] * 12]


def test_fetch_content_resets_timeout_after_success(mirror_server, file_url, pauses_s):
    client = HttpClient()
    for _ in range(3):
        mirror_server.faults.append((429, {"Retry-After": "3600"}))
        client.fetch_content(file_url)
    assert pauses_s == [3600] * 3


@pytest.mark.parametrize(("retry_after", "expected_pauses_s"), [("3000", [3000, 3000]), ("86400", [])])
def test_fetch_content_times_out_on_rate_limit(mirror_server, file_url, pauses_s, retry_after, expected_pauses_s):
    mirror_server.faults += [(429, {"Retry-After": retry_after})] * 5
    with pytest.raises(InputError, match="lasts over 120 minutes"):
        HttpClient().fetch_content(file_url)
    assert pauses_s == expected_pauses_s


@pytest.mark.usefixtures("mirror_server")
def test_fetch_content_reports_refused_connection(refusing_url):
    with pytest.raises(InputError, match=r"cannot download .*refused"):
        HttpClient().fetch_content(refusing_url)


@pytest.mark.usefixtures("file_url")
def test_fetch_content_uses_proxy_from_environment(mirror_server, refusing_url, monkeypatch):
    monkeypatch.setenv("http_proxy", mirror_server.url)
    monkeypatch.setenv("no_proxy", "")
    assert HttpClient().fetch_content(refusing_url) == CONTENT
