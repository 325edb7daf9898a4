"""Routes each image to the visible-light model or to the hot-spot detector."""

from dataclasses import dataclass

from firenet_tf.errors import UnusableImageError
from firenet_tf.flight.processing import View, build_frame_result, process_image
from firenet_tf.geo.ground_plane import Ground
from firenet_tf.geo.pose import CameraPose, PoseDefaults
from firenet_tf.inference.detector import Detector
from firenet_tf.mapping.builder import FRAME_INTERVAL_S
from firenet_tf.mapping.projection import add_ground_geometry
from firenet_tf.thermal import HotspotDetector, ThermalFrame
from firenet_tf.thermal.colormaps import GRAY_PALETTES
from firenet_tf.thermal.palettes import decode_thermal_image, recognize_thermal_image
from firenet_tf.thermal.rendering import render_thermal
from firenet_tf.utils.typing import ImageArray
from firenet_tf.video.sampling import FrameSampler

NO_PALETTE = "none"
UNTILED_DETAIL_RATIO = 2
"""Without tiles, an image counts for coverage as if it were this many times the model's input size."""


def create_map_sampler() -> FrameSampler:
    """Return the sampler of the video frames to map. Mapping every frame would slow detection by up to a third."""
    return FrameSampler(1 / FRAME_INTERVAL_S)


@dataclass(frozen=True)
class ViewProcessor:
    """Thread-safe. Each method takes the `pose` as the file gives it, and applies `pose_defaults`.

    With `is_mapped`, the image's footprint and its regions' outlines are projected onto the ground.
    """

    hotspot_detector: HotspotDetector
    pose_defaults: PoseDefaults
    ground: Ground
    palette: str | None = None
    """The palette of thermal video, where recognition needs help; or `NO_PALETTE`, which turns recognition off."""

    def process_visible(
        self, detector: Detector, image: ImageArray, pose: CameraPose | None, is_mapped: bool = True
    ) -> View:
        pose = pose and self.pose_defaults.apply(pose)
        result = process_image(detector, image, pose, self.ground)
        if is_mapped:
            examined_size_px = None if detector.tiles else UNTILED_DETAIL_RATIO * detector.runner.metadata.input_px
            add_ground_geometry(result.fields, result.detections, pose, self.ground, examined_size_px)
        return View(result, image)

    def process_thermal(
        self, frame: ThermalFrame, pose: CameraPose | None, image: ImageArray | None = None, is_mapped: bool = True
    ) -> View:
        """`image` is the picture to show; by default, a rendering of `frame`."""
        pose = pose and self.pose_defaults.apply(pose)
        image = render_thermal(frame) if image is None else image
        view = View(build_frame_result(self.hotspot_detector.detect(frame), image, pose, self.ground), image, frame)
        if view.is_candidates_only:
            view.result.fields["candidates_only"] = True
        view.result.fields["hotspot_threshold_c"] = self.hotspot_detector.threshold_c
        if is_mapped:
            add_ground_geometry(view.result.fields, view.result.detections, pose, self.ground)
        return view

    def process_untagged_photo(self, detector: Detector, image: ImageArray, pose: CameraPose | None) -> View:
        """A screenshot in a color palette is thermal. A gray photo is not, unless `palette` says so."""
        frame = self._recognize_palette(image)
        if frame and (self.palette or frame.palette not in GRAY_PALETTES):
            return self.process_thermal(frame, pose, image)
        return self.process_visible(detector, image, pose)

    def process_video_frame(
        self, detector: Detector, image: ImageArray, pose: CameraPose | None, has_thermal_name: bool, is_mapped: bool
    ) -> View:
        """Each frame is classified alone, since a pilot may switch cameras during a recording or a stream."""
        frame = self._recognize_palette(image)
        if has_thermal_name:
            frame = frame or decode_thermal_image(image)
        if frame:
            return self.process_thermal(frame, pose, image, is_mapped)
        if has_thermal_name:
            raise UnusableImageError("it is thermal by its file name, and its palette is not recognized")
        return self.process_visible(detector, image, pose, is_mapped)

    def _recognize_palette(self, image: ImageArray) -> ThermalFrame | None:
        return None if self.palette == NO_PALETTE else recognize_thermal_image(image, self.palette)
