"""`firenet telemetry`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import camera_options
from firenet_tf.cli.errors import exit_on_input_error
from firenet_tf.errors import InputError
from firenet_tf.flight.sources import VIDEO_SUFFIXES
from firenet_tf.geo.pose import CameraPose, GpsOrder
from firenet_tf.telemetry.exif import read_photo_pose
from firenet_tf.telemetry.flight_log import load_flight_log, read_log_file
from firenet_tf.telemetry.klv import read_klv_log
from firenet_tf.utils.console import console

LOG_SUFFIXES = (".srt", ".txt")


def telemetry(
    file: Annotated[Path, typer.Argument(help="A photo, a flight log (.SRT), or a video that has one.")],
    gps_order: camera_options.Order = None,
) -> None:
    """Print the camera's position and orientation: one JSON line for a photo, or for each entry of a flight log."""
    with exit_on_input_error():
        poses = _read_poses(file, gps_order)
    for reason in dict.fromkeys(pose.missing_angle_reason for pose in poses if pose.missing_angle_reason):
        console.print(f"No gimbal angles: {reason}")
    for pose in poses:
        time_s = None if pose.time_s is None else round(pose.time_s, 3)
        print(json.dumps({"time_s": time_s, **pose.to_dict()}))


def _read_poses(path: Path, gps_order: GpsOrder | None) -> list[CameraPose]:
    """Read the poses of the photo, flight log or video at `path`, according to its suffix."""
    suffix = path.suffix.lower()
    if suffix in LOG_SUFFIXES:
        return read_log_file(path, gps_order).entries
    if suffix not in VIDEO_SUFFIXES:
        return [read_photo_pose(path)]
    flight_log = load_flight_log(path, gps_order)
    if flight_log:
        return flight_log.entries
    if klv_history := read_klv_log(path):
        return klv_history.list_poses()
    raise InputError(f"{path} has no flight log: no .SRT file with the same name, no subtitle track and no KLV")
