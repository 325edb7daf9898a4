import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base

from firenet_tf.telemetry.exif import read_photo_pose
from firenet_tf.telemetry.xmp import parse_xmp
from tests.helpers import flight_data
from tests.helpers.stubs import run_cli

DJI = "http://www.dji.com/drone-dji/1.0/"
PIX4D = "http://pix4d.com/camera/1.0"
EXIF = "http://ns.adobe.com/exif/1.0/"
PARROT = "http://www.parrot.com/drone-parrot/1.0/"
SKYDIO = "https://www.skydio.com/drone-skydio/1.0/"


def build_packet(namespace, attributes="", elements=""):
    """The prefix of `namespace` is `a`. The camera is 100 m above the test position."""
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<r:Description xmlns:e="{EXIF}" e:GPSLatitude="46,0.0N" e:GPSLongitude="7,0,0E"/>'
        f'<r:Description xmlns:p="{PIX4D}" p:AboveGroundAltitude="1000/10"/>'
        f'<r:Description r:about="" xmlns:a="{namespace}" {attributes}>\n  {elements}\n</r:Description>'
        '</r:RDF></x:xmpmeta>\n   \n<?xpacket end="w"?>'
    )


def write_photo(directory, camera, namespace, elements="", **properties):
    exif = Image.Exif()
    exif[Base.Make], _, exif[Base.Model] = camera.partition("/")
    attributes = " ".join(f'a:{name}="{value}"' for name, value in properties.items())
    packet = build_packet(namespace, attributes, elements)
    Image.new("RGB", (41, 31)).save(directory / "photo.jpg", exif=exif, xmp=packet.encode())
    return directory / "photo.jpg"


@pytest.mark.parametrize(
    "packet",
    [
        build_packet(DJI, "a:RelativeAltitude = '+57.5'"),
        build_packet(DJI, elements="<a:RelativeAltitude>\n  +57.5\n  </a:RelativeAltitude>"),
        build_packet(DJI, elements=f'<RelativeAltitude xmlns="{DJI}">115/2</RelativeAltitude>'),
        build_packet(DJI, elements="<a:RelativeAltitude> <r:Seq> <r:li>57.5</r:li> </r:Seq> </a:RelativeAltitude>"),
        build_packet(DJI, 'a:RelativeAltitude="57.5"', "<!-- <a:RelativeAltitude>1</a:RelativeAltitude> -->"),
        build_packet(DJI, 'a:RelativeAltitude="57.5" a:SelfData="R&D\0"') + "\0\0<junk",
        'xml:XMP=<?xml version="1.0"?>' + build_packet(DJI, 'a:RelativeAltitude="57.5"'),
        '<rdf:Description drone-dji:RelativeAltitude="57.5"/>',
    ],
)
def test_parse_xmp_reads_every_serialization(packet):
    assert parse_xmp(packet).get_number("dji:RelativeAltitude") == 57.5


@given(st.integers(0, 600))
def test_parse_xmp_never_reads_truncated_value(length):
    packet = build_packet(DJI, elements="<a:RelativeAltitude>57.5</a:RelativeAltitude>")
    assert parse_xmp(packet[:length]).get_number("dji:RelativeAltitude") in (None, 57.5)


def test_parse_xmp_rejects_entities():
    packet = '<!DOCTYPE x [<!ENTITY h "57.5">]><rdf:Description drone-dji:RelativeAltitude="&h;"/>'
    assert parse_xmp(packet).parse_error


