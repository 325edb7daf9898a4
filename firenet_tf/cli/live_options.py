"""The options of `firenet predict` for live streams and alerts."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from firenet_tf.cli.output import print_warning
from firenet_tf.errors import InputError
from firenet_tf.flight.sources import Source
from firenet_tf.telemetry.live import open_live_telemetry
from firenet_tf.telemetry.pose_history import PoseHistory
from firenet_tf.video.connection import TLS_PORTS, StreamAddress

DEFAULT_VIEW_PORT = 8090
MAX_STREAM_COUNT = 16
NO_TELEMETRY = "none"


def _build_stream_option(help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="Live streams", **settings)


def _build_alert_option(help_text: str, **settings: Any) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Alerts", **settings)


Duration = Annotated[float | None, _build_stream_option("Stop after this many seconds.", min=0.1)]
ReconnectTimeout = Annotated[
    float, _build_stream_option("Seconds to wait for a lost stream.", "--patience", min=0, show_default="no limit")
]
CaFile = Annotated[Path | None, _build_stream_option("PEM certificates to trust for TLS.", exists=True, dir_okay=False)]
Listen = Annotated[
    bool, _build_stream_option("Accept a push at each rtmp:// address, instead of connecting to it.", "--listen")
]
Telemetry = Annotated[
    list[str] | None,
    _build_stream_option(
        f"mavlink://HOST:PORT or mqtt://HOST:PORT; once for each stream, in order, or '{NO_TELEMETRY}'.", metavar="URL"
    ),
]
VideoLag = Annotated[
    float | None,
    _build_stream_option(
        "The most seconds by which video may lag its telemetry.", min=0, max=30, show_default="2; 0.25 for KLV"
    ),
]
ViewPort = Annotated[
    int | None,
    _build_stream_option(
        f"Serve a live page on loopback, by default on port {DEFAULT_VIEW_PORT}.",
        "--view",
        min=0,
        max=65535,
        metavar="[PORT]",
    ),
]
WebhookUrl = Annotated[str | None, _build_alert_option("A URL to POST each alert to.", envvar="FIRENET_WEBHOOK")]
CotUrl = Annotated[
    str | None, _build_alert_option("Send located events to TAK: udp://, tcp:// or tls://HOST:PORT.", metavar="URL")
]
CotCertificate = Annotated[
    Path | None,
    _build_alert_option("A PEM client certificate and key for --cot tls://.", exists=True, dir_okay=False),
]


class PredictCommand(TyperCommand):
    """Lets `--view` stand without a value, which Typer has no setting for."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        completed = [
            f"--view={DEFAULT_VIEW_PORT}" if argument == "--view" and not following.isdecimal() else argument
            for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
        ]
        return super().parse_args(context, completed)


def check_streams(streams: Sequence[Source], telemetry_urls: Sequence[str], listen: bool, has_view: bool) -> None:
    """Raise `InputError` for an option that would have no effect on `streams`."""
    if len(streams) > MAX_STREAM_COUNT:
        raise InputError(f"at most {MAX_STREAM_COUNT} streams can be watched at once, not {len(streams)}")
    if telemetry_urls and len(telemetry_urls) != len(streams):
        raise InputError(
            f"there are {len(streams)} streams and {len(telemetry_urls)} --telemetry options; give one for each "
            f"stream, in order, with '{NO_TELEMETRY}' for a stream that has none"
        )
    if listen and not any(stream.url.startswith("rtmp://") for stream in streams):
        raise InputError("--listen requires an rtmp:// address; udp:// always listens, and srt:// with ?mode=listener")
    if has_view and not streams:
        raise InputError("--view requires a live stream; for files, open report.html")
    for stream in streams:
        StreamAddress(stream.url).check_support()


def check_tls_options(urls: Sequence[str], ca_file: Path | None, cot_certificate: Path | None) -> None:
    """`urls` are those of the streams, the telemetry and CoT."""
    schemes = {url.partition("://")[0].lower() for url in urls}
    if ca_file and schemes.isdisjoint([*TLS_PORTS, "mqtts", "tls"]):
        raise InputError("--ca-file requires an rtsps://, rtmps://, https://, mqtts:// or tls:// address")
    if cot_certificate and "tls" not in schemes:
        raise InputError("--cot-certificate requires --cot tls://HOST:PORT")


def open_telemetry(
    urls: Sequence[str], max_lag_s: float | None, ca_file: Path | None, stack: ExitStack
) -> list[PoseHistory | None]:
    """Return a history for each of `urls`, which `stack` closes. Equal URLs share one."""
    warn_once = cache(print_warning)
    histories = {
        url: stack.enter_context(open_live_telemetry(url, max_lag_s, ca_file, warn_once))
        for url in dict.fromkeys(urls)
        if url != NO_TELEMETRY
    }
    return [histories.get(url) for url in urls]
