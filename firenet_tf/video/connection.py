"""Opens one connection to a live stream, and explains why one fails."""

import atexit
import ipaddress
import shutil
import socket
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from firenet_tf.errors import InputError
from firenet_tf.video.frame import DECODER_OPTIONS

STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "udp", "srt", "http", "https")
TLS_PORTS = {"rtsps": 322, "rtmps": 443, "https": 443}
READ_TIMEOUT_S = 5.0
"""A stream that gives no intact frame for this long is lost."""
CONNECT_TIMEOUT_S = 10.0
SRT_IDLE_TIMEOUT_S = 20
SRT_PROGRAM = "srt-live-transmit"
"""PyAV's FFmpeg is built without SRT."""
_COMMON_OPTIONS = {"tls_verify": "1", "analyzeduration": "500000", "fpsprobesize": "0", **DECODER_OPTIONS}
_OPTIONS_BY_SCHEME = {
    "rtsp": {"rtsp_flags": "prefer_tcp"},
    "rtmp": {"rtmp_live": "live"},
    "udp": {"overrun_nonfatal": "1", "buffer_size": "4194304", "format_whitelist": "mpegts,h264,hevc"},
    "http": {"live_start_index": "-1", "protocol_whitelist": "http,https,tcp,tls,crypto"},
}


@dataclass(frozen=True)
class StreamAddress:
    url: str
    ca_file: Path | None = None
    """PEM certificates to trust for TLS."""
    accepts_push: bool = False
    """Whether to listen at an `rtmp://` address, as a server, instead of connecting to it."""

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0]

    @property
    def is_listener(self) -> bool:
        """Whether the sender starts the connection, so that silence is no sign of a wrong address."""
        return self.scheme == "udp" or self._is_rtmp_server or (self.scheme == "srt" and "mode=listener" in self.url)

    @property
    def _is_rtmp_server(self) -> bool:
        return self.accepts_push and self.scheme == "rtmp"

    def check_support(self) -> None:
        """Raise `InputError` if the protocol needs a program that is not installed."""
        if self.scheme == "srt" and not shutil.which(SRT_PROGRAM):
            raise InputError(f"srt:// needs {SRT_PROGRAM} on PATH: install srt-tools (Debian) or srt (Homebrew, conda)")

    @contextmanager
    def open_container(self) -> Iterator[Any]:
        """Yield the PyAV container of one connection."""
        import av

        if self.scheme == "srt":
            with _run_srt_receiver(self.url, self.is_listener) as process:
                # After a rejected call, the program can hang instead of exiting.
                watchdog = threading.Timer(CONNECT_TIMEOUT_S, process.kill)
                watchdog.daemon = True
                if not self.is_listener:
                    watchdog.start()
                with av.open(process.stdout, format="mpegts", options=_COMMON_OPTIONS) as container:
                    watchdog.cancel()
                    yield container
            return
        plain_scheme = self.scheme.removesuffix("s") if self.scheme in TLS_PORTS else self.scheme
        options = _COMMON_OPTIONS | _OPTIONS_BY_SCHEME[plain_scheme]
        if self.ca_file:
            options["ca_file"] = str(self.ca_file)
        if self._is_rtmp_server:
            options["listen"] = "1"
        if self.scheme == "udp":  # Without it, FFmpeg listens on every interface, whatever the host is.
            options |= _get_udp_interface(self.url)
        with av.open(self.url, options=options, timeout=(CONNECT_TIMEOUT_S, READ_TIMEOUT_S)) as container:
            yield container

    def diagnose_failure(self) -> str | None:
        """Return a better explanation of a failed connection than FFmpeg's, if there is one."""
        if self.scheme == "srt":
            return "there is no SRT connection; check the address, and any passphrase (10 to 79 characters)"
        return self._diagnose_tls()

    def _diagnose_tls(self) -> str | None:
        """Repeat the TLS handshake to find why it fails, since FFmpeg reports only an I/O error."""
        try:
            address = urlsplit(self.url)
            if address.scheme not in TLS_PORTS or not address.hostname:
                return None
            try:
                context = ssl.create_default_context(cafile=self.ca_file)
            except OSError:
                return f"the CA file {self.ca_file} is unreadable, or has no PEM certificate"
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # FFmpeg accepts what only this flag rejects.
            port = address.port or TLS_PORTS[address.scheme]
            with socket.create_connection((address.hostname, port), READ_TIMEOUT_S) as connection:
                context.wrap_socket(connection, server_hostname=address.hostname).close()
        except ssl.SSLCertVerificationError as error:
            hint = "" if self.ca_file else "; to trust it, give its certificate or its CA's with --ca-file"
            return f"its TLS certificate was rejected ({error.verify_message}){hint}"
        except ssl.SSLError as error:
            return f"the TLS handshake failed ({error.reason})"
        except OSError, ValueError:
            return None
        return None


def _get_udp_interface(url: str) -> dict[str, str]:
    """Return the option that binds the socket to the URL's host, unless that is a multicast group."""
    host = urlsplit(url).hostname or "0.0.0.0"
    is_multicast = ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0]).is_multicast
    return {} if is_multicast else {"localaddr": host}


@contextmanager
def _run_srt_receiver(url: str, is_listener: bool) -> Iterator[subprocess.Popen[bytes]]:
    """Yield a process whose stdout is the transport stream. Its log is discarded, since it may quote the passphrase."""
    # It exits unless it connects in time, and later when the pipe closes, so that it cannot outlive a killed FireNet.
    # Only a listener cancels this timeout when it connects: a caller would be cut off in the middle of its stream.
    timeout_options = [f"-timeout:{SRT_IDLE_TIMEOUT_S}", "-timeout-mode:1"] if is_listener else []
    command = [SRT_PROGRAM, "-quiet", "-autoreconnect:no", *timeout_options, url, "file://con"]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        atexit.register(process.kill)  # The reading thread is a daemon, and may be blocked on the pipe at exit.
        try:
            yield process
        finally:
            process.kill()
            atexit.unregister(process.kill)
