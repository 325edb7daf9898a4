"""Posts alerts to a URL from a background thread, so that a failing receiver never delays detection."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, LocationParseError, NewConnectionError, SSLError
from urllib3.util import Url, parse_url

from firenet_tf.errors import InputError

BACKOFF_S = (0.5, 1, 2, 4, 8, 15, 30, 60)
"""The last delay repeats until the run ends."""
MIN_RETRY_INTERVAL_S = 0.1
"""After any failed attempt, which bounds the load on a receiver that is down."""
REQUEST_TIMEOUT_S = 5
FLUSH_TIMEOUT_S = 6
MAX_FLUSH_RETRY_AFTER_S = 30
RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(eq=False)
class Alert:
    payload: dict[str, Any]
    description: str
    event_id: int | None
    """None for a stream's status, and for an event of an earlier run."""
    subject: str
    """An event's UID or a stream's name. A delivered alert supersedes the pending earlier ones on its subject."""
    failure_reason: str = "no response yet"
    attempt_count: int = 0
    due_time: float = 0
    """The `time.monotonic` of the next attempt. First attempts have 0, and so precede all retries."""
    has_retry_after: bool = False


type CompletionHandler = Callable[[Alert, bool, bool], None]
"""Takes an alert that will not be tried again, whether it was delivered, and whether none on its subject is pending."""


