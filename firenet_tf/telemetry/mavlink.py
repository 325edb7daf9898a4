"""Reads the camera's pose from the MAVLink messages of PX4 and ArduPilot. Nothing is ever sent."""

import math
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from firenet_tf.errors import InputError
from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.pose import validate_gps_fix
from firenet_tf.geo.rotation import build_rotation
from firenet_tf.telemetry.pose_history import AttitudeSample, PoseHistory, PositionSample
from firenet_tf.utils.typing import FloatArray

MAX_AGE_S = 3.0
MAX_HEADING_AGE_S = 1.5
MAX_FIELD_OF_VIEW_AGE_S = 10.0
MAX_JUMP_M = 50.0
MAX_SPEED_M_S = 60.0
"""A position further from the last than these allow is another aircraft's, with the same system ID."""
MAX_DATAGRAM_BYTES = 2048
MAX_CPU_FRACTION = 0.2
"""The fraction of one core for parsing. In a flood the other datagrams are dropped, so detection keeps its speed."""
UNKNOWN_HEADING = 65_535
YAW_LOCK = 16
YAW_IN_VEHICLE_FRAME = 32
YAW_IN_EARTH_FRAME = 64
ATTITUDE_MESSAGES = ("GIMBAL_DEVICE_ATTITUDE_STATUS", "MOUNT_ORIENTATION", "MOUNT_STATUS", "CAMERA_FOV_STATUS")
"""The messages that give the camera's attitude, the preferred first."""


class MavlinkDecoder:
    """Fills `history` from the aircraft with `system_id`, or else from the first one that sends a position."""

    def __init__(self, history: PoseHistory, system_id: int | None, warn: Callable[[str], None]) -> None:
        from pymavlink.dialects.v20 import ardupilotmega

        self._dialect = ardupilotmega
        self._history = history
        self._system_id = system_id
        self._warn = warn
        self._has_warned = False
        self._host: str | None = None
        self._foreign_sender: tuple[str, int] | None = None
        """The address whose latest position was another aircraft's."""
        self._heading: tuple[float, float] = (-math.inf, 0)
        """The time and the degrees of the airframe's latest heading."""
        self._field_of_view: tuple[float, float | None] = (-math.inf, None)
        self._gimbal: tuple[float, tuple[int, int, int]] = (-math.inf, (0, 0, 0))
        """The time of the latest attitude, and its message priority, component ID and device ID."""

    def add_datagram(self, datagram: bytes, sender: tuple[str, int], time_s: float) -> None:
        """A new parser reads each datagram, so that a truncated packet cannot consume the next one."""
        parser = self._dialect.MAVLink(None)
        parser.robust_parsing = True
        try:
            messages = parser.parse_buffer(datagram) or []
        except Exception:  # pymavlink raises several built-in types for malformed text fields.
            return
        for message in messages:
            if not self._is_own_aircraft(message, sender[0]):
                continue
            if message.get_type() == "GLOBAL_POSITION_INT":
                self._add_position(message, sender, time_s)
            elif sender != self._foreign_sender:
                self._add_message(message, time_s)

    def _is_own_aircraft(self, message: Any, host: str) -> bool:
        system_id = message.get_srcSystem()
        if message.get_type() == "GLOBAL_POSITION_INT":
            if self._host is None and self._system_id in (None, system_id):
                self._system_id = system_id
                self._host = host
            elif system_id != self._system_id and not self._has_warned:
                self._has_warned = True
                self._warn(
                    f"--telemetry follows MAVLink system {self._system_id} and ignores system {system_id}; "
                    "to choose, end the address in /SYSTEM_ID"
                )
        return (system_id, host) == (self._system_id, self._host)

    def _add_message(self, message: Any, time_s: float) -> None:
        match message.get_type():
            case "ATTITUDE" if message.get_srcComponent() <= 1 and math.isfinite(message.yaw):
                self._heading = time_s, math.degrees(message.yaw)
            case "HOME_POSITION":
                lat, lon = validate_gps_fix(message.latitude / 1e7, message.longitude / 1e7)
                if lat is not None and lon is not None:
                    self._history.takeoff_position = lat, lon
            case "GIMBAL_DEVICE_ATTITUDE_STATUS":
                frame_flags = message.flags & (YAW_IN_VEHICLE_FRAME | YAW_IN_EARTH_FRAME)
                is_earth_frame = frame_flags == YAW_IN_EARTH_FRAME if frame_flags else bool(message.flags & YAW_LOCK)
                self._add_attitude(message, _convert_quaternion(message.q), is_earth_frame, time_s)
            case "MOUNT_ORIENTATION" if all(map(math.isfinite, (message.yaw, message.pitch, message.roll))):
                self._add_attitude(message, build_rotation(message.yaw, message.pitch, message.roll), False, time_s)
            case "MOUNT_STATUS":
                angles_deg = np.divide([message.pointing_c, message.pointing_a, message.pointing_b], 100)
                self._add_attitude(message, build_rotation(*angles_deg), False, time_s)
            case "CAMERA_FOV_STATUS":
                if 0 < message.hfov < 179:
                    self._field_of_view = time_s, message.hfov
                self._add_attitude(message, _convert_quaternion(message.q), True, time_s)

    def _add_position(self, message: Any, sender: tuple[str, int], time_s: float) -> None:
        lat, lon = validate_gps_fix(message.lat / 1e7, message.lon / 1e7)
        if lat is None or lon is None:
            return
        if latest := self._history.latest_position:
            limit_m = MAX_JUMP_M + MAX_SPEED_M_S * (time_s - latest.time_s)
            if compute_distance_m((latest.lat, latest.lon), (lat, lon)) > limit_m:
                self._foreign_sender = sender
                return
        if sender == self._foreign_sender:
            self._foreign_sender = None
        if message.hdg != UNKNOWN_HEADING:
            self._heading = time_s, message.hdg / 100
        self._history.add_position(PositionSample(time_s, lat, lon, message.relative_alt / 1000, message.alt / 1000))

    def _add_attitude(self, message: Any, rotation: FloatArray | None, is_earth_frame: bool, time_s: float) -> None:
        """Use one gimbal and its best message type, until that goes stale."""
        if rotation is None:
            return
        priority = ATTITUDE_MESSAGES.index(message.get_type())
        gimbal = priority, message.get_srcComponent(), getattr(message, "gimbal_device_id", 0)
        last_time_s, last_gimbal = self._gimbal
        if gimbal != last_gimbal and priority >= last_gimbal[0] and time_s - last_time_s <= MAX_AGE_S:
            return
        if not is_earth_frame:
            heading_time_s, heading_deg = self._heading
            if time_s - heading_time_s > MAX_HEADING_AGE_S:
                return
            rotation = build_rotation(heading_deg, 0, 0) @ rotation
        self._gimbal = time_s, gimbal
        field_of_view_time_s, field_of_view_deg = self._field_of_view
        is_current = time_s - field_of_view_time_s <= MAX_FIELD_OF_VIEW_AGE_S
        self._history.add_attitude(AttitudeSample(time_s, rotation, field_of_view_deg if is_current else None))


