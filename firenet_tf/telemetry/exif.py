"""Reads the camera's pose from a photo's EXIF and XMP tags."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.pose import CameraPose, validate_gps_fix
from firenet_tf.imaging.io import read_exif_and_xmp, read_image_header
from firenet_tf.telemetry.capture_time import read_capture_time
from firenet_tf.telemetry.conventions import apply_camera_angles
from firenet_tf.telemetry.xmp import Xmp, parse_number, parse_xmp

MAKER_SCHEMAS = ("dji", "autel", "skydio", "parrot", "sentera", "pix4d", "exif")
HEIGHT_NAMES = ("RelativeAltitude", "AboveGroundAltitude", "AltimeterCalculatedAGL", "AltimeterCalcuatedAGL")
"""The last is misspelled by Sentera's firmware."""
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
"""Millimeters per unit, keyed by EXIF's `FocalPlaneResolutionUnit`."""


def read_photo_pose(path: Path) -> CameraPose:
    """Read the pose of the photo at `path`. A missing or invalid value is None."""
    size, orientation = read_image_header(path)
    tags, packet = read_exif_and_xmp(path)
    exif = tags[None] | tags[IFD.Exif]
    xmp = parse_xmp(packet)
    lat, lon = _read_position(tags[IFD.GPSInfo], xmp)
    pose = CameraPose(
        timestamp=read_capture_time(exif, tags[IFD.GPSInfo], xmp),
        lat=lat,
        lon=lon,
        height_m=_get_maker_number(xmp, *HEIGHT_NAMES),
        altitude_m=_get_maker_number(xmp, "AbsoluteAltitude") or _read_gps_altitude(tags[IFD.GPSInfo]),
        intrinsics=_read_intrinsics(exif, xmp, max(size) / min(size)),
    )
    names = exif.get(Base.Make), exif.get(Base.Model), xmp.get_text("tiff:Make"), xmp.get_text("tiff:Model")
    camera_name = " ".join(dict.fromkeys(str(name).strip("\0 ") for name in names if name))
    pose = apply_camera_angles(pose, xmp, camera_name)
    if orientation > 4:  # The EXIF orientation has already undone a roll of 90°.
        pose = replace(pose, roll=(pose.roll + 45) % 90 - 45)
    return pose


def _get_maker_number(xmp: Xmp, *names: str) -> float | None:
    """Look up properties that have the same meaning in every maker's schema."""
    return xmp.get_number(*(f"{schema}:{name}" for name in names for schema in MAKER_SCHEMAS))


def _read_position(gps: Mapping[int, Any], xmp: Xmp) -> tuple[float, float] | tuple[None, None]:
    """Return the first valid latitude and longitude in the maker's XMP, the EXIF `gps` tags, and their XMP copy."""
    if xmp.get_text("dji:GpsStatus").lower() == "invalid":
        return None, None
    position = validate_gps_fix(
        _get_maker_number(xmp, "GpsLatitude", "Latitude"),
        _get_maker_number(xmp, "GpsLongitude", "GpsLongtitude", "Longitude"),
    )
    if position[0] is None:
        position = validate_gps_fix(
            _parse_coordinate(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), "NS"),
            _parse_coordinate(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), "EW"),
        )
    if position[0] is None:  # XMP's copy of the EXIF tags has the form `48,21.1368N`.
        lat_text = xmp.get_text("exif:GPSLatitude")
        lon_text = xmp.get_text("exif:GPSLongitude")
        position = validate_gps_fix(
            _parse_coordinate(lat_text[:-1].split(","), lat_text[-1:], "NS"),
            _parse_coordinate(lon_text[:-1].split(","), lon_text[-1:], "EW"),
        )
    return position


def _parse_coordinate(components: Any, reference: Any, hemispheres: str) -> float | None:
    """Convert degrees, minutes and seconds. Return None unless `reference` is one of the two `hemispheres`."""
    hemisphere = str(reference or "")[:1].upper()
    values = [parse_number(value) for value in (components if isinstance(components, Sequence) else [components])]
    if not hemisphere or hemisphere not in hemispheres or None in values:
        return None
    degrees = sum(abs(value or 0) / 60**index for index, value in enumerate(values[:3]))
    return degrees if hemisphere == hemispheres[0] else -degrees


def _read_gps_altitude(gps: Mapping[int, Any]) -> float | None:
    altitude_m = parse_number(gps.get(GPS.GPSAltitude))
    is_below_sea_level = gps.get(GPS.GPSAltitudeRef) in (1, b"\1")
    return -altitude_m if altitude_m and is_below_sea_level else altitude_m


def _read_intrinsics(exif: Mapping[int, Any], xmp: Xmp, aspect_ratio: float) -> CameraIntrinsics | None:
    """Return the most accurate intrinsics that the tags give. `aspect_ratio` is the long side over the short side."""

    def get_exif_number(tag: Base) -> float:
        return parse_number(exif.get(tag)) or xmp.get_number(f"exif:{tag.name}") or 0

    short_side_px, long_side_px = sorted(map(get_exif_number, (Base.ExifImageWidth, Base.ExifImageHeight)))
    if short_side_px > 0 and abs(long_side_px / short_side_px / aspect_ratio - 1) > 0.02:
        return None  # The image was cropped, so its center may not be the principal point.
    zoom = max(get_exif_number(Base.DigitalZoomRatio), _get_maker_number(xmp, "DigitalZoomRatio") or 1, 1)
    if zoom == 1 and (intrinsics := _read_calibration(xmp, long_side_px)):
        return intrinsics
    if (equivalent_mm := get_exif_number(Base.FocalLengthIn35mmFilm)) > 0:
        return CameraIntrinsics.from_35mm(equivalent_mm, aspect_ratio, relative_error=0.06, zoom=zoom)
    focal_mm = get_exif_number(Base.FocalLength)
    resolution = get_exif_number(Base.FocalPlaneXResolution)
    unit_mm = _MM_PER_UNIT.get(exif.get(Base.FocalPlaneResolutionUnit, 2))
    if unit_mm and min(focal_mm, resolution, long_side_px) > 0:
        return CameraIntrinsics.from_focal(
            focal_mm * resolution / unit_mm / long_side_px, relative_error=0.06, zoom=zoom
        )
    return None


def _read_calibration(xmp: Xmp, long_side_px: float) -> CameraIntrinsics | None:
    """Read a factory calibration, which is in pixels of the original image size."""
    center_px = _get_maker_number(xmp, "CalibratedOpticalCenterX", "CalibratedOpticalCenter/X")
    original_px = 2 * center_px if center_px else long_side_px
    if original_px <= 0:
        return None
    dewarp_values = map(parse_number, xmp.get_text("dji:DewarpData").rpartition(";")[2].split(","))
    dewarp = [value for value in dewarp_values if value is not None]
    if len(dewarp) == 9 and min(dewarp[:2]) > 0 and xmp.get_number("dji:DewarpFlag") == 0:
        focal_x, focal_y, offset_x, offset_y, *distortion = dewarp
        intrinsics = CameraIntrinsics.from_focal((focal_x + focal_y) / 2 / original_px, relative_error=0.01)
        return replace(
            intrinsics, principal_point=(offset_x / original_px, offset_y / original_px), distortion=tuple(distortion)
        )
    focal_px = _get_maker_number(xmp, "CalibratedFocalLength", "CalibratedFocalLength/X") or 0
    return CameraIntrinsics.from_focal(focal_px / original_px, relative_error=0.03) if focal_px > 0 else None
