import json
from datetime import datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from firenet_tf import InputError
from firenet_tf.telemetry.dji_srt import Cue, parse_poses
from firenet_tf.telemetry.flight_log import read_log_file
from tests.helpers import flight_data
from tests.helpers.stubs import run_cli

TIMESTAMP = datetime(2024, 8, 5, 14, 11, 51)
LOG_FORMATS = {
    "avata_360": (
        '<font size="28">FrameCnt: 1, DiffTime: 41ms, FrameId: 7\n2024-08-05 14:11:51.015\n'
        "[iso: 200] [shutter: 1/640.0] [focal_len: 28.00] [dzoom_ratio: 1.00], [latitude: -12.500000] "
        "[longitude: 45.250000] [rel_alt: 31.500 abs_alt: 900.250] [gb_yaw: -88.5 gb_pitch: -45.0 gb_roll: 0.0] "
        "[shift x: 0.00, y: 0.00] [pp_target:0.000, 0.000, 0.000, 0.000] </font>",
        {"height_m": 31.5, "altitude_m": 900.25, "yaw": -88.5, "pitch": -45, "timestamp": TIMESTAMP},
    ),
    "mavic_3": (
        '<font size="28">FrameCnt: 1, DiffTime: 20ms\n2024-08-05 14:11:51.373\n'
        "[iso: 100] [color_md : default] [focal_len: 24.00] [latitude: -12.50000] [longitude: 45.25000] "
        "[rel_alt: -2.500 abs_alt: 900.250] </font>",
        {"height_m": -2.5, "altitude_m": 900.25, "timestamp": TIMESTAMP},
    ),
    "air_2s": (
        '<font size="36">SrtCnt : 1, DiffTime : 33ms\n2024-08-05 14:11:51,774,808\n'
        "[iso : 100] [focal_len : 240] [latitude: -12.500000] [longitude: 45.250000] [altitude: 900.250000] </font>",
        {"altitude_m": 900.25, "timestamp": TIMESTAMP},
    ),
    "mavic_2_pro": (
        '<font size="36">FrameCnt : 1, DiffTime : 40ms\n2024-08-05 14:11:51,438,904\n'
        "[iso : 100] [focal_len : 280] [latitude : -12.500000] [longtitude : 45.250000] </font>",
        {"timestamp": TIMESTAMP},
    ),
    "uppercase": ("[LATITUDE:-12.5][LONGITUDE:+45.25][rel_alt: 31.5]", {"height_m": 31.5}),
    "matrice_300": (
        "2024.08.05 14:11:51\nGPS(-12.5000,45.2500,0.0M) BAROMETER:31.5M",
        {"height_m": 31.5, "timestamp": TIMESTAMP},
    ),
    "mavic_pro": (
        "HOME(45.2000,-12.4000) 2024.08.05 14:11:51\nGPS(45.2500,-12.5000,16) BAROMETER:31.5\nISO:100 EV: Fnum:2.2",
        {"height_m": 31.5, "takeoff_position": (-12.4, 45.2), "timestamp": TIMESTAMP},
    ),
    "legacy": (
        "HOME(45.2000,-12.4000) 2024.8.5 14:11:51\nGPS(45.2500,-12.5000,16) Hb:31.5 Hs:2.0\nISO:100 TV:60 IR:F2.8",
        {"height_m": 31.5, "takeoff_position": (-12.4, 45.2), "timestamp": TIMESTAMP},
    ),
    "mavic_mini": (
        "F/2.8, SS 60.00, ISO 100, EV -0.7, GPS (45.2500, -12.5000, 17), D 21.00m, H 31.50m, H.S n/a, V.S n/a ",
        {"height_m": 31.5},
    ),
    "phantom_4_rtk": (
        "F/5.6, SS 400, ISO 100, EV 0, GPS (45.250000, -12.500000, 15), HOME (45.250000, -12.505000, 57.00m), "
        "D 553.10m, H 31.50m, H.S 0.00m/s, V.S 0.00m/s, F.PRY (2.5°, -7.0°, 88.0°), G.PRY (-45.0°, 0.0°, 88.5°)",
        {"height_m": 31.5, "yaw": 88.5, "pitch": -45, "takeoff_position": (-12.505, 45.25)},
    ),
    "mavic_air_without_gps": (
        '<font size="36">FrameCnt : 1, DiffTime : 39ms\n2024-08-05 14:11:51,265,847\n[iso : 100] [fnum : 280] </font>',
        {"lat": None, "lon": None, "timestamp": TIMESTAMP},
    ),
    "neo_2_without_fix": (
        "[iso: 400] [latitude: 0.000000] [longitude: 0.000000] [rel_alt: 0.500 abs_alt: 900.250]",
        {"lat": None, "lon": None, "height_m": 0.5, "altitude_m": 900.25},
    ),
}
"""An entry in each drone's format, and the fields in which its pose differs from `DEFAULT_FIELDS`."""
DEFAULT_FIELDS = {"lat": -12.5, "lon": 45.25} | dict.fromkeys(
    ("height_m", "altitude_m", "yaw", "pitch", "takeoff_position", "timestamp")
)


