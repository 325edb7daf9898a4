"""Sends events to TAK as Cursor on Target (CoT), over UDP, TCP or TLS, from a background thread."""

import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from firenet_tf.errors import InputError
from firenet_tf.flight.writers.formatting import describe_heat, sanitize_text

EVENT_TYPE = "b-m-p-s-m"
"""A spot marker, which every TAK client draws."""
UNKNOWN_VALUE = "9999999.0"
COLORS_ARGB = {"fire": "-65536", "hotspot": "-35072", "smoke": "-16711681"}
STALE_AFTER = timedelta(hours=12)
"""About one shift. A fire outlasts the flight that found it."""
REFRESH_INTERVAL_S = 30.0
"""CoT has no acknowledgments, so every event is repeated, for clients that missed it or joined later."""
MAX_REFRESH_COUNT = 200
RETRY_INTERVAL_S = 1.0
TIMEOUT_S = 5.0
FLUSH_TIMEOUT_S = 6.0
TLS_REJECTION_WAIT_S = 0.3
_USAGE = "--cot must be udp://HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT"


def build_cot_message(uid: str, event: Mapping[str, Any]) -> dict[str, Any]:
    """Return what CoT shows of the located `event`, so that two messages are equal unless TAK needs an update."""
    remarks = [
        f"FireNet: {event['label']}, level {event['level']}, within {event['error_m']:.0f} m",
        *describe_heat(event),
        f"source {event['source']}",
    ]
    return {
        "uid": uid,
        "callsign": f"{event['label'].upper()} {event['id']}",
        "remarks": sanitize_text("; ".join(remarks)),
        **{name: event[name] for name in ("id", "label", "lat", "lon", "error_m")},
    }


def format_cot(message: Mapping[str, Any], now: datetime) -> bytes:
    """Return the XML document of a `build_cot_message` result, sent at `now`."""
    error_m = str(message["error_m"])
    times = {"time": _format_time(now), "start": _format_time(now), "stale": _format_time(now + STALE_AFTER)}
    root = Element("event", times, version="2.0", uid=message["uid"], type=EVENT_TYPE, how="m-f")
    position = {name: f"{message[name]:.7f}" for name in ("lat", "lon")}
    SubElement(root, "point", position, hae=UNKNOWN_VALUE, ce=error_m, le=UNKNOWN_VALUE)
    detail = SubElement(root, "detail")
    SubElement(detail, "contact", callsign=message["callsign"])
    SubElement(detail, "color", argb=COLORS_ARGB[message["label"]])
    SubElement(SubElement(detail, "shape"), "ellipse", major=error_m, minor=error_m, angle="360")
    SubElement(detail, "remarks").text = message["remarks"]
    return tostring(root, encoding="utf-8", xml_declaration=True)


