"""Each maker's convention for the camera's angles in XMP, and its conversion to the convention of `CameraPose`."""

import re
from dataclasses import dataclass, replace

from firenet_tf.geo.pose import PITCH_ERROR_DEG, YAW_ERROR_DEG, CameraPose, compute_yaw_error
from firenet_tf.geo.rotation import build_rotation, decompose_rotation
from firenet_tf.telemetry.xmp import Xmp


@dataclass(frozen=True)
class Convention:
    """How one family of cameras records its angles."""

    maker: str
    angle_key: str
    """The XMP key of the camera's angles, with `{}` for `Yaw`, `Pitch` or `Roll`."""
    camera_pattern: str = ""
    """Must be found in the EXIF or XMP make and model."""
    is_nadir_zero: bool = False
    """Whether a pitch of 0 is straight down and 90 is level, rather than 0 level and -90 straight down."""
    pitch_range_deg: tuple[float, float] = (-180, 180)
    """The recorded values that this convention explains. Any other suggests a different convention."""
    heading_key: str = ""
    """The XMP key of the airframe's yaw, which is used only to estimate the error of the camera's."""
    platform_key: str = ""
    """The XMP key of the airframe's angles, like `angle_key`, if the camera's are relative to them."""

    def matches(self, xmp: Xmp, camera_name: str) -> bool:
        """Return whether this convention applies to a photo with `xmp` from the make and model `camera_name`."""
        if not re.search(self.camera_pattern, camera_name, re.IGNORECASE):
            return False
        pitch = xmp.get_number(self.angle_key.format("Pitch"))
        if pitch is None:  # A yaw alone is usable with `--pitch`.
            return bool(self.heading_key) and xmp.get_number(self.angle_key.format("Yaw")) is not None
        return self.pitch_range_deg[0] <= pitch <= self.pitch_range_deg[1]


_AUTEL_PATTERN = r"autel|\bX[LT]\d{3}\b"
CONVENTIONS = (
    Convention("DJI", "dji:Gimbal{}Degree", heading_key="dji:FlightYawDegree"),
    Convention("Parrot", "parrot:Camera{}Degree"),
    Convention("Skydio", "skydio:CameraOrientationNED/{}"),
    Convention("Teal", "exif:Camera{}", "teal", platform_key="exif:Platform{}"),
    Convention("Autel", "autel:Gimbal{}Degree", heading_key="autel:FlightYawDegree"),
    # Autel writes both conventions into Pix4D's tags. Its gimbals tilt from straight down to 30° above level.
    Convention("Autel", "pix4d:{}", r"\bXL715\b", pitch_range_deg=(-95, 30)),
    Convention("Autel", "pix4d:{}", _AUTEL_PATTERN, pitch_range_deg=(-95, -5)),
    Convention("Autel", "pix4d:{}", r"\bXT7\d\d\b", is_nadir_zero=True, pitch_range_deg=(-5, 125)),
    Convention("Autel", "pix4d:{}", _AUTEL_PATTERN, is_nadir_zero=True, pitch_range_deg=(30, 125)),
    # A camera that is fixed to the airframe also tilts backward with it.
    Convention("Sentera", "pix4d:{}", "sentera", is_nadir_zero=True, pitch_range_deg=(-45, 125)),
    Convention("Pix4D", "pix4d:{}", "sensefly|parrot|micasense", is_nadir_zero=True, pitch_range_deg=(-45, 180)),
    Convention("Pix4D", "pix4d:{}", f"^(?!.*({_AUTEL_PATTERN}))", is_nadir_zero=True, pitch_range_deg=(-5, 125)),
)
"""The first row that matches a photo applies."""
PANNING_CAMERAS = re.compile(r"zenmuse|\b(Z?H[23]0[TN]?|M30T?|XT[2S]|FLIR|Z30|FC(350|550|65[124]0|4280))\b", re.I)
"""DJI's cameras whose gimbal pans freely, so that its yaw is independent of the airframe's."""
_AXES = ("Yaw", "Pitch", "Roll")


def apply_camera_angles(pose: CameraPose, xmp: Xmp, camera_name: str) -> CameraPose:
    """Return `pose` with the angles in `xmp`, or with a `missing_angle_reason` that says why they are unusable."""
    if xmp.parse_error:
        return replace(pose, missing_angle_reason=f"the XMP packet is malformed ({xmp.parse_error})")
    for convention in CONVENTIONS:
        if convention.matches(xmp, camera_name):
            return _apply_convention(pose, xmp, convention, camera_name)
    pitch_keys = [key for key in xmp.properties if re.search(r"(:|camera|gimbal)pitch", key)]
    if pitch_keys:
        tag = f"{pitch_keys[0].partition(':')[2]}={xmp.get_text(pitch_keys[0])[:20]!r}"
        pose = replace(pose, missing_angle_reason=f"the convention of XMP {tag} is unknown for camera {camera_name!r}")
    return pose


def _apply_convention(pose: CameraPose, xmp: Xmp, convention: Convention, camera_name: str) -> CameraPose:
    """Return `pose` with the angles in `xmp` converted from `convention`, and with their errors."""
    yaw, pitch, roll = (xmp.get_number(convention.angle_key.format(axis)) for axis in _AXES)
    roll = roll or 0
    if convention.is_nadir_zero and pitch is not None:
        # Makers disagree on the sign of this roll, so it only widens the error.
        pitch_error = 2 * PITCH_ERROR_DEG + abs(roll)
        return replace(pose, yaw=yaw, pitch=pitch - 90, yaw_error=2 * YAW_ERROR_DEG, pitch_error=pitch_error)
    platform_prefix = convention.platform_key.format("").lower()
    if platform_prefix and any(key.startswith(platform_prefix) for key in xmp.properties):
        platform = [xmp.get_number(convention.platform_key.format(axis)) for axis in _AXES]
        platform_angles = [angle for angle in platform if angle is not None]
        if yaw is None or pitch is None or len(platform_angles) < len(_AXES):
            reason = f"{convention.maker}'s camera angles are relative to the airframe, and an angle is missing"
            return replace(pose, missing_angle_reason=reason)
        yaw, pitch, roll = decompose_rotation(build_rotation(*platform_angles) @ build_rotation(yaw, pitch, roll))
    heading = xmp.get_number(convention.heading_key)
    if convention.heading_key and not (yaw or pitch or roll) and heading != 0:
        reason = "all three gimbal angles are 0, which some drones write for any orientation"
        return replace(pose, missing_angle_reason=reason)
    if PANNING_CAMERAS.search(camera_name):
        heading = None
    return replace(pose, yaw=yaw, pitch=pitch, roll=roll, yaw_error=compute_yaw_error(yaw, roll, heading))