def parse_entry(text, gps_order=None):
    (pose,) = parse_poses([Cue(0, 1, text)], gps_order, "log.srt")
    return pose


@pytest.mark.parametrize(("text", "fields"), LOG_FORMATS.values(), ids=LOG_FORMATS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_read_log_file_parses_each_format(tmp_path, text, fields, encoding, newline):
    content = f"1\n00:00:00,000 --> 00:00:00,040\n{text}\n\n2\n01:02:03,040 --> 01:02:03,080\n{text}\n\n"
    (tmp_path / "log.SRT").write_text(content, encoding, newline=newline)
    entries = read_log_file(tmp_path / "log.SRT").entries
    expected = DEFAULT_FIELDS | fields
    assert [entry.time_s for entry in entries] == pytest.approx([0, 3723.04])
    assert [{name: getattr(entry, name) for name in expected} for entry in entries] == [expected, expected]


@pytest.mark.parametrize("content", ["", "1\n"])
def test_read_log_file_rejects_log_without_entries(tmp_path, content):
    (tmp_path / "log.srt").write_text(content)
    with pytest.raises(InputError, match="no entries"):
        read_log_file(tmp_path / "log.srt")


def test_parse_poses_scales_legacy_focal_length_and_zoom():
    legacy = parse_entry("[focal_len : 240] [dzoom_ratio: 20000, delta:0] ").intrinsics
    assert legacy == parse_entry("[focal_len: 24.00] [dzoom_ratio: 2.00] ").intrinsics
    assert legacy != parse_entry("[focal_len: 24.00] ").intrinsics


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Drone: Yaw:90.0, Pitch:-18.0, Roll:0.5] ", (None, None)),
        ("[yaw: 90.0] [pitch: -18.0] ", (None, None)),
        ("F.PRY (-18.0°, 0.5°, 90.0°) ", (None, None)),
        ("[Gimbal: Yaw:88.0, Pitch:-45.0, Roll:0.0] [Drone: Yaw:90.0, Pitch:-18.0, Roll:0.5] ", (88, -45)),
        ("[Drone: Yaw:90.0, Pitch:-18.0, Roll:0.5] [gb_yaw: 88.0 gb_pitch: -45.0 gb_roll: 0.0] ", (88, -45)),
        ("F.PRY (-18.0°, 0.5°, 90.0°), G.PRY (-45.0°, 0.0°, 88.0°) ", (88, -45)),
    ],
)
def test_parse_poses_ignores_airframe_angles(text, expected):
    pose = parse_entry(text)
    assert (pose.yaw, pose.pitch) == expected


def test_parse_poses_yaw_error_covers_heading():
    assert parse_entry("F.PRY (0.0°, 0.0°, 170.0°), G.PRY (-45.0°, 0.0°, -165.0°) ").yaw_error == 25 + 4


