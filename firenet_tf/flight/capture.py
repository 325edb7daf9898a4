"""Examines the photos of one capture together, so that a thermal image and its partners check each other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firenet_tf.detections import Detections, Region
from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.flight.processing import View
from firenet_tf.flight.sources import Source
from firenet_tf.flight.view_processor import ViewProcessor
from firenet_tf.flight.writers.formatting import describe_failure
from firenet_tf.geo.pose import CameraPose
from firenet_tf.imaging.io import read_image
from firenet_tf.imaging.modality import diagnose_thermal_file
from firenet_tf.inference.detector import Detector
from firenet_tf.telemetry.exif import read_photo_pose
from firenet_tf.thermal import read_thermal
from firenet_tf.tracking.alignment import estimate_alignment
from firenet_tf.tracking.observation import compute_box_gaps
from firenet_tf.utils.typing import FloatArray

MAX_COLD_TEMPERATURE_C = 65
"""Sunlit ground and roofs reach this without any fire."""
NO_CANDIDATES_CAUSE = "it is a thermal image with no temperatures, which cannot show that there is no fire"


@dataclass
class Photo:
    """The outcome for one file: a `view`, or else an `error`, or else a `substitute`."""

    source: Source
    view: View | None = None
    error: str | None = None
    substitute: Source | None = None
    """The radiometric file of the same capture that was examined in this one's place."""
    untracked_fields: dict[str, Any] | None = None
    """The fields of its line of `detections.jsonl`, if it was read but needs a `substitute`."""
    pose: CameraPose | None = None
    overlay_path: str | None = None


def process_capture(processor: ViewProcessor, detector: Detector, sources: Sequence[Source]) -> list[Photo]:
    """Return the outcome for each of `sources`. A failure affects only its own file."""
    photos = [Photo(source) for source in sources]
    is_thermal = [bool(diagnose_thermal_file(source.path)) for source in sources]
    for photo in photos:
        with _catch_failure(photo):
            if photo.source.error:
                raise InputError(f"cannot read {photo.source.name}: {photo.source.error}")
            photo.pose = read_photo_pose(photo.source.path)
    for photo, is_thermal_photo in zip(photos, is_thermal, strict=True):
        if not photo.error:
            with _catch_failure(photo):
                if is_thermal_photo:
                    pose = _find_pose(photo, photos, is_thermal)
                    photo.view = processor.process_thermal(read_thermal(photo.source.path), pose)
                else:
                    _process_visible_photo(processor, detector, photo)
    _apply_substitutes(photos)
    views = [photo.view for photo in photos if photo.view]
    if len(views) > 1:
        _align_views(views)
        _mark_cold_flames(views)
    return photos


def select_reference(views: Sequence[View]) -> View:
    """Return the view that the others are aligned to: the widest visible-light one, if there is any."""
    return min(views, key=lambda view: (view.is_thermal, view.intrinsics.focal if view.intrinsics else 0))


def map_region_box(region: Region, source: View, target: View) -> FloatArray:
    """Return the box (x0, y0, x1, y1) in pixels of `target` that shows `region` of `source`."""
    x, y, width, height = region.box
    box = np.array([x, y, x + width, y + height]) / max(source.image.shape[:2])
    return target.alignment.from_reference(source.alignment.to_reference(box)) * max(target.image.shape[:2])


def get_margin_px(source: View, target: View) -> float:
    """Return the error of `map_region_box`, in pixels of `target`."""
    tolerance = max(source.alignment.tolerance, target.alignment.tolerance)
    return tolerance / target.alignment.scale * max(target.image.shape[:2])


@contextmanager
def _catch_failure(photo: Photo) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        photo.error = describe_failure(photo.source.name, error)


def _process_visible_photo(processor: ViewProcessor, detector: Detector, photo: Photo) -> None:
    image = read_image(photo.source.path)
    try:
        photo.view = processor.process_untagged_photo(detector, image, photo.pose)
    except UnusableImageError as error:
        photo.untracked_fields = Detections(image.shape[1], image.shape[0]).to_dict() | {"unusable": str(error)}
        raise


def _find_pose(photo: Photo, photos: Sequence[Photo], is_thermal: Sequence[bool]) -> CameraPose | None:
    """Return the pose of the thermal `photo`, or a partner's if it has no position, as an exported TIFF does not."""
    if photo.pose and photo.pose.lat is not None:
        return photo.pose
    for is_thermal_partner, partner in sorted(zip(is_thermal, photos, strict=True), key=lambda pair: not pair[0]):
        if partner.pose and partner.pose.lat is not None:
            intrinsics = photo.pose.intrinsics if photo.pose else None
            if is_thermal_partner:
                intrinsics = intrinsics or partner.pose.intrinsics
            return replace(partner.pose, intrinsics=intrinsics)
    return photo.pose


def _apply_substitutes(photos: Sequence[Photo]) -> None:
    """A radiometric image stands in for a dark visible-light partner, and for its own palette rendering."""
    radiometric = next((photo.source for photo in photos if photo.view and photo.view.is_radiometric), None)
    for photo in photos:
        if photo.view and photo.view.is_candidates_only and (radiometric or not photo.view.result.detections):
            photo.untracked_fields = photo.view.result.fields
            photo.error = describe_failure(photo.source.name, UnusableImageError(NO_CANDIDATES_CAUSE))
            photo.view = None
        if radiometric and photo.untracked_fields:
            photo.substitute = radiometric
            photo.error = None


def _align_views(views: Sequence[View]) -> None:
    reference = select_reference(views)
    for view in views:
        if view is not reference:
            view.alignment = estimate_alignment(view.size, view.intrinsics, reference.size, reference.intrinsics)


def _mark_cold_flames(views: Sequence[View]) -> None:
    """Add `doubtful` to the fields of each flame that a radiometric view shows to be cold."""
    thermal = next((view for view in views if view.is_radiometric), None)
    if not thermal:
        return
    for view in views:
        for region, fields in zip(view.result.detections, view.result.fields["regions"], strict=True):
            if region.label == "fire":
                fields["doubtful"] = _diagnose_cold_flame(region, view, thermal)


def _diagnose_cold_flame(region: Region, view: View, thermal: View) -> str | None:
    """Return None unless `thermal` shows all the pixels where `region` may be, and all of them are cold."""
    box = map_region_box(region, view, thermal) + get_margin_px(view, thermal) * np.array([-1, -1, 1, 1])
    height, width = thermal.image.shape[:2]
    if not thermal.thermal_frame or box.min() < 0 or box[2] > width or box[3] > height:
        return None
    hot_boxes = np.array([hotspot.box for hotspot in thermal.result.detections], float).reshape(-1, 4)
    hot_boxes[:, 2:] += hot_boxes[:, :2]
    if (compute_box_gaps(hot_boxes, box) <= 0).any():
        return None
    x0, y0, x1, y1 = box.astype(int).tolist()
    temperature_c = thermal.thermal_frame.get_max_temperature_c((x0, y0, x1 - x0, y1 - y0))
    if temperature_c is None:
        return "the thermal image shows no hot spot there"
    if temperature_c <= MAX_COLD_TEMPERATURE_C:
        return f"the thermal image shows at most {temperature_c:.0f} °C there"
    return None
