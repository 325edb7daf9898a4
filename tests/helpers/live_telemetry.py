"""Generated KLV, MAVLink and DJI Cloud API messages."""

import json
import struct

import numpy as np
from pymavlink.dialects.v20 import common as mavlink
from pymavlink.quaternion import QuaternionBase

from tests.helpers.flight_data import offset_to_lat_lon

YAW_IN_VEHICLE_FRAME = 32


def encode_klv(north_m=0, east_m=0, height_m=50, heading=0, platform_roll=0, azimuth=0, elevation=-90, fov=43.6):
    """Return an ST 0601 packet over ground at 400 m."""
    lat, lon = offset_to_lat_lon(north_m, east_m)
    items = {
        5: struct.pack(">H", round(heading / 360 * 65_535)),
        6: struct.pack(">h", 0),
        7: struct.pack(">h", round(platform_roll / 50 * 32_767)),
        13: struct.pack(">i", round(lat / 90 * (2**31 - 1))),
        14: struct.pack(">i", round(lon / 180 * (2**31 - 1))),
        15: struct.pack(">H", round((1300 + height_m) / 19_900 * 65_535)),
        16: struct.pack(">H", round(fov / 180 * 65_535)),
        18: struct.pack(">I", round(azimuth / 360 * (2**32 - 1))),
        19: struct.pack(">i", round(elevation / 180 * (2**31 - 1))),
        25: struct.pack(">H", round(1300 / 19_900 * 65_535)),
    }
    return wrap_klv(b"".join(bytes([tag, len(value)]) + value for tag, value in items.items()))


def wrap_klv(body):
    """Add the key, the length and the checksum to `body`, of at most 251 bytes."""
    packet = bytes.fromhex("060e2b34020b01010e01030101000000") + bytes([0x81, len(body) + 4]) + body + b"\1\2"
    checksum = sum(byte << 8 * ((index + 1) % 2) for index, byte in enumerate(packet))
    return packet + (checksum % 65_536).to_bytes(2)


def encode_mavlink(
    north_m=0, east_m=0, height_m=50, heading=0, yaw=0, pitch=-90, flags=YAW_IN_VEHICLE_FRAME, fov=43.6, system_id=1
):
    """Return a datagram with a position, a field of view and a gimbal attitude."""
    lat, lon = offset_to_lat_lon(north_m, east_m)
    sender = mavlink.MAVLink(None, system_id, 1)
    quaternion = QuaternionBase(np.radians([0, pitch, yaw]).tolist()).q
    millimeters = round(1000 * height_m)
    messages = [
        sender.global_position_int_encode(
            0,
            round(lat * 1e7),
            round(lon * 1e7),
            400_000 + millimeters,
            millimeters,
            0,
            0,
            0,
            round(heading % 360 * 100),
        ),
        sender.camera_fov_status_encode(0, 0, 0, 0, 0, 0, 0, [np.nan] * 4, fov, np.nan),
        sender.gimbal_device_attitude_status_encode(0, 0, 0, flags, quaternion, 0, 0, 0, 0),
    ]
    return b"".join(message.pack(sender) for message in messages)


def encode_dji_osd(north_m=0, east_m=0, height_m=50, yaw=0, pitch=-90, uses_payload_list=False):
    lat, lon = offset_to_lat_lon(north_m, east_m)
    gimbal = {"payload_index": "53-0-0", "gimbal_yaw": yaw, "gimbal_pitch": pitch, "gimbal_roll": 0}
    data = {"latitude": lat, "longitude": lon, "elevation": height_m, "height": 400 + height_m, "attitude_head": 10}
    data |= {"payload": [gimbal]} if uses_payload_list else {"53-0-0": gimbal}
    return json.dumps({"tid": "1", "bid": "2", "timestamp": 1_800_000_000_000, "data": data}).encode()
