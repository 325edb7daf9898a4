"""The camera's position, orientation and intrinsics at one time."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.rotation import wrap_angle

GpsOrder = Literal["lat,lon", "lon,lat"]
GPS_ERROR_M = 3.0
YAW_ERROR_DEG = 4.0
PITCH_ERROR_DEG = 1.5
SUPPLIED_YAW_ERROR_DEG = 15.0
SUPPLIED_PITCH_ERROR_DEG = 5.0
"""The errors of angles that were not measured on the gimbal."""


@dataclass(frozen=True, slots=True)
class CameraPose:
    """Angles are the gimbal's, in degrees: yaw clockwise from north, pitch up from level, roll clockwise."""

    time_s: float | None = None
    timestamp: datetime | None = None
    """The time on the drone's clock; timezone-aware only if the file gives the UTC offset."""
    lat: float | None = None
    lon: float | None = None
    height_m: float | None = None
    """The height above the take-off point."""
    altitude_m: float | None = None
    """The altitude above sea level or the ellipsoid; files do not say which."""
    yaw: float | None = None
    pitch: float | None = None
    roll: float = 0
    intrinsics: CameraIntrinsics | None = None
    position_error_m: float = GPS_ERROR_M
    yaw_error: float = YAW_ERROR_DEG
    pitch_error: float = PITCH_ERROR_DEG
    course: float | None = None
    """The direction of travel, where the drone moves fast enough to have one."""
    takeoff_position: tuple[float, float] | None = None
    """The take-off point's latitude and longitude."""
    missing_angle_reason: str | None = None
    """Why the file's angles were not used."""

    def to_dict(self) -> dict[str, Any]:
        digit_counts = {"lat": 8, "lon": 8, "height_m": 3, "yaw": 2, "pitch": 2}
        values = {name: getattr(self, name) for name in digit_counts}
        return {name: None if value is None else round(value, digit_counts[name]) for name, value in values.items()}


def validate_gps_fix(lat: float | None, lon: float | None) -> tuple[float, float] | tuple[None, None]:
    """Return both coordinates or neither. A drone writes 0, 0 until it has a fix."""
    if lat is None or lon is None or not (abs(lat) <= 90 and abs(lon) <= 180) or max(abs(lat), abs(lon)) < 1e-4:
        return None, None
    return lat, lon


def compute_yaw_error(yaw: float | None, roll: float, heading: float | None) -> float:
    """Return the error of a gimbal's `yaw`. If the airframe's `heading` differs, either may be the true direction."""
    if yaw is None or heading is None:
        return YAW_ERROR_DEG
    # Looking straight down, DJI may add 180° to both the yaw and the roll, which is the same orientation.
    difference = abs(wrap_angle(yaw - heading + (180 if abs(wrap_angle(roll)) > 135 else 0)))
    return YAW_ERROR_DEG if difference <= YAW_ERROR_DEG else difference + YAW_ERROR_DEG


@dataclass(frozen=True)
class PoseDefaults:
    """The user's values for fields that a file lacks. They never replace a file's own."""

    height_m: float | None = None
    yaw: float | Literal["course"] | None = None
    pitch: float | None = None
    field_of_view: float | None = None

    def apply(self, pose: CameraPose) -> CameraPose:
        if pose.height_m is None and self.height_m is not None:
            pose = replace(pose, height_m=self.height_m)
        if pose.yaw is None and self.yaw is not None:
            pose = replace(
                pose, yaw=pose.course if self.yaw == "course" else self.yaw, yaw_error=SUPPLIED_YAW_ERROR_DEG
            )
        if pose.pitch is None and self.pitch is not None:
            pose = replace(pose, pitch=self.pitch, pitch_error=SUPPLIED_PITCH_ERROR_DEG)
        if self.field_of_view and not (pose.intrinsics and pose.intrinsics.is_focal_known):
            pose = replace(pose, intrinsics=CameraIntrinsics.from_field_of_view(self.field_of_view))
        return pose
