import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from firenet_tf.telemetry.exif import read_photo_pose


def test_read_photo_pose_applies_hemispheres(tmp_path):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "S",
        GPS.GPSLatitude: (12.0, 30.0, 0.0),
        GPS.GPSLongitudeRef: "W",
        GPS.GPSLongitude: (45.0, 15.0, 36.0),
    }
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.jpg", exif=exif)
    expected = {"lat": -12.5, "lon": -45.26, "height_m": None, "yaw": None, "pitch": None}
    assert read_photo_pose(tmp_path / "photo.jpg").to_dict() == expected


def test_read_photo_pose_ignores_all_zero_gimbal_angles(tmp_path):
    xmp = (
        b'<rdf:Description xmlns:d="http://www.dji.com/drone-dji/1.0/" '
        b'd:GimbalYawDegree="0" d:GimbalPitchDegree="0" d:FlightYawDegree="80"/>'
    )
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.jpg", xmp=xmp)
    pose = read_photo_pose(tmp_path / "photo.jpg")
    assert (pose.yaw, pose.pitch) == (None, None)
    assert "angles are 0" in pose.missing_angle_reason


@pytest.mark.parametrize(
    ("offset_text", "utc_at_exposure", "gps_time", "expected_suffix"),
    [
        ("+02:00", "", None, "+02:00"),
        ("-03:30", "2024-08-05T00:00:00", None, "-03:30"),
        ("   :  ", "", None, ""),
        ("+30:00", "", None, ""),
        ("", "2024-08-04T19:15:18.123456", None, "+05:45"),
        ("", "", (8.0, 1.0, 30.5), "-07:00"),
        ("", "", (1.0, 0.0, 0.0), "+00:00"),
        ("", "", (8.0, 7.0, 0.0), ""),
        ("", "", (99.0, 0.0, 0.0), ""),
        ("", "2024-08-01T01:00:00", None, ""),
    ],
)
def test_read_photo_pose_adds_known_utc_offset(tmp_path, offset_text, utc_at_exposure, gps_time, expected_suffix):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2024:08:05 01:00:00", Base.OffsetTimeOriginal: offset_text}
    if gps_time:
        exif[IFD.GPSInfo] = {GPS.GPSDateStamp: "2024:08:05", GPS.GPSTimeStamp: gps_time}
    xmp = f'<rdf:Description drone-dji:UTCAtExposure="{utc_at_exposure}"/>'.encode()
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.jpg", exif=exif, xmp=xmp)
    assert read_photo_pose(tmp_path / "photo.jpg").timestamp.isoformat() == f"2024-08-05T01:00:00{expected_suffix}"
