"""Reads the camera's pose from MISB ST 0601 (UAS Datalink Local Set) KLV packets in an MPEG transport stream."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from firenet_tf.errors import InputError
from firenet_tf.geo.pose import validate_gps_fix
from firenet_tf.geo.rotation import build_rotation
from firenet_tf.telemetry.pose_history import AttitudeSample, PoseHistory, PositionSample
from firenet_tf.video.reader import open_container
from firenet_tf.video.timeline import Timeline

UNIVERSAL_KEY = bytes.fromhex("060e2b34020b01010e01030101000000")
CHECKSUM_PREFIX = b"\x01\x02"
MAX_PAYLOAD_BYTES = 65_536
MAX_PACKETS_PER_PAYLOAD = 16
DEFAULT_LAG_S = 0.25
"""KLV is multiplexed with the frames that it describes, so only the encoder's skew remains, in either direction."""
MAX_AGE_S = 2.0
ITEM_LIFETIME_S = 30.0
"""ST 0107 lets a sender omit an unchanged item for this long."""
MAX_CLOCK_SKEW_S = 5.0


class _Item(NamedTuple):
    """An integer of `size` bytes that maps linearly to `low`..`high`. It is signed if the range is symmetric."""

    name: str
    size: int
    low: float
    high: float


_ITEMS_BY_TAG = {
    5: _Item("platform_heading", 2, 0, 360),
    6: _Item("platform_pitch", 2, -20, 20),
    7: _Item("platform_roll", 2, -50, 50),
    13: _Item("lat", 4, -90, 90),
    14: _Item("lon", 4, -180, 180),
    15: _Item("altitude_m", 2, -900, 19_000),
    16: _Item("field_of_view", 2, 0, 180),
    18: _Item("sensor_azimuth", 4, 0, 360),
    19: _Item("sensor_elevation", 4, -180, 180),
    20: _Item("sensor_roll", 4, 0, 360),
    21: _Item("slant_range_m", 4, 0, 5_000_000),
    25: _Item("center_elevation_m", 2, -900, 19_000),
    75: _Item("ellipsoid_height_m", 2, -900, 19_000),
    78: _Item("center_ellipsoid_height_m", 2, -900, 19_000),
    90: _Item("platform_pitch", 4, -90, 90),
    91: _Item("platform_roll", 4, -90, 90),
}


def parse_klv(payload: bytes) -> Iterator[dict[str, float | None]]:
    """Yield the items of each intact packet in `payload`, by name. None means that the sender marks it as unknown."""
    start = -1
    payload = payload[:MAX_PAYLOAD_BYTES]
    for _ in range(MAX_PACKETS_PER_PAYLOAD):
        start = payload.find(UNIVERSAL_KEY, start + 1)
        if start < 0:
            return
        try:
            yield _parse_packet(payload[start:])
        except ValueError, IndexError:
            continue


def compute_checksum(content: bytes) -> bytes:
    """Return ST 0601's sum of big-endian 16-bit words."""
    return (((sum(content[::2]) << 8) + sum(content[1::2])) & 0xFFFF).to_bytes(2)


class KlvDecoder:
    """Fills `history` from the data packets of one stream. Times are on the video's clock."""

    def __init__(self, max_lag_s: float | None = None, retention_s: float = 60) -> None:
        lag_range_s = -DEFAULT_LAG_S, DEFAULT_LAG_S if max_lag_s is None else max_lag_s
        self.history = PoseHistory(lag_range_s, MAX_AGE_S, retention_s)
        self.has_packets = False
        """Whether any ST 0601 packet has arrived, intact or not."""
        self._items: dict[str, tuple[float, float | None]] = {}
        """The time and the value of each item's latest occurrence."""

    def add_payload(self, payload: bytes, time_s: float | None, video_time_s: float) -> None:
        """`time_s` is the payload's timestamp. Asynchronous KLV has none, and takes that of the video around it."""
        self.has_packets |= UNIVERSAL_KEY in payload
        if time_s is None or abs(time_s - video_time_s) > MAX_CLOCK_SKEW_S:
            time_s = video_time_s
        for packet in parse_klv(payload):
            self._items |= {name: (time_s, value) for name, value in packet.items()}
            values = {
                name: value
                for name, (item_time_s, value) in self._items.items()
                if value is not None and abs(time_s - item_time_s) <= ITEM_LIFETIME_S
            }
            attitude = _build_attitude(values, time_s)
            if attitude:
                self.history.add_attitude(attitude)
            lat, lon = validate_gps_fix(values.get("lat"), values.get("lon"))
            if lat is not None and lon is not None:
                altitude_m = values.get("altitude_m", values.get("ellipsoid_height_m"))
                self.history.add_position(PositionSample(time_s, lat, lon, _get_height_m(values, attitude), altitude_m))