@pytest.mark.parametrize(
    ("camera", "namespace", "properties"),
    [
        ("DJI/FC3170", DJI, {"GimbalYawDegree": "+90", "GimbalPitchDegree": -30, "FlightPitchDegree": -9}),
        ("Camera/XL715", PIX4D, {"Yaw": 90, "Pitch": -30}),
        ("Autel Robotics/XL801", PIX4D, {"Yaw": 90, "Pitch": -30}),
        ("Autel Robotics/XT705", PIX4D, {"Yaw": 90, "Pitch": 60}),
        ("Parrot/Anafi", PARROT, {"CameraYawDegree": 90, "CameraPitchDegree": -30}),
        ("Teal Drones/Teal 2", EXIF, {"CameraYaw": "900/10", "CameraPitch": "-300/10"}),
        (
            "Teal Drones/Teal 2",
            EXIF,
            {"CameraYaw": 0, "CameraPitch": -20, "PlatformYaw": 90, "PlatformPitch": -10, "PlatformRoll": 0},
        ),
        ("Sentera/21022-06", PIX4D, {"Yaw": 90, "Pitch": 60}),
        ("senseFly/S.O.D.A.", "Camera/", {"Yaw": 90, "Pitch": 60}),
        ("Other/Mapper", PIX4D, {"Yaw": 90, "Pitch": 60}),
        (
            "Skydio/2",
            SKYDIO,
            {
                "elements": '<a:CameraOrientationNED r:parseType="Resource"><a:Pitch>-30</a:Pitch><a:Yaw>90</a:Yaw>'
                '</a:CameraOrientationNED><a:VehicleOrientationNED a:Pitch="-5" a:Yaw="80"/>'
            },
        ),
        (
            "Skydio/X10",
            SKYDIO,
            {"elements": '<a:CameraOrientationNED><r:Description a:Pitch="-30" a:Yaw="90"/></a:CameraOrientationNED>'},
        ),
    ],
)
def test_locate_command_applies_maker_convention(tmp_path, camera, namespace, properties):
    location = json.loads(run_cli("locate", write_photo(tmp_path, camera, namespace, **properties), 20, 15).stdout)
    assert flight_data.lat_lon_to_offset(location["lat"], location["lon"]) == pytest.approx((0, 173.2), abs=0.1)


@pytest.mark.parametrize(
    ("camera", "namespace", "properties", "reason"),
    [
        ("Other/Mapper", PIX4D, {"Yaw": 90, "Pitch": -30}, "convention"),
        ("Autel Robotics/XL801", PIX4D, {"Yaw": 90, "Pitch": 0}, "convention"),
        ("Other/Mapper", "urn:other", {"GimbalYawDegree": 90, "GimbalPitchDegree": -30}, "convention"),
        ("Other/Mapper", EXIF, {"CameraYaw": 90, "CameraPitch": -30}, "convention"),
        ("Teal Drones/Teal 2", EXIF, {"CameraYaw": 0, "CameraPitch": -30, "PlatformPitch": 5}, "airframe"),
        ("DJI/FC3170", DJI, {"FlightYawDegree": 90, "FlightPitchDegree": -30}, "no gimbal pitch or yaw"),
        ("Skydio/2", SKYDIO, {"elements": '<a:VehicleOrientationNED a:Pitch="-30" a:Yaw="90"/>'}, "no gimbal"),
    ],
)
def test_locate_command_rejects_unusable_angles(tmp_path, camera, namespace, properties, reason):
    photo_path = write_photo(tmp_path, camera, namespace, **properties)
    result = run_cli("locate", photo_path, 20, 15)
    assert result.exit_code == 1
    assert reason in json.loads(result.stdout)["reason"]
    assert run_cli("locate", photo_path, 20, 15, "--pitch", -30, "--yaw", 90).exit_code == 0


def test_telemetry_command_reports_malformed_xmp(tmp_path):
    result = run_cli("telemetry", write_photo(tmp_path, "DJI/FC3170", DJI, "<a:Unclosed>"))
    assert json.loads(result.stdout)["pitch"] is None
    assert "malformed" in result.stderr


@pytest.mark.parametrize(("gimbal_yaw", "heading"), [(115, 90), (0, 25), (170, -165)])
def test_locate_command_error_covers_heading(tmp_path, gimbal_yaw, heading):
    angles = {"GimbalYawDegree": gimbal_yaw, "GimbalPitchDegree": -45, "FlightYawDegree": heading}
    location = json.loads(run_cli("locate", write_photo(tmp_path, "DJI/FC3582", DJI, **angles), 20, 15).stdout)
    actual_m = flight_data.lat_lon_to_offset(location["lat"], location["lon"])
    for yaw in math.radians(gimbal_yaw), math.radians(heading):
        expected_m = 100 * math.cos(yaw), 100 * math.sin(yaw)
        assert math.dist(actual_m, expected_m) < location["error_m"]


@pytest.mark.parametrize(("camera", "gimbal_yaw", "roll"), [("DJI/ZH20T", 115, 0), ("DJI/M3E", -90, 180)])
def test_photo_pose_trusts_consistent_gimbal_yaw(tmp_path, camera, gimbal_yaw, roll):
    angles = {"GimbalYawDegree": gimbal_yaw, "GimbalPitchDegree": -90, "GimbalRollDegree": roll}
    assert read_photo_pose(write_photo(tmp_path, camera, DJI, FlightYawDegree=90, **angles)).yaw_error == 4
