"""The work on one image that needs no other image, and so may run on any thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from firenet_tf.detections import Detections
from firenet_tf.geo.camera import CameraIntrinsics
from firenet_tf.geo.geolocation import Geolocator
from firenet_tf.geo.ground_plane import GeolocationError, Ground
from firenet_tf.geo.location import Location
from firenet_tf.geo.pose import CameraPose
from firenet_tf.imaging.resize import resize_to_fit
from firenet_tf.inference.detector import Detector
from firenet_tf.thermal import ThermalFrame
from firenet_tf.tracking.alignment import Alignment
from firenet_tf.tracking.camera_motion import OrbFeatures
from firenet_tf.utils.typing import ImageArray

PREVIEW_PX = 960


@dataclass(frozen=True)
class FrameResult:
    detections: Detections
    pose: CameraPose | None
    locations: Sequence[Location | None]
    """The location of each region."""
    geolocation_error: str | None
    """Why the first region without a location has none."""
    preview: ImageArray
    """An unmarked copy of the image, at most `PREVIEW_PX` on its longer side."""
    features: OrbFeatures
    fields: dict[str, Any]
    """The fields of the image's line of `detections.jsonl`, apart from each region's event."""

    @property
    def timestamp(self) -> datetime | None:
        return self.pose.timestamp if self.pose else None


@dataclass
class View:
    """One examined image of a capture, with its full-resolution pixels."""

    result: FrameResult
    image: ImageArray
    """Unmarked RGB. For a radiometric file, a rendering of `thermal_frame`."""
    thermal_frame: ThermalFrame | None = None
    alignment: Alignment = field(default_factory=Alignment)

    @property
    def size(self) -> tuple[int, int]:
        return self.result.detections.width, self.result.detections.height

    @property
    def intrinsics(self) -> CameraIntrinsics | None:
        return self.result.pose.intrinsics if self.result.pose else None

    @property
    def is_thermal(self) -> bool:
        return self.thermal_frame is not None

    @property
    def is_radiometric(self) -> bool:
        """Whether it has a thermal sensor's measurements, as opposed to a palette with automatic gain."""
        return self.thermal_frame is not None and self.thermal_frame.unit != "intensity"

    @property
    def is_candidates_only(self) -> bool:
        """Whether it is a thermal image that cannot show the absence of fire."""
        return self.is_thermal and not self.is_radiometric


def process_image(detector: Detector, image: ImageArray, pose: CameraPose | None, ground: Ground) -> FrameResult:
    """Detect and geolocate flames and smoke in the visible-light `image`."""
    return build_frame_result(detector.detect(image), image, pose, ground)


def build_frame_result(
    detections: Detections, image: ImageArray, pose: CameraPose | None, ground: Ground
) -> FrameResult:
    """Geolocate the `detections` of `image`, and prepare what the tracker and the writers need."""
    locations, geolocation_error = locate_regions(detections, pose, ground)
    fields = detections.to_dict()
    camera = pose.to_dict() if pose else {}
    if any(value is not None for value in camera.values()):
        fields["camera"] = camera
    for region_fields, location in zip(fields["regions"], locations, strict=True):
        region_fields["location"] = location and location.to_dict()
    preview = resize_to_fit(image, PREVIEW_PX)
    features = OrbFeatures(preview)
    if detections:  # The tracker will need them, and it has only one thread.
        features.get_keypoints()
    return FrameResult(detections, pose, locations, geolocation_error, preview, features, fields)


def locate_regions(
    detections: Detections, pose: CameraPose | None, ground: Ground
) -> tuple[list[Location | None], str | None]:
    """Return the location of every region, and the first reason why one has none."""
    if not detections:
        return [], None
    try:
        geolocator = Geolocator(pose or CameraPose(), detections.width, detections.height, ground)
    except GeolocationError as error:
        return [None] * len(detections), str(error)
    locations: list[Location | None] = []
    reason = None
    for region in detections:
        try:
            locations.append(geolocator.locate_region(region))
        except GeolocationError as error:
            locations.append(None)
            reason = reason or str(error)
    return locations, reason
