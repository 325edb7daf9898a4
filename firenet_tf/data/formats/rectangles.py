"""Recognizes boxes that an exporter wrote as polygons, which would make false masks."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from firenet_tf.classes import Label, parse_label
from firenet_tf.data.formats.annotations import Annotation, ImageAnnotations
from firenet_tf.utils.typing import FloatArray

RELATIVE_TOLERANCE = 0.02
"""The rounding error of a vertex, as a fraction of the polygon's extent."""
MAX_OUTLINE_SIDE_PX = 8
MAX_OUTLINE_SIDE_FRACTION = 0.015
"""The true outline of an object up to this size is often a rectangle. The fraction is for normalized coordinates."""


def convert_rectangles_to_boxes[Key](dataset: Mapping[Key, ImageAnnotations]) -> dict[Key, ImageAnnotations]:
    """Return `dataset` with boxes in place of the fire and smoke polygons that are rectangles, and a warning.

    These are all polygons of a class that has only oriented boxes, and any other large axis-aligned rectangle.
    """
    quadrilaterals: dict[Label, list[FloatArray | None]] = defaultdict(list)
    for image_annotations in dataset.values():
        for annotation in image_annotations.annotations:
            label = parse_label(annotation.class_name)
            if label and annotation.segmentation is not None:
                quadrilaterals[label].append(_get_quadrilateral(annotation))
    box_labels = {label for label, shapes in quadrilaterals.items() if _are_oriented_boxes(shapes)}
    return {key: _convert_image(image_annotations, box_labels) for key, image_annotations in dataset.items()}


def _convert_image(image_annotations: ImageAnnotations, box_labels: set[Label]) -> ImageAnnotations:
    max_outline_side = MAX_OUTLINE_SIDE_FRACTION if image_annotations.is_normalized else MAX_OUTLINE_SIDE_PX
    annotations = []
    warnings = list(image_annotations.warnings)
    for annotation in image_annotations.annotations:
        label = parse_label(annotation.class_name)
        vertices = _get_quadrilateral(annotation)
        if label is None or vertices is None:
            annotations.append(annotation)
        elif label in box_labels:
            annotations.append(Annotation(annotation.class_name, None, corners=vertices))
            warnings.append(f"every {label} polygon is a rectangle, so they are read as boxes, and not as masks")
        elif _is_axis_aligned(vertices) and np.ptp(vertices, axis=0).min() > max_outline_side:
            annotations.append(Annotation(annotation.class_name, None, corners=vertices))
            warnings.append(f"{image_annotations.label_path} has rectangular {label} polygons, which are read as boxes")
        else:
            annotations.append(annotation)
    return image_annotations._replace(annotations=annotations, warnings=warnings)


def _get_quadrilateral(annotation: Annotation) -> FloatArray | None:
    """Return the vertices (4, 2) if `annotation` is one polygon of four, apart from a repeated first vertex."""
    polygons = annotation.segmentation
    if not isinstance(polygons, list) or len(polygons) != 1 or len(polygons[0]) not in (8, 10):
        return None
    vertices: FloatArray = polygons[0].reshape(-1, 2)
    return vertices[:4] if len(vertices) == 4 or np.array_equal(vertices[0], vertices[4]) else None


def _are_oriented_boxes(shapes: list[FloatArray | None]) -> bool:
    """Normalization skews a rotated rectangle into a parallelogram, and clipping to the image distorts some."""
    quadrilaterals = [vertices for vertices in shapes if vertices is not None]
    return len(quadrilaterals) == len(shapes) and 2 * sum(map(_is_parallelogram, quadrilaterals)) >= len(shapes)


def _is_parallelogram(vertices: FloatArray) -> bool:
    residual = vertices[0] - vertices[1] + vertices[2] - vertices[3]
    return bool((np.abs(residual) <= 2 * RELATIVE_TOLERANCE * np.ptp(vertices, axis=0)).all())


def _is_axis_aligned(vertices: FloatArray) -> bool:
    edges = np.abs(vertices - np.roll(vertices, 1, axis=0))
    return bool((edges <= RELATIVE_TOLERANCE * np.ptp(vertices, axis=0)).any(axis=1).all())