def test_telemetry_command_requires_gps_order_when_ambiguous(tmp_path):
    log_path = flight_data.write_srt(tmp_path / "log.SRT", ["GPS(12.5,45.25,88.5) BAROMETER(31.5)"])
    result = run_cli("telemetry", log_path)
    assert result.exit_code == 1
    assert "--gps-order" in result.stderr
    assert not result.stdout
    record = json.loads(run_cli("telemetry", log_path, "--gps-order", "lon,lat").stdout)
    assert record == {"time_s": 0, "lat": 45.25, "lon": 12.5, "height_m": 31.5, "yaw": None, "pitch": None}


@pytest.mark.parametrize("coordinates", ["-121.5, 48.25", "48.25, -121.5"])
def test_parse_poses_infers_gps_order_from_range(coordinates):
    pose = parse_entry(f"GPS ({coordinates}, 17) ", gps_order="lat,lon")
    assert (pose.lat, pose.lon) == (48.25, -121.5)


def test_parse_poses_infers_gps_order_from_home_distance():
    lat, lon = flight_data.offset_to_lat_lon(0, 600)
    assert parse_entry(f"GPS ({lat:.6f}, {lon:.6f}, 15), HOME (46.0, 7.0, 5m), D 600.0m, H.S 0").lat == 46
    assert parse_entry(f"GPS ({lon:.6f}, {lat:.6f}, 1.5), HOME (7.0, 46.0, 5m), D 600.0m").lat == 46


def test_parse_poses_reads_only_complete_numbers_of_truncated_entry():
    text = "[latitude: -12.5625] [longitude: 45.25] [rel_alt: 31.5] [gb_yaw: 123.5 gb_pitch: -45.5]"
    # Each field's value, and the shortest text that completes it. A position needs both coordinates.
    fields = {
        "lat": (-12.5625, "45.25]"),
        "lon": (45.25, "45.25]"),
        "height_m": (31.5, "31.5]"),
        "yaw": (123.5, "123.5 "),
        "pitch": (-45.5, "-45.5]"),
    }
    for length in range(len(text) + 1):
        prefix = text[:length]
        expected = {name: value if ending in prefix else None for name, (value, ending) in fields.items()}
        assert parse_entry(prefix).to_dict() == expected


@given(st.floats(-200, 200), st.floats(-200, 200))
@example(0, 0)
@example(90, -180)
def test_parse_poses_keeps_exactly_valid_positions(lat, lon):
    lat = round(lat, 3)
    lon = round(lon, 3)
    pose = parse_entry(f"[latitude: {lat:.3f}] [longitude: {lon:.3f}]")
    is_valid = abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)
    assert (pose.lat, pose.lon) == ((lat, lon) if is_valid else (None, None))


@given(st.text("gps()home,.-+0189m: \nlatitude[]_", max_size=80))
def test_parse_poses_reads_fields_after_arbitrary_text(text):
    pose = parse_entry(f"GPS({text}\n[latitude: -12.5] [longitude: 45.25] [rel_alt: 31.5]", gps_order="lat,lon")
    assert (pose.lat, pose.lon, pose.height_m) == (-12.5, 45.25, 31.5)


@pytest.mark.parametrize(
    ("file_name", "lat", "lon"),
    [
        ("MAVIC3.srt", 3.41531, -3.37440),
        ("air2s.srt", 41.424724, 2.234156),
        ("mavic_2pro_new.SRT", -35.080155, -60.286702),
        ("Avata360.SRT", 53.365080, 6.460739),
        ("matrice_300.srt", 36.6146, -6.1120),
        ("mavic_pro.SRT", -20.2533, 149.0251),
        ("old_format.SRT", -20.2533, 149.0251),
        ("mavic_mini.SRT", 48.0771, -121.7458),
        ("p4_rtk.SRT", -34.237922, -58.851745),
        ("mavic_air.SRT", None, None),
        ("neo2_nogps.SRT", None, None),
    ],
)
def test_read_log_file_parses_real_logs(field_data_directory, file_name, lat, lon):
    first_entry = read_log_file(field_data_directory / "logs" / file_name).entries[0]
    assert (first_entry.lat, first_entry.lon) == (lat, lon)
