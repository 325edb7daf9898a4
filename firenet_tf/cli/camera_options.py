"""The options on the camera and the ground, which `predict` and `locate` share."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from firenet_tf.errors import InputError
from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.geo.ground_plane import FlatGround, Ground
from firenet_tf.geo.pose import GpsOrder, PoseDefaults
from firenet_tf.utils.console import console


def _create_option(help_text: str, **constraints: Any) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Positions: for what a file lacks", **constraints)


Height = Annotated[float | None, _create_option("Meters above the ground.", min=2, max=10_000)]
Pitch = Annotated[float | None, _create_option("Degrees: 0 is level, -90 straight down.", min=-90, max=90)]
Yaw = Annotated[str | None, _create_option("Degrees clockwise from north, or course for the direction of travel.")]
FieldOfView = Annotated[float | None, _create_option("Degrees, along the image's longer side.", min=0.5, max=170)]
Order = Annotated[GpsOrder | None, _create_option("The order of the numbers in a log's GPS(…).")]
TerrainFile = Annotated[
    Path | None, _create_option("A GeoTIFF of elevations, in place of flat ground.", dir_okay=False, exists=True)
]
Takeoff = Annotated[
    float | None, _create_option("The take-off point's elevation on that terrain, in meters.", min=-500, max=9000)
]


def build_pose_defaults(height: float | None, pitch: float | None, yaw: str | None, fov: float | None) -> PoseDefaults:
    """Return the pose defaults for the values of `--height`, `--pitch`, `--yaw` and `--fov`."""
    try:
        yaw_deg = None if yaw is None or yaw == "course" else float(yaw)
    except ValueError:
        raise InputError(f"--yaw must be a number or the word course, not {yaw!r}") from None
    for name, value in {"--height": height, "--pitch": pitch, "--yaw": yaw_deg, "--fov": fov}.items():
        if value is not None and not math.isfinite(value):
            raise InputError(f"{name} must be a finite number, not {value}")
    return PoseDefaults(height, "course" if yaw == "course" else yaw_deg, pitch, fov)


def build_ground(terrain: Path | None, takeoff_elevation: float | None) -> Ground:
    """Return the ground model for the values of `--terrain` and `--takeoff-elevation`."""
    if takeoff_elevation is not None and not terrain:
        raise InputError("--takeoff-elevation requires --terrain")
    if not terrain:
        return FlatGround()
    elevation_model = DigitalElevationModel(terrain, takeoff_elevation)
    if elevation_model.unit_warning:
        console.print(elevation_model.unit_warning)
    return elevation_model