class MavlinkListener:
    """Feeds `decoder` from a UDP socket, on a background thread, with times from `time.monotonic`."""

    def __init__(self, host: str, port: int, decoder: MavlinkDecoder) -> None:
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((host, port))
        except OSError as error:
            self._socket.close()
            raise InputError(
                f"cannot listen for MAVLink on {host}:{port}: {error.strerror}; the address must be this computer's"
            ) from error
        self._socket.settimeout(0.2)
        self._decoder = decoder
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._receive_datagrams, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._socket.close()

    def _receive_datagrams(self) -> None:
        excess_cpu_s = 0.0
        last_time_s = time.monotonic()
        while not self._closed.is_set():
            try:
                datagram, (host, port, *_) = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
            except OSError:
                continue
            time_s = time.monotonic()
            excess_cpu_s = max(excess_cpu_s - MAX_CPU_FRACTION * (time_s - last_time_s), 0)
            last_time_s = time_s
            # Dropping, and not waiting, keeps the socket's queue empty, so that no stale pose is taken for new.
            if excess_cpu_s < MAX_CPU_FRACTION:
                start_cpu_s = time.thread_time()
                self._decoder.add_datagram(datagram, (host, port), time_s)
                excess_cpu_s += time.thread_time() - start_cpu_s


def _convert_quaternion(quaternion: Sequence[float]) -> FloatArray | None:
    """Return the rotation matrix of `quaternion` (w, x, y, z), or None unless it has unit length."""
    norm = math.hypot(*quaternion)
    if not 0.9 < norm < 1.1:
        return None
    w, x, y, z = np.divide(quaternion, norm)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross
