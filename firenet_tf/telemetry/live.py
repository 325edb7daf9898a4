"""Opens the live telemetry that `--telemetry` names."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from firenet_tf.errors import InputError
from firenet_tf.telemetry import dji_cloud, mavlink
from firenet_tf.telemetry.pose_history import PoseHistory

DEFAULT_MAX_LAG_S = 2.0
MAX_TELEMETRY_DELAY_S = 0.2
"""Telemetry has a delay too, so it may be behind a fast video link."""
_USAGE = (
    "--telemetry must be mavlink://HOST:PORT[/SYSTEM_ID] or mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/SERIAL]"
    ", with / ? # in a password written as %2F %3F %23"
)
_PATH_PATTERNS = {"mavlink": r"(/\d{1,3})?/?", "mqtt": r"(/[\w-]+)?/?", "mqtts": r"(/[\w-]+)?/?"}


@contextmanager
def open_live_telemetry(
    url: str, max_lag_s: float | None, ca_file: Path | None, warn: Callable[[str], None]
) -> Iterator[PoseHistory]:
    """Listen at `url` during the block. The history's times are from `time.monotonic`."""
    address = _parse_address(url)
    lag_range_s = -MAX_TELEMETRY_DELAY_S, DEFAULT_MAX_LAG_S if max_lag_s is None else max_lag_s
    listener: mavlink.MavlinkListener | dji_cloud.DjiCloudListener
    if address.scheme == "mavlink":
        history = PoseHistory(lag_range_s, mavlink.MAX_AGE_S)
        system_id = address.path.strip("/")
        decoder = mavlink.MavlinkDecoder(history, int(system_id) if system_id else None, warn)
        listener = mavlink.MavlinkListener(address.hostname or "", address.port or 14550, decoder)
    else:
        history = PoseHistory(lag_range_s, dji_cloud.MAX_AGE_S)
        listener = dji_cloud.DjiCloudListener(address, ca_file, dji_cloud.DjiOsdDecoder(history, warn), warn)
    with closing(listener):
        yield history


def _parse_address(url: str) -> SplitResult:
    """The error never quotes `url`, which may have a password."""
    try:
        address = urlsplit(url)
        is_valid = address.hostname and address.port != 0 and not (address.query or address.fragment)
        if is_valid and re.fullmatch(_PATH_PATTERNS[address.scheme], address.path):
            return address
    except ValueError, KeyError:
        pass
    raise InputError(_USAGE)
