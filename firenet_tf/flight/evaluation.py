"""Evaluates a detector on complete flights at full resolution, as `firenet predict` would process them."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from firenet_tf.data.dataset import DEFAULT_GROUP, Example, parse_split
from firenet_tf.data.formats.image_folder import parse_class_directory
from firenet_tf.data.formats.segmentation_masks import IMAGE_DIRECTORIES
from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.evaluation.formatting import TOTAL_ROW, Table, format_metric, format_percent
from firenet_tf.evaluation.objects import SizeClass, find_objects, get_size_class, overlaps_object
from firenet_tf.flight.processing import FrameResult, process_image
from firenet_tf.geo.ground_plane import FlatGround
from firenet_tf.imaging.quality import check_image_quality
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.detector import Detector
from firenet_tf.telemetry.exif import read_photo_pose
from firenet_tf.tracking.track import FrameTime
from firenet_tf.tracking.tracker import Tracker

COUNT_KEYS = ("clear_photos", "false_alarm_photos", "false_events", "positive_photos", "found_photos")
"""The JSON keys for negative photos, false positive photos, false events, positive photos and true positive photos."""


class ObjectResult(NamedTuple):
    """The size class of a target object, and whether a region of its class overlaps it."""

    size_class: SizeClass
    is_detected: bool


class PhotoResult(NamedTuple):
    """The pipeline's output for one photo, compared with its annotations."""

    frame: FrameResult
    is_positive: bool
    objects: list[ObjectResult]


def group_by_directory(examples: Sequence[Example]) -> list[Example]:
    """Return `examples` in path order, grouped by their directories, unless the dataset has groups of its own.

    A group's name omits the directories that all images share, and those of a class, a split or a dataset layout.
    """
    if any(example.group != DEFAULT_GROUP for example in examples):
        return list(examples)
    root = os.path.commonpath(example.image.absolute().parent for example in examples)
    grouped_examples = []
    for example in sorted(examples, key=lambda example: example.image):
        names = filter(_is_flight_directory, example.image.absolute().parent.relative_to(root).parts)
        grouped_examples.append(replace(example, group="/".join(names) or DEFAULT_GROUP))
    return grouped_examples


def _is_flight_directory(name: str) -> bool:
    is_class = parse_class_directory(name) is not None and not name.isdecimal()
    return not (is_class or parse_split(name) or name.lower() in IMAGE_DIRECTORIES)


def evaluate_photo(detector: Detector, example: Example) -> PhotoResult:
    """Run detection and geolocation on the photo of `example`, and match the regions with its target objects.

    Raises:
        InputError: If the photo is unreadable, or fails the quality check as it would in `firenet predict`.
    """
    image, masks = example.read()
    height, width = image.shape[:2]
    input_px = detector.runner.metadata.input_px
    try:
        check_image_quality(image, resize_image(image, input_px, input_px))
    except UnusableImageError as error:
        raise InputError(f"{example.image} is left out of the flights: {error}") from error
    frame = process_image(detector, image, read_photo_pose(example.image), FlatGround())
    objects = [
        ObjectResult(get_size_class(target), any(overlaps_object(region, target) for region in frame.detections))
        for target in find_objects(example, masks, width, height)
    ]
    is_positive = bool(objects) or example.has_image_level_positive or any(mask.any() for mask in masks.values())
    return PhotoResult(frame, is_positive, objects)


def compute_flight_metrics(results: Iterable[tuple[Example, PhotoResult]]) -> dict[str, Any]:
    """Return the counts and rates of all `results`, under `flights` those of each flight, and under `sizes` the recall.

    A flight is a group of examples, in the order given. Its false events are those tracked in its negative photos.
    """
    counts_by_flight: dict[str, Counter[str]] = defaultdict(Counter)
    trackers: dict[str, Tracker] = defaultdict(Tracker)
    detection_flags: dict[SizeClass, list[bool]] = defaultdict(list)
    for example, (frame, is_positive, objects) in results:
        counts = counts_by_flight[example.group]
        has_detection = bool(frame.detections)
        if example.annotation_types and not is_positive:
            tracker = trackers[example.group]
            frame_time = FrameTime(str(example.image), 0, frame.timestamp)
            tracker.update(frame.features, frame.detections, frame.locations, frame_time, frame.pose, True)
            counts.update(clear_photos=1, false_alarm_photos=int(has_detection))
            counts["false_events"] = len(tracker.events)
        elif is_positive:
            counts.update(positive_photos=1, found_photos=int(has_detection))
        for size_class, is_detected in objects:
            detection_flags[size_class].append(is_detected)
    return {
        **_compute_rates(sum(counts_by_flight.values(), Counter())),
        "flights": {name: _compute_rates(counts) for name, counts in counts_by_flight.items()},
        "sizes": {
            size_class.name: {"count": len(flags), "recall": sum(flags) / len(flags)}
            for size_class, flags in sorted(detection_flags.items())
        },
    }


def _compute_rates(counts: Counter[str]) -> dict[str, Any]:
    negative_count = counts["clear_photos"]
    positive_count = counts["positive_photos"]
    return {
        **{key: counts[key] for key in COUNT_KEYS},
        "false_alarms": counts["false_alarm_photos"] / negative_count if negative_count else None,
        "false_events_per_100_photos": 100 * counts["false_events"] / negative_count if negative_count else None,
        "recall": counts["found_photos"] / positive_count if positive_count else None,
    }


def format_flight_table(metrics: Mapping[str, Any]) -> Table:
    """Return a row for each flight in the `metrics` of `compute_flight_metrics`, and one for all flights together."""
    header = ("flight", "negative photos", "false alarms", "false events per 100", "positive photos", "recall")
    rows = [
        (
            name,
            f"{flight['clear_photos']:,}",
            format_percent(flight["false_alarms"]),
            format_metric(flight["false_events_per_100_photos"], ".1f"),
            f"{flight['positive_photos']:,}",
            format_percent(flight["recall"]),
        )
        for name, flight in [*metrics["flights"].items(), (TOTAL_ROW, metrics)]
    ]
    return Table(header, rows)


def format_size_table(metrics: Mapping[str, Any]) -> Table:
    """Return a row for each size class in the `metrics` of `compute_flight_metrics`."""
    rows = [(name, f"{size['count']:,}", format_percent(size["recall"])) for name, size in metrics["sizes"].items()]
    return Table(("objects", "count", "recall"), rows)
