"""Reads the camera's pose from the OSD messages of DJI's Cloud API, over MQTT. Nothing is ever published."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote

from pydantic import BaseModel, FiniteFloat, ValidationError

from firenet_tf.geo.pose import validate_gps_fix
from firenet_tf.geo.rotation import build_rotation
from firenet_tf.telemetry.pose_history import AttitudeSample, PoseHistory, PositionSample

MAX_AGE_S = 5.0
"""Aircraft report every 2 s."""
MAX_MESSAGE_BYTES = 65_536
MAX_RECONNECT_DELAY_S = 2
KEEPALIVE_S = 10
_PAYLOAD_INDEX = re.compile(r"\d+-\d+-\d+")


class _Gimbal(BaseModel):
    gimbal_yaw: FiniteFloat
    gimbal_pitch: FiniteFloat
    gimbal_roll: FiniteFloat = 0


class _Aircraft(BaseModel, extra="allow"):
    latitude: FiniteFloat
    longitude: FiniteFloat
    elevation: FiniteFloat
    """Meters above the take-off point. A dock or a controller reports a position too, but not this."""
    height: FiniteFloat | None = None
    """Meters above the ellipsoid."""


class _Message(BaseModel):
    data: _Aircraft


class DjiOsdDecoder:
    """Fills `history` from the first aircraft that sends a position."""

    def __init__(self, history: PoseHistory, warn: Callable[[str], None]) -> None:
        self._history = history
        self._warn = warn
        self._topic: str | None = None
        self._has_warned = False

    def add_message(self, topic: str, payload: bytes, time_s: float) -> None:
        if len(payload) > MAX_MESSAGE_BYTES or (self._has_warned and topic != self._topic):
            return
        try:
            aircraft = _Message.model_validate_json(payload).data
        except ValidationError:
            return
        lat, lon = validate_gps_fix(aircraft.latitude, aircraft.longitude)
        if lat is None or lon is None:
            return
        self._topic = self._topic or topic
        if topic != self._topic:
            self._has_warned = True
            self._warn(f"--telemetry follows {self._topic} and ignores {topic}; to choose, end the address in /SERIAL")
            return
        self._history.add_position(PositionSample(time_s, lat, lon, aircraft.elevation, aircraft.height))
        if gimbal := _find_gimbal(aircraft.model_extra or {}):
            rotation = build_rotation(gimbal.gimbal_yaw, gimbal.gimbal_pitch, gimbal.gimbal_roll)
            self._history.add_attitude(AttitudeSample(time_s, rotation))


class DjiCloudListener:
    """Feeds `decoder` from the broker at `address`, on a background thread, and reconnects after every outage."""

    def __init__(
        self, address: SplitResult, ca_file: Path | None, decoder: DjiOsdDecoder, warn: Callable[[str], None]
    ) -> None:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        host = address.hostname or ""
        uses_tls = address.scheme == "mqtts"
        topic = f"thing/product/{address.path.strip('/') or '+'}/osd"

        def handle_connect(client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
            if reason.is_failure:
                warn(f"The MQTT broker at {host} refused the connection: {reason}")
            else:
                client.subscribe(topic)

        def handle_message(_client: Client, _data: Any, message: Any) -> None:
            if not message.retain:  # A retained message may be of any age.
                decoder.add_message(message.topic, message.payload, time.monotonic())

        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_connect = handle_connect
        self._client.on_message = handle_message
        self._client.on_connect_fail = lambda *_: warn(f"The MQTT broker at {host} is unreachable; it will be retried")
        self._client.reconnect_delay_set(1, MAX_RECONNECT_DELAY_S)
        if address.username:
            self._client.username_pw_set(unquote(address.username), unquote(address.password or ""))
        if uses_tls:
            self._client.tls_set(ca_certs=str(ca_file) if ca_file else None)
        self._client.connect_async(host, address.port or (8883 if uses_tls else 1883), KEEPALIVE_S)
        self._client.loop_start()

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()


def _find_gimbal(properties: dict[str, Any]) -> _Gimbal | None:
    """Return the main gimbal. Its key is `type-subtype-position`, or it is an element of a `payload` list."""
    keys = sorted(filter(_PAYLOAD_INDEX.fullmatch, properties), key=lambda key: key.rpartition("-")[2])
    candidates = [properties[key] for key in keys]
    for name in "payload", "payloads":
        if isinstance(properties.get(name), list):
            candidates += properties[name]
    for candidate in candidates:
        try:
            return _Gimbal.model_validate(candidate)
        except ValidationError:
            continue
    return None
