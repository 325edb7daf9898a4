"""Converts the instance annotations of COCO, YOLO, LabelMe and Pascal VOC to an `Example`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from firenet_tf.classes import Label, parse_label
from firenet_tf.data.dataset import DEFAULT_GROUP, AnnotationType, Box, Example, Masks, check_annotation_size
from firenet_tf.data.formats.class_names import IGNORE_NAMES, check_class_name
from firenet_tf.data.formats.rle import RLE, CompressedRLE
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import read_image_header
from firenet_tf.utils.typing import BoolArray, FloatArray, ImageArray

MAX_INSTANCE_ID = np.iinfo(np.uint16).max


class Annotation(NamedTuple):
    """One instance."""

    class_name: str
    segmentation: RLE | Sequence[FloatArray] | Callable[[int, int], BoolArray] | None
    """An RLE; polygons as x0, y0, x1, y1, ...; a function from height and width to a mask; or None for a box."""
    is_subtracted: bool = False
    """Whether its area is removed from the instances before it."""
    corners: FloatArray | None = None
    """The (N, 2) points that span a box. None for a segmentation, and for a tag or a point, which has no extent."""


class ImageAnnotations(NamedTuple):
    """The instances of one image."""

    label_path: Path
    annotations: Sequence[Annotation]
    image_size: tuple[int, int] | None = None
    """The width and height that the label file declares, if any."""
    is_normalized: bool = False
    """Whether coordinates are fractions of the image's width and height, as opposed to pixels."""
    warnings: Sequence[str] = ()


def build_example(
    image_path: Path,
    split: str | None,
    image_annotations: ImageAnnotations,
    labels: Sequence[Label],
    segmented_labels: Sequence[Label],
) -> Example:
    """Return the example of one image. A class with any box in the image gets an image-level label, and no mask.

    Args:
        image_path: The image file.
        split: Its split, if it has one.
        image_annotations: Its instances.
        labels: The classes that the dataset annotates. The others are unknown.
        segmented_labels: Those of `labels` that the dataset has masks for; see `find_segmented_labels`.
    """
    annotations = image_annotations.annotations
    class_names = dict.fromkeys(annotation.class_name for annotation in annotations)
    try:
        warnings = [check_class_name(name, image_annotations.label_path) for name in class_names]
    except InputError as error:
        return Example.from_error(image_path, split, InputError(f"{image_path.name}: {error}"))

    box_labels = _find_box_labels(annotations)
    annotation_types: dict[Label, AnnotationType] = {}
    for label in labels:
        if label in box_labels:
            annotation_types[label] = "yes"
        else:
            annotation_types[label] = "mask" if label in segmented_labels else "no"
    mask_labels = tuple(label for label in labels if annotation_types[label] == "mask")
    return Example(
        image_path,
        DEFAULT_GROUP,
        split,
        annotation_types,
        read_masks=partial(_rasterize_masks, image_path, image_annotations, mask_labels),
        read_instances=partial(_rasterize_instances, image_path, image_annotations, mask_labels),
        read_boxes=partial(compute_boxes, image_path, image_annotations),
        warnings=(*filter(None, warnings), *dict.fromkeys(image_annotations.warnings)),
    )


def find_segmented_labels(dataset_annotations: Sequence[ImageAnnotations], labels: Sequence[Label]) -> list[Label]:
    """Return the `labels` that have masks: none if the dataset has only boxes, or else all but the box-only ones."""
    labels_with_masks = set()
    labels_with_boxes = set()
    for image_annotations in dataset_annotations:
        for annotation in image_annotations.annotations:
            if annotation.segmentation is None:
                labels_with_boxes.add(parse_label(annotation.class_name))
            else:
                labels_with_masks.add(parse_label(annotation.class_name))
    if not labels_with_masks:
        return []
    return [label for label in labels if label in labels_with_masks or label not in labels_with_boxes]


def compute_boxes(image_path: Path, image_annotations: ImageAnnotations) -> dict[Label, tuple[Box, ...]]:
    """Return the boxes of each class that has any in the image, and the bounding boxes of its segmentations."""
    box_labels = _find_box_labels(image_annotations.annotations)
    height, width = shape = _get_mask_shape(image_path, image_annotations)
    size = np.array([width, height])
    boxes: dict[Label, list[Box]] = defaultdict(list)
    for annotation in image_annotations.annotations:
        label = parse_label(annotation.class_name)
        if label is None or label not in box_labels:
            continue
        if annotation.segmentation is not None:
            rle = _encode_rle(annotation, image_path, image_annotations, shape)
            corners = coco_mask.toBbox(rle).reshape(2, 2).cumsum(0)
        elif annotation.corners is not None:
            corners = annotation.corners * (size if image_annotations.is_normalized else 1)
        else:
            continue
        if not (np.isfinite(corners).all() and (corners.min(0) < size).all() and (corners.max(0) > 1).all()):
            raise InputError(
                f"{image_annotations.label_path} has a box outside {image_path.name}, which is {width}×{height}, "
                "or in the wrong units"
            )
        (x0, y0), (x1, y1) = (corners.min(0) / size).clip(0).tolist(), (corners.max(0) / size).clip(max=1).tolist()
        boxes[label].append((x0, y0, x1, y1))
    return {label: tuple(label_boxes) for label, label_boxes in boxes.items()}


