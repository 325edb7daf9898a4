"""Downloads files over pooled HTTP connections, with retries and a pause for rate limits."""

import threading
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from time import monotonic
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from firenet_tf.errors import InputError
from firenet_tf.utils.console import console

CONNECTION_COUNT = 8
TIMEOUT_S = 30
RATE_LIMIT_TIMEOUT_S = 2 * 3600
"""The longest time without a successful response. GitHub resets its quotas hourly."""
MIN_PAUSE_S = 1
MAX_BACKOFF_S = 300


class _TransientRetry(urllib3.Retry):
    """Leaves a response with `Retry-After` to `HttpClient`, which pauses all threads for it."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        return not has_retry_after and super().is_retry(method, status_code)


RETRY_POLICY = _TransientRetry(
    total=3, backoff_factor=1, status_forcelist=(403, 408, 500, 502, 503, 504), raise_on_status=False
)


class HttpClient:
    """Thread-safe. A rate-limited response pauses the requests of every thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cancel_event = threading.Event()
        self._resume_time = 0.0
        self._rate_limit_start_time: float | None = None

    def fetch_content(self, url: str) -> bytes:
        """Return the body of `url`. Connection errors, truncated bodies and transient statuses are retried."""
        while True:
            while (remaining_s := self._resume_time - monotonic()) > 0:
                self._sleep(remaining_s)
            response = _send_request(url)
            if response.status == HTTPStatus.OK:
                with self._lock:
                    self._rate_limit_start_time = None
                return response.data
            message = f"cannot download {url}: HTTP {response.status} {response.reason}"
            if not _is_rate_limited(response):
                raise InputError(message)
            if not self._schedule_pause(_parse_retry_after(response)):
                raise InputError(f"{message}, and the rate limit lasts over {RATE_LIMIT_TIMEOUT_S // 60} minutes")

    def cancel_pauses(self) -> None:
        """Make each current and future pause raise `InputError`, so that the threads can be joined."""
        self._cancel_event.set()

    def _sleep(self, duration_s: float) -> None:
        if self._cancel_event.wait(duration_s):
            raise InputError("the download was cancelled")

    def _schedule_pause(self, retry_after_s: float | None) -> bool:
        """Pause for `retry_after_s`, or with exponential backoff. Return False if that would exceed the timeout."""
        with self._lock:
            now = monotonic()
            if self._rate_limit_start_time is None:
                self._rate_limit_start_time = now
            elapsed_s = now - self._rate_limit_start_time
            pause_s = max(min(elapsed_s, MAX_BACKOFF_S) if retry_after_s is None else retry_after_s, MIN_PAUSE_S)
            if elapsed_s + pause_s > RATE_LIMIT_TIMEOUT_S:
                return False
            if self._resume_time <= now:
                console.print(f"The server is rate-limiting the download; retrying in {pause_s:,.0f} s")
            self._resume_time = max(self._resume_time, now + pause_s)
            return True


def _send_request(url: str) -> urllib3.BaseHTTPResponse:
    try:
        pool = _get_connection_pool(_find_proxy_url(url))
        return pool.request("GET", url, retries=RETRY_POLICY, timeout=TIMEOUT_S)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        reason = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) else error
        raise InputError(f"cannot download {url}: {reason}") from error


def _is_rate_limited(response: urllib3.BaseHTTPResponse) -> bool:
    """GitHub signals a rate limit with 429, or with 403 and one of these headers."""
    has_limit_header = "Retry-After" in response.headers or response.headers.get("X-RateLimit-Remaining") == "0"
    is_transient = response.status in RETRY_POLICY.status_forcelist
    return response.status == HTTPStatus.TOO_MANY_REQUESTS or (is_transient and has_limit_header)


def _parse_retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    """Return the seconds of the `Retry-After` header, or None if it is missing or invalid."""
    with suppress(urllib3.exceptions.InvalidHeader):
        return RETRY_POLICY.get_retry_after(response)
    return None


def _find_proxy_url(url: str) -> str | None:
    """Return the proxy for `url` from `https_proxy`, `no_proxy` and the like, which urllib3 does not read."""
    parsed_url = urllib3.util.parse_url(url)
    proxy_url = getproxies().get(parsed_url.scheme or "http")
    if not proxy_url or proxy_bypass(parsed_url.netloc or ""):
        return None
    return proxy_url if "://" in proxy_url else f"http://{proxy_url}"


@cache
def _get_connection_pool(proxy_url: str | None) -> urllib3.PoolManager:
    if proxy_url is None:
        return urllib3.PoolManager(maxsize=CONNECTION_COUNT)
    credentials = urllib3.util.parse_url(proxy_url).auth
    proxy_headers = urllib3.make_headers(proxy_basic_auth=credentials and unquote(credentials))
    return urllib3.ProxyManager(proxy_url, proxy_headers=proxy_headers, maxsize=CONNECTION_COUNT)
