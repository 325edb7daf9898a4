"""Writes the images of events and of unconfirmed detections."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from firenet_tf.detections import Region
from firenet_tf.flight.capture import get_margin_px, map_region_box
from firenet_tf.flight.processing import View
from firenet_tf.flight.unconfirmed import UnconfirmedDetection
from firenet_tf.flight.writers.directory import OutputDirectory
from firenet_tf.imaging.drawing import crop_around_box, draw_outlines
from firenet_tf.thermal.rendering import get_scale_range
from firenet_tf.tracking.event import Event
from firenet_tf.utils.typing import ImageArray

CROP_QUALITY = 88


def write_event_images(
    directory: OutputDirectory,
    event: Event,
    regions: Sequence[Region],
    view: View,
    capture: Sequence[View],
    input_name: str,
) -> None:
    """Write the outlined `view` and a crop of each modality in `capture`. `regions` are the event's in `view`."""
    thumbnail = event.thumbnail

    def write_image(path: str | None, suffix: str, image: ImageArray) -> str | None:
        """An image keeps its path when it is replaced."""
        reserved = path or directory.reserve_path("events", f"{event.id}{suffix}", ".jpg", input_name)
        return directory.write_image(reserved, lambda: image, CROP_QUALITY) or path

    detections = replace(view.result.detections, regions=tuple(regions))
    thumbnail.picture = write_image(thumbnail.picture, "", draw_outlines(view.result.preview, detections))
    focus = max((region for region in regions if region.label == event.label), key=lambda region: region.area_px)
    for target in capture:
        if target.is_thermal == view.is_thermal and target is not view:
            continue
        crop = _crop_view(focus, view, target)
        if crop is not None and target.thermal_frame:
            thumbnail.thermal_picture = write_image(thumbnail.thermal_picture, "_thermal", crop)
            thumbnail.temperature_range_c = get_scale_range(target.thermal_frame)
        elif crop is not None:
            thumbnail.crop = write_image(thumbnail.crop, "_crop", crop)


def write_unconfirmed_images(directory: OutputDirectory, detection: UnconfirmedDetection) -> None:
    """Write the images of the best observation of `detection`, unless they are written already."""
    best = detection.best
    if not best.pending_images:
        return
    preview, detections, crop = best.pending_images
    source_stem = re.sub(r"\W", "_", Path(detection.source).stem)[-30:]
    stem = f"{source_stem}_{best.frame:06}_{best.region_index}"
    picture_path = directory.reserve_path("unconfirmed", stem, ".jpg", detection.source)
    crop_path = directory.reserve_path("unconfirmed", f"{stem}_crop", ".jpg", detection.source)
    best.picture = directory.write_image(picture_path, partial(draw_outlines, preview, detections))
    best.crop = directory.write_image(crop_path, lambda: crop, CROP_QUALITY)
    best.pending_images = None


def _crop_view(region: Region, source: View, target: View) -> ImageArray | None:
    """Return the part of `target` that shows `region` of `source`, or None if it is outside `target`."""
    if target is source:
        return crop_around_box(target.image, region.box)
    x0, y0, x1, y1 = map_region_box(region, source, target).tolist()
    height, width = target.image.shape[:2]
    if x1 < 0 or y1 < 0 or x0 > width or y0 > height:
        return None
    # The crop adds one box width of context on each side, so this padding makes it cover the alignment error.
    padding_px = get_margin_px(source, target) / 2
    box = x0 - padding_px, y0 - padding_px, x1 - x0 + 2 * padding_px, y1 - y0 + 2 * padding_px
    x, y, box_width, box_height = map(round, box)
    return crop_around_box(target.image, (x, y, box_width, box_height))