def _find_box_labels(annotations: Sequence[Annotation]) -> set[Label | None]:
    return {parse_label(annotation.class_name) for annotation in annotations if annotation.segmentation is None}


def _rasterize_masks(image_path: Path, image_annotations: ImageAnnotations, labels: Sequence[Label]) -> Masks:
    shape = _get_mask_shape(image_path, image_annotations)
    annotations = image_annotations.annotations

    def rasterize_union(selected: Sequence[Annotation]) -> BoolArray:
        rles = [
            _encode_rle(annotation, image_path, image_annotations, shape)
            for annotation in selected
            if annotation.segmentation is not None
        ]
        return coco_mask.decode(coco_mask.merge(rles)).view(bool) if rles else np.zeros(shape, bool)

    masks = Masks()
    if any(annotation.is_subtracted for annotation in annotations):  # The order matters, so the union does not apply.
        instance_ids = _rasterize_instances(image_path, image_annotations, labels)
        masks.update((label, id_map > 0) for label, id_map in instance_ids.items())
    else:
        for label in labels:
            instances = [annotation for annotation in annotations if parse_label(annotation.class_name) == label]
            masks[label] = rasterize_union(instances)
    if ignored := [annotation for annotation in annotations if annotation.class_name.lower() in IGNORE_NAMES]:
        masks.ignore_mask = rasterize_union(ignored)
    return masks


def _rasterize_instances(
    image_path: Path, image_annotations: ImageAnnotations, labels: Sequence[Label]
) -> dict[Label, ImageArray]:
    shape = _get_mask_shape(image_path, image_annotations)
    instance_ids = {label: np.zeros(shape, np.uint16) for label in labels}
    for index, annotation in enumerate(image_annotations.annotations):
        label = parse_label(annotation.class_name)
        if label not in instance_ids and not annotation.is_subtracted:
            continue
        mask = coco_mask.decode(_encode_rle(annotation, image_path, image_annotations, shape)).view(bool)
        if label in instance_ids:
            instance_ids[label][mask] = 1 + index % MAX_INSTANCE_ID
        else:
            for id_map in instance_ids.values():
                id_map[mask] = 0
    return instance_ids


def _get_mask_shape(image_path: Path, image_annotations: ImageAnnotations) -> tuple[int, int]:
    """Return height and width. A declared size is checked against the image before any mask is allocated."""
    if image_annotations.image_size:
        width, height = image_annotations.image_size
        check_annotation_size(image_path, width, height)
    else:
        (width, height), _ = read_image_header(image_path)
    return height, width


def _encode_rle(
    annotation: Annotation, image_path: Path, image_annotations: ImageAnnotations, shape: tuple[int, int]
) -> CompressedRLE:
    """Validate the segmentation of `annotation`, and encode it for a mask of `shape` (height, width)."""
    segmentation = annotation.segmentation
    height, width = shape
    try:
        if callable(segmentation):
            return coco_mask.encode(np.asfortranarray(segmentation(height, width), np.uint8))
        if isinstance(segmentation, RLE):
            return segmentation.compress(height, width)
        return _encode_polygons(segmentation or (), height, width, image_annotations.is_normalized)
    except ValueError as error:
        label_path = image_annotations.label_path
        raise InputError(f"{label_path} has an invalid segmentation for {image_path.name}: {error}") from error


def _encode_polygons(
    flat_polygons: Sequence[FloatArray], height: int, width: int, is_normalized: bool
) -> CompressedRLE:
    """Encode the union of `flat_polygons`. Those with under three points are skipped, unless all are."""
    if any(len(coordinates) % 2 for coordinates in flat_polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    size = (width, height)
    scale = size if is_normalized else (1, 1)
    polygons = [coordinates.reshape(-1, 2) * scale for coordinates in flat_polygons if len(coordinates) >= 6]
    if not polygons:
        raise ValueError("a polygon has fewer than three points")
    if not all((np.abs(polygon / size - 0.5) < 2).all() for polygon in polygons):
        raise ValueError(f"a polygon extends far outside the {width}×{height} image")
    if not is_normalized and max(polygon.max() for polygon in polygons) <= 1:
        raise ValueError("its coordinates are from 0 to 1, and must be pixels")
    if all((polygon.min(0) >= size).any() or (polygon.max(0) <= 0).any() for polygon in polygons):
        raise ValueError(f"a polygon lies outside the {width}×{height} image")
    return coco_mask.merge(coco_mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], height, width))