class Webhook:
    """Each alert has its own retry schedule. The URL is often a secret, so messages show only its host."""

    def __init__(self, url: str, warn: Callable[[str], None]) -> None:
        try:
            parts = parse_url(url)
        except LocationParseError:
            parts = Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.port == 0:
            raise InputError("--webhook must be an http:// or https:// URL")
        self._url = parts._replace(auth=None).url
        self._host = parts.host
        self._headers = urllib3.make_headers(basic_auth=unquote(parts.auth or ""), basic_auth_encoding="utf-8")
        self._pool = _create_pool(parts)
        self._warn = warn
        self._on_completed: CompletionHandler = lambda *_: None
        self._condition = threading.Condition()
        self._pending: list[Alert] = []
        self._rejected: list[Alert] = []
        self._paused_until = 0.0
        self._next_retry_time = 0.0
        self._last_delivery_time = 0.0
        self._is_closed = False

    def start(self, on_completed: CompletionHandler) -> None:
        self._on_completed = on_completed
        threading.Thread(target=self._deliver_alerts, daemon=True).start()

    def send(self, alert: Alert, on_queued: Callable[[], None] = lambda: None) -> None:
        """Queue `alert`. `on_queued` is called before it can be sent, and never during a completion handler."""
        with self._condition:
            on_queued()
            self._pending.append(alert)
            self._condition.notify_all()

    def list_undelivered(self) -> list[Alert]:
        with self._condition:
            return [*self._rejected, *self._pending]

    def close(self, is_aborted: Callable[[], bool]) -> None:
        """Wait until no alert is pending, or none has been delivered for `FLUSH_TIMEOUT_S`.

        A `Retry-After` that expires within `MAX_FLUSH_RETRY_AFTER_S` extends the wait.
        """
        start_time = time.monotonic()
        with self._condition:
            deadline = start_time + FLUSH_TIMEOUT_S
            while self._pending and not is_aborted():
                for alert in self._pending:
                    if alert.has_retry_after and alert.due_time <= start_time + MAX_FLUSH_RETRY_AFTER_S:
                        deadline = max(deadline, alert.due_time + REQUEST_TIMEOUT_S)
                deadline = max(deadline, self._last_delivery_time + FLUSH_TIMEOUT_S)
                if max(time.monotonic(), min(alert.due_time for alert in self._pending)) > deadline:
                    break
                self._condition.wait(0.1)
            self._is_closed = True
            self._condition.notify_all()

    def _deliver_alerts(self) -> None:
        while alert := self._wait_for_due_alert():
            try:
                response = self._pool.request(
                    "POST", self._url, json=alert.payload, headers=self._headers, redirect=False, preload_content=False
                )
                response.close()
            except (HTTPError, OSError) as error:
                self._record_failure(alert, _describe_connection_error(error), is_retryable=True)
            else:
                self._handle_response(alert, response)
        self._pool.clear()

    def _wait_for_due_alert(self) -> Alert | None:
        with self._condition:
            while not self._is_closed:
                alert = min(self._pending, key=lambda alert: alert.due_time, default=None)
                if not alert:
                    self._condition.wait()
                    continue
                start_time = max(alert.due_time, self._next_retry_time) if alert.attempt_count else 0
                delay_s = max(start_time, self._paused_until) - time.monotonic()
                if delay_s <= 0:
                    return alert
                self._condition.wait(delay_s)
            return None

    def _handle_response(self, alert: Alert, response: urllib3.BaseHTTPResponse) -> None:
        with self._condition:
            if self._is_closed:
                return
            if 200 <= response.status < 300:
                index = self._pending.index(alert)
                self._pending[: index + 1] = [
                    earlier for earlier in self._pending[:index] if earlier.subject != alert.subject
                ]
                self._complete_alert(alert, is_delivered=True)
                self._last_delivery_time = time.monotonic()
                self._condition.notify_all()
                return
            retry_after_s = 0.0
            with suppress(InvalidHeader, ValueError, OverflowError):
                retry_after_s = urllib3.Retry().get_retry_after(response) or 0
            if response.status == HTTPStatus.TOO_MANY_REQUESTS:  # A rate limit applies to every alert.
                self._paused_until = time.monotonic() + min(retry_after_s, BACKOFF_S[-1])
            is_retryable = response.status >= 500 or response.status in RETRYABLE_CLIENT_ERRORS
        self._record_failure(alert, f"HTTP {response.status}", is_retryable, retry_after_s)

    def _complete_alert(self, alert: Alert, is_delivered: bool) -> None:
        is_latest = all(pending.subject != alert.subject for pending in self._pending)
        self._on_completed(alert, is_delivered, is_latest)

    def _record_failure(self, alert: Alert, reason: str, is_retryable: bool, retry_after_s: float = 0) -> None:
        with self._condition:
            backoff_s = BACKOFF_S[min(alert.attempt_count, len(BACKOFF_S) - 1)]
            alert.attempt_count += 1
            alert.failure_reason = reason
            alert.due_time = time.monotonic() + max(backoff_s, retry_after_s)
            alert.has_retry_after = retry_after_s > 0
            self._next_retry_time = time.monotonic() + MIN_RETRY_INTERVAL_S
            if not is_retryable:
                self._pending.remove(alert)
                self._rejected.append(alert)
                self._complete_alert(alert, is_delivered=False)
            if alert.attempt_count == 1 and not self._is_closed:
                outcome = "; it will be retried" if is_retryable else ""
                self._warn(f"{alert.description} did not reach {self._host}: {reason}{outcome}")
            self._condition.notify_all()


def _create_pool(target: Url) -> urllib3.PoolManager:
    """Use the proxy that the environment names for `target`, if any."""
    proxy_url = getproxies().get(target.scheme or "")
    if not proxy_url or proxy_bypass(target.netloc or ""):
        return urllib3.PoolManager(retries=False, timeout=REQUEST_TIMEOUT_S)
    try:
        proxy = parse_url(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth or ""))
        return urllib3.ProxyManager(proxy.url, proxy_headers=headers, retries=False, timeout=REQUEST_TIMEOUT_S)
    except HTTPError:
        raise InputError(f"{target.scheme}_proxy must be an http:// or https:// URL for --webhook") from None


def _describe_connection_error(error: Exception) -> str:
    """Never the exception's message, which may contain the URL."""
    if isinstance(error, SSLError):
        return "the TLS handshake failed"
    return "the connection failed" if isinstance(error, NewConnectionError) else "no response"