def read_klv_log(path: Path, max_lag_s: float | None = None) -> PoseHistory | None:
    """Return the poses in the transport stream at `path`, by time from its first frame, or None if it has none."""
    import av

    decoder = KlvDecoder(max_lag_s, retention_s=math.inf)
    with open_container(path) as container:
        if container.format.name != "mpegts" or not container.streams.data:
            return None
        try:
            for payload, time_s, video_time_s in _demux_payloads(container):
                decoder.add_payload(payload, time_s, video_time_s)
        except av.FFmpegError:
            pass  # The video reader reports a corrupt end. The poses before it hold.
    if decoder.has_packets and not decoder.history.latest_position:
        raise InputError(f"no KLV packet in {path} has both a correct checksum and a position")
    return decoder.history if decoder.has_packets else None


def _demux_payloads(container: Any) -> Iterator[tuple[bytes, float | None, float]]:
    """Yield each data packet, its time and the video's, with clock restarts removed as the video reader does."""
    video = container.streams.best("video")
    timeline = Timeline()
    start_s = float((video.start_time or 0) * video.time_base)
    video_time_s = 0.0
    shift_s = -start_s
    for packet in container.demux(video, *container.streams.data):
        if packet.stream.type == "data":
            time_s = None if packet.pts is None else float(packet.pts * packet.time_base) + shift_s
            yield bytes(packet), time_s, video_time_s
        elif (original_dts := packet.dts) is not None:
            timeline.rebase_packet(packet)
            shift_s = float((packet.dts - original_dts) * video.time_base) - start_s
            video_time_s = float(packet.dts * video.time_base) - start_s


def _parse_packet(content: bytes) -> dict[str, float | None]:
    """Raise `ValueError` or `IndexError` unless `content` starts with a whole packet whose checksum matches."""
    length, offset = _read_ber_length(content, len(UNIVERSAL_KEY))
    end = offset + length
    if length < 4 or content[end - 4 : end] != CHECKSUM_PREFIX + compute_checksum(content[: end - 2]):
        raise ValueError("the checksum does not match")
    items = {}
    while offset < end:
        tag, offset = _read_ber_oid(content, offset)
        size, offset = _read_ber_length(content, offset)
        items[tag] = content[offset : offset + size]
        offset += size
    if offset != end:
        raise ValueError("an item exceeds the packet")
    # In the order of the tags, so that the full-range angles replace the short ones.
    return {item.name: _decode_item(item, items[tag]) for tag, item in _ITEMS_BY_TAG.items() if tag in items}


def _read_ber_length(content: bytes, offset: int) -> tuple[int, int]:
    """Return the length at `offset`, and the offset after it."""
    if content[offset] < 0x80:
        return content[offset], offset + 1
    end = offset + 1 + content[offset] - 0x80
    return int.from_bytes(content[offset + 1 : end]), end


def _read_ber_oid(content: bytes, offset: int) -> tuple[int, int]:
    """Return the tag at `offset`, and the offset after it."""
    tag = 0
    for index in range(offset, offset + 4):
        tag = tag << 7 | content[index] & 0x7F
        if content[index] < 0x80:
            return tag, index + 1
    raise ValueError("a tag is longer than 4 bytes")


def _decode_item(item: _Item, encoded: bytes) -> float | None:
    if len(encoded) != item.size:
        return None
    if item.low != -item.high:
        return item.low + int.from_bytes(encoded) * (item.high - item.low) / (256**item.size - 1)
    limit = 256**item.size // 2 - 1
    value = int.from_bytes(encoded, signed=True)
    return value * item.high / limit if value >= -limit else None  # The lowest integer means out of range.


def _build_attitude(values: dict[str, float], time_s: float) -> AttitudeSample | None:
    """The sensor's angles are relative to the platform's."""
    try:
        platform = build_rotation(values["platform_heading"], values["platform_pitch"], values["platform_roll"])
        sensor = build_rotation(values["sensor_azimuth"], values["sensor_elevation"], values.get("sensor_roll", 0))
    except KeyError:
        return None
    field_of_view = values.get("field_of_view", 0)
    return AttitudeSample(time_s, platform @ sensor, field_of_view if 0 < field_of_view < 179 else None)


def _get_height_m(values: dict[str, float], attitude: AttitudeSample | None) -> float | None:
    """Return the sensor's height above the ground at the frame's center."""
    for sensor, ground in ("altitude_m", "center_elevation_m"), ("ellipsoid_height_m", "center_ellipsoid_height_m"):
        if sensor in values and ground in values:
            return values[sensor] - values[ground]
    if attitude and values.get("slant_range_m"):
        return values["slant_range_m"] * float(attitude.rotation[2, 0])
    return None
