"""`firenet locate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import camera_options as camera
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, exit_on_input_error
from firenet_tf.errors import InputError
from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import GeolocationError
from firenet_tf.imaging.io import read_image_header
from firenet_tf.telemetry.exif import read_photo_pose
from firenet_tf.utils.console import console


def locate(
    photo: Annotated[Path, typer.Argument(help="A drone's photo, with its tags.")],
    x: Annotated[float, typer.Argument(help="The pixel's column in the EXIF-transposed image.")],
    y: Annotated[float, typer.Argument(help="The pixel's row.")],
    height: camera.Height = None,
    pitch: camera.Pitch = None,
    yaw: camera.Yaw = None,
    fov: camera.FieldOfView = None,
    terrain: camera.TerrainFile = None,
    takeoff_elevation: camera.Takeoff = None,
) -> None:
    """Print the ground position of one pixel as JSON. It is null, with the reason, where none can be trusted."""
    pose_defaults = camera.build_pose_defaults(height, pitch, yaw, fov)
    ground = camera.build_ground(terrain, takeoff_elevation)
    with exit_on_input_error():
        pose = read_photo_pose(photo)
        size, _ = read_image_header(photo)
    if not (0 <= x <= size[0] and 0 <= y <= size[1]):
        raise InputError(f"{x:g}, {y:g} is outside {photo}, which is {size[0]}×{size[1]}")
    option_and_file_values = {
        "height": (height, pose.height_m),
        "pitch": (pitch, pose.pitch),
        "yaw": (yaw, pose.yaw),
        "fov": (fov, pose.intrinsics if pose.intrinsics and pose.intrinsics.is_focal_known else None),
    }
    for name, values in option_and_file_values.items():
        if None not in values:
            console.print(f"--{name} is not used, since the photo has its own")
    drone = None if pose.lat is None else {"lat": round(pose.lat, 7), "lon": round(pose.lon or 0, 7)}
    try:
        location = Geolocator(pose_defaults.apply(pose), *size, ground).locate(x, y).to_dict()
    except GeolocationError as error:
        print(json.dumps({"lat": None, "lon": None, "error_m": None, "reason": str(error), "drone": drone}))
        console.print(f"No position: {error}")
        raise typer.Exit(EXIT_PARTIAL_FAILURE) from None
    print(json.dumps({**{name: location[name] for name in ("lat", "lon", "error_m")}, "drone": drone}))