class CotSender:
    """Holds the latest message of each event, and sends it until a send succeeds.

    `certificate_file` has the client's PEM certificate and key, which a TAK server requires over TLS.
    """

    def __init__(
        self, url: str, ca_file: Path | None, certificate_file: Path | None, warn: Callable[[str], None]
    ) -> None:
        try:
            address = urlsplit(url)
            self._address = address.hostname or "", address.port or 0
        except ValueError:
            raise InputError(_USAGE) from None
        if address.scheme not in ("udp", "tcp", "tls") or not all(self._address):
            raise InputError(_USAGE)
        self._is_udp = address.scheme == "udp"
        self._tls_context = _create_tls_context(ca_file, certificate_file) if address.scheme == "tls" else None
        self._warn = warn
        self._socket: socket.socket | None = None
        self._condition = threading.Condition()
        self._messages: dict[str, dict[str, Any]] = {}
        self._unsent_uids: dict[str, None] = {}
        self._failure_reason: str | None = None
        self._is_closed = False

    def start(self, on_sent: Callable[[str], None]) -> None:
        """`on_sent` takes the UID of each message that has been sent and not replaced since."""
        threading.Thread(target=self._send_until_closed, args=(on_sent,), daemon=True).start()

    def send(self, message: dict[str, Any], on_queued: Callable[[], None] = lambda: None) -> None:
        """Queue `message`, unless it equals its event's last one. `on_queued` is called before it can be sent."""
        with self._condition:
            if self._messages.get(message["uid"]) != message:
                on_queued()
                self._messages.pop(message["uid"], None)
                self._messages[message["uid"]] = message
                self._unsent_uids[message["uid"]] = None
                self._condition.notify_all()

    def list_undelivered(self) -> list[dict[str, Any]]:
        """Return nothing while the link works, since a queued message is then about to be sent."""
        with self._condition:
            if not (self._failure_reason or self._is_closed):
                return []
            reason = self._failure_reason or "no response"
            messages = [self._messages[uid] for uid in self._unsent_uids]
            return [{"alert": f"CoT of event {item['id']}", "event": item["id"], "reason": reason} for item in messages]

    def close(self, is_aborted: Callable[[], bool]) -> None:
        """Wait up to `FLUSH_TIMEOUT_S` for the queue to empty."""
        deadline = time.monotonic() + FLUSH_TIMEOUT_S
        with self._condition:
            while self._unsent_uids and time.monotonic() < deadline and not is_aborted():
                self._condition.wait(0.1)
            self._is_closed = True
            self._condition.notify_all()

    def _send_until_closed(self, on_sent: Callable[[str], None]) -> None:
        refresh_time = time.monotonic() + REFRESH_INTERVAL_S
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._unsent_uids or self._is_closed, RETRY_INTERVAL_S)
                if self._is_closed:
                    break
                uids = list(self._unsent_uids)
                if time.monotonic() >= refresh_time:
                    refresh_time = time.monotonic() + REFRESH_INTERVAL_S
                    uids = list(dict.fromkeys([*uids, *list(self._messages)[-MAX_REFRESH_COUNT:]]))
                messages = [self._messages[uid] for uid in uids]
            try:
                for message in messages:
                    self._transmit(format_cot(message, datetime.now(UTC)))
                    self._record_success(message, on_sent)
            except OSError as error:
                self._record_failure(error)
                refresh_time = 0  # A dead connection may have accepted earlier messages, and lost them.
                time.sleep(RETRY_INTERVAL_S)
        self._disconnect()

    def _transmit(self, content: bytes) -> None:
        if self._is_udp:
            family, _, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as datagram_socket:
                datagram_socket.sendto(content, address)
            return
        if self._socket is None:
            self._socket = socket.create_connection(self._address, TIMEOUT_S)
            if self._tls_context:
                self._socket = self._tls_context.wrap_socket(self._socket, server_hostname=self._address[0])
                # TLS 1.3 rejects a client's certificate only after the handshake has returned.
                time.sleep(TLS_REJECTION_WAIT_S)
        _discard_input(self._socket)
        self._socket.sendall(content)

    def _record_success(self, message: dict[str, Any], on_sent: Callable[[str], None]) -> None:
        with self._condition:
            self._failure_reason = None
            if message["uid"] in self._unsent_uids and self._messages[message["uid"]] is message:
                del self._unsent_uids[message["uid"]]
                on_sent(message["uid"])
                self._condition.notify_all()

    def _record_failure(self, error: OSError) -> None:
        self._disconnect()
        reason = getattr(error, "verify_message", None) or error.strerror or str(error)
        if not self._failure_reason:
            self._warn(f"CoT did not reach {self._address[0]}: {reason}; it will be retried")
        self._failure_reason = reason

    def _disconnect(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def _discard_input(connection: socket.socket) -> None:
    """A TAK server relays every other client's traffic. Raise `OSError` if it has closed `connection`."""
    connection.setblocking(False)
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while select.select([connection], [], [], 0)[0] and time.monotonic() < deadline:
            if not connection.recv(65_536):
                raise ConnectionResetError("the server closed the connection")
    except ssl.SSLWantReadError:
        pass
    connection.settimeout(TIMEOUT_S)


def _create_tls_context(ca_file: Path | None, certificate_file: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The CAs of TAK's own scripts fail this check.
        if certificate_file:
            context.load_cert_chain(certificate_file, password="")
    except OSError as error:
        raise InputError(
            "--ca-file must be PEM certificates, and --cot-certificate a PEM certificate with its unencrypted key"
        ) from error
    return context


def _format_time(timestamp: datetime) -> str:
    return timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
