"""COCO mask average precision (AP), computed by pycocotools."""

import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import cv2
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from firenet_tf.classes import LABELS, Label
from firenet_tf.data.dataset import Example
from firenet_tf.data.instances import label_connected_components
from firenet_tf.detections import Region
from firenet_tf.evaluation.aggregation import compute_mean_ignoring_none
from firenet_tf.evaluation.formatting import format_metric
from firenet_tf.inference.detector import Detector
from firenet_tf.utils.typing import BoolArray, ImageArray

AP_METRICS = ("AP", "AP50", "AP75", "AP small", "AP medium", "AP large")
"""The first six entries of `COCOeval.stats`."""
MIN_SCORE = 0.05
MIN_INSTANCE_AREA_PX = 16
"""Smaller target instances are ignored, as COCO ignores crowd annotations."""
CATEGORY_ID = 1
"""Each class is evaluated separately, because each is annotated on different images."""

type CocoAnnotation = dict[str, Any]


class CocoInstances(NamedTuple):
    """One image's target and predicted instances, for each class that it has a mask of."""

    targets: dict[Label, list[CocoAnnotation]]
    predictions: dict[Label, list[CocoAnnotation]]
    has_instance_annotations: bool
    """If False, the targets are the connected components of semantic masks."""


def lower_score_threshold(detector: Detector) -> None:
    """Make the model of `detector` report every region that scores `MIN_SCORE` or more, since AP ranks them all."""
    metadata = detector.runner.metadata
    lowered_thresholds = {
        label: thresholds.model_copy(update={"report": MIN_SCORE}) for label, thresholds in metadata.thresholds.items()
    }
    detector.runner.metadata = metadata.model_copy(update={"thresholds": lowered_thresholds})


def evaluate_average_precision(detector: Detector, examples: Iterable[Example]) -> dict[str, Any]:
    """Return the mean of each of `AP_METRICS` over the classes, from 0 to 1, and under each label that class's own.

    Call `lower_score_threshold` on `detector` first. A class is evaluated on the `examples` that have its mask, and
    an undefined metric is None. `instances` says how the target instances were obtained.
    """
    images = [_collect_instances(detector, example) for example in examples]
    metrics_by_label: dict[str, Any] = {label: _compute_class_metrics(images, label) for label in LABELS}
    mean_metrics = {
        name: compute_mean_ignoring_none(metrics[name] for metrics in metrics_by_label.values()) for name in AP_METRICS
    }
    instance_source = "drawn" if any(image.has_instance_annotations for image in images) else "connected parts"
    return {**mean_metrics, **metrics_by_label, "instances": instance_source}


def format_average_precision(metrics: Mapping[str, Any]) -> str:
    """Format the `metrics` of `evaluate_average_precision` as one line."""
    values = ", ".join(f"{name} {format_metric(metrics[name])}" for name in AP_METRICS)
    return f"{values} (instances: {metrics['instances']})"


def _collect_instances(detector: Detector, example: Example) -> CocoInstances:
    image, masks = example.read()
    height, width = image.shape[:2]
    detections = detector.detect(image) if masks else ()
    annotated_ids = example.read_instances()
    targets = {}
    predictions = {}
    for label, mask in masks.items():
        instance_ids = annotated_ids[label] if label in annotated_ids else label_connected_components(mask)
        targets[label] = _encode_targets(label, instance_ids, masks.ignore_mask)
        predictions[label] = [_encode_region(region, height, width) for region in detections if region.label == label]
    return CocoInstances(targets, predictions, has_instance_annotations=bool(annotated_ids))


def _encode_targets(label: Label, instance_ids: ImageArray, ignore_mask: BoolArray | None) -> list[CocoAnnotation]:
    """Return an annotation for each positive ID in `instance_ids` (H, W), and a crowd one for `ignore_mask` (H, W)."""
    height, width = instance_ids.shape
    annotations = []
    for instance_id in np.unique(instance_ids[instance_ids > 0]):
        mask = instance_ids == instance_id
        x, y, box_width, box_height = cv2.boundingRect(mask.view(np.uint8))
        region = Region(label, 1, (x, y, box_width, box_height), mask[y : y + box_height, x : x + box_width])
        annotations.append(_encode_region(region, height, width) | {"iscrowd": region.area_px < MIN_INSTANCE_AREA_PX})
    if ignore_mask is not None:
        ignored_region = Region(label, 1, (0, 0, width, height), ignore_mask)
        annotations.append(_encode_region(ignored_region, height, width) | {"iscrowd": True})
    return annotations


def _encode_region(region: Region, height: int, width: int) -> CocoAnnotation:
    return {"segmentation": region.encode_rle(height, width), "area": region.area_px, "score": region.score}


def _compute_class_metrics(images: Sequence[CocoInstances], label: Label) -> dict[str, float | None]:
    annotated_images = [image for image in images if label in image.targets]
    if not annotated_images:
        return dict.fromkeys(AP_METRICS)
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
        targets = _build_coco_index([image.targets[label] for image in annotated_images])
        predictions = _build_coco_index([image.predictions[label] for image in annotated_images])
        coco_eval = COCOeval(targets, predictions, "segm")
        coco_eval.evaluate()
        coco_eval.accumulate()
        coco_eval.summarize()
    # pycocotools gives -1 for a size range with no targets.
    values = [float(value) if value >= 0 else None for value in coco_eval.stats[: len(AP_METRICS)]]
    return dict(zip(AP_METRICS, values, strict=True))


def _build_coco_index(annotations_by_image: Sequence[Sequence[CocoAnnotation]]) -> COCO:
    annotations: list[CocoAnnotation] = []
    for image_id, image_annotations in enumerate(annotations_by_image):
        for annotation in image_annotations:
            annotation_id = len(annotations) + 1  # pycocotools takes 0 for "unmatched".
            annotations.append(annotation | {"id": annotation_id, "image_id": image_id, "category_id": CATEGORY_ID})
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id, "height": 0, "width": 0} for image_id in range(len(annotations_by_image))],
        "categories": [{"id": CATEGORY_ID}],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
