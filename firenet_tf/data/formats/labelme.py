"""Reads LabelMe annotations: a JSON file for each image."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, PositiveInt

from firenet_tf.classes import parse_label
from firenet_tf.data.dataset import DEFAULT_GROUP, Example, infer_split
from firenet_tf.data.formats.annotations import Annotation, ImageAnnotations, build_example, find_segmented_labels
from firenet_tf.data.formats.class_names import IGNORE_NAMES, find_labels
from firenet_tf.data.formats.file_index import FileIndex, group_by_key
from firenet_tf.data.formats.image_folder import parse_class_directory
from firenet_tf.data.formats.label_files import contains_text, read_json
from firenet_tf.errors import InputError
from firenet_tf.utils.typing import BoolArray, FloatArray

CIRCLE_VERTEX_COUNT = 64
BACKGROUND_NAME = "background"
_ShapeType = Literal[
    "polygon", "circle", "mask", "rectangle", "oriented_rectangle", "rotation", "line", "linestrip", "point", "points"
]


def _normalize_shape_type(shape_type: object) -> str:
    return str(shape_type or "polygon").strip().lower()


class _LabelMeShape(BaseModel):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: Annotated[_ShapeType, BeforeValidator(_normalize_shape_type)] = "polygon"
    mask: str | None = None


class _LabelMeFile(BaseModel):
    shapes: list[_LabelMeShape]
    flags: dict[str, bool] | None = None
    image_path: str = Field(default="", alias="imagePath")
    width: PositiveInt | None = Field(default=None, alias="imageWidth")
    height: PositiveInt | None = Field(default=None, alias="imageHeight")


def find_labelme_files(file_index: FileIndex) -> list[Path]:
    """Return the JSON files that have `shapes` or the stem of an image, provided that at least one has `shapes`."""
    json_paths = file_index.find_by_suffix(".json")
    if not any(contains_text(path, '"shapes"') for path in json_paths):
        return []
    image_stems = {path.stem.lower() for path in file_index.image_paths}
    return [path for path in json_paths if path.stem.lower() in image_stems or contains_text(path, '"shapes"')]


def read_labelme(file_index: FileIndex) -> tuple[list[Example], list[str]]:
    """Return the examples, annotated with each class that any file has, and no warnings. Other images are unlabeled."""
    annotations_by_image, errors_by_image = _parse_files(file_index, find_labelme_files(file_index))
    dataset_annotations = list(annotations_by_image.values())
    class_names = [
        annotation.class_name
        for image_annotations in dataset_annotations
        for annotation in image_annotations.annotations
    ]
    if errors_by_image and not class_names:
        raise next(iter(errors_by_image.values()))  # This is the likely reason that no class was found.
    labels = find_labels(class_names, file_index.root)
    segmented_labels = find_segmented_labels(dataset_annotations, labels)

    examples = []
    for image_path in sorted({*file_index.image_paths, *errors_by_image}):
        split = infer_split(file_index.get_parent_names(image_path))
        if image_path in annotations_by_image and _is_ignored(annotations_by_image[image_path]):
            example = Example(image_path, DEFAULT_GROUP, split, {})
        elif image_path in annotations_by_image:
            example = build_example(image_path, split, annotations_by_image[image_path], labels, segmented_labels)
        elif image_path in errors_by_image:
            example = Example.from_error(image_path, split, errors_by_image[image_path])
        else:
            warning = f"{image_path} has no label file, so it is unlabelled"
            example = Example(image_path, DEFAULT_GROUP, split, {}, warnings=(warning,))
        examples.append(example)
    return examples, []


def _is_ignored(image_annotations: ImageAnnotations) -> bool:
    """Return whether the image has a flag such as `__ignore__`."""
    return any(
        annotation.segmentation is None and annotation.class_name.lower() in IGNORE_NAMES
        for annotation in image_annotations.annotations
    )


def _parse_files(
    file_index: FileIndex, label_paths: Sequence[Path]
) -> tuple[dict[Path, ImageAnnotations], dict[Path, InputError]]:
    """Return the annotations and the errors by image path. An error with no known image is under its label path."""
    images_by_key = group_by_key(file_index.image_paths, _get_sidecar_key)
    annotations_by_image: dict[Path, ImageAnnotations] = {}
    errors_by_image: dict[Path, InputError] = {}
    for label_path in label_paths:
        # An image with the same stem has priority: pairs are often renamed together, which leaves `imagePath` stale.
        image_path = images_by_key.get(_get_sidecar_key(label_path), [None])[0]
        try:
            content = read_json(label_path, _LabelMeFile, "a LabelMe file")
            image_path = image_path or file_index.resolve_image(content.image_path, label_path)
            if image_path in annotations_by_image:
                first_path = annotations_by_image.pop(image_path).label_path
                raise InputError(f"{image_path} is labelled in both {first_path} and {label_path}")
            annotations_by_image[image_path] = _convert_file(content, label_path)
        except InputError as error:
            errors_by_image[image_path or label_path] = error
    return annotations_by_image, errors_by_image


def _get_sidecar_key(path: Path) -> str:
    return str(path.with_suffix("")).lower()


def _convert_file(content: _LabelMeFile, label_path: Path) -> ImageAnnotations:
    """Return the shapes of `content`, and an image-level annotation for each set flag whose class has no shape."""
    annotations = []
    warnings = []
    for index, shape in enumerate(content.shapes):
        if not shape.points:
            warnings.append(f"{label_path}: shapes.{index} has no points, so it is ignored")
            continue
        annotation = _convert_shape(shape)
        if annotation.segmentation is None and shape.label.lower() in IGNORE_NAMES:
            continue  # A line or point has no area to ignore.
        is_subtracted = annotation.segmentation is not None and _is_background(shape.label)
        annotations.append(annotation._replace(is_subtracted=is_subtracted))

    shape_labels = {parse_label(annotation.class_name) for annotation in annotations}
    for flag in (name for name, is_set in (content.flags or {}).items() if is_set):
        annotation_types = parse_class_directory(flag) or {}
        class_names: list[str] = [label for label, value in annotation_types.items() if value == "yes"]
        annotations += (Annotation(name, None) for name in class_names or [flag] if name not in shape_labels)
    image_size = (content.width, content.height) if content.width and content.height else None
    return ImageAnnotations(label_path, annotations, image_size, warnings=warnings)


def _is_background(class_name: str) -> bool:
    return class_name.strip("_ ").lower() == BACKGROUND_NAME


def _convert_shape(shape: _LabelMeShape) -> Annotation:
    """Return the annotation of `shape`. A rectangle, line or point has no segmentation, like a box."""
    points = np.array(shape.points).reshape(-1, 2)
    if shape.shape_type == "polygon":
        return Annotation(shape.label, [points.ravel()])
    if shape.shape_type == "rectangle" and (_is_background(shape.label) or shape.label.lower() in IGNORE_NAMES):
        (x0, y0), (x1, y1) = points.min(0), points.max(0)  # These classes mark an area, and not an object.
        return Annotation(shape.label, [np.array([x0, y0, x1, y0, x1, y1, x0, y1])])
    if shape.shape_type == "circle" and len(points) == 2:
        center, boundary_point = points
        radius = np.linalg.norm(boundary_point - center)
        angles = np.linspace(0, 2 * np.pi, CIRCLE_VERTEX_COUNT, endpoint=False)
        vertices = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        return Annotation(shape.label, [vertices.ravel()])
    if shape.shape_type == "mask" and shape.mask:
        return Annotation(shape.label, partial(_decode_mask_shape, shape.mask, points.min(0)))
    return Annotation(shape.label, None, corners=points if np.ptp(points, axis=0).any() else None)


def _decode_mask_shape(base64_png: str, top_left: FloatArray, height: int, width: int) -> BoolArray:
    """Return a mask (`height`, `width`) from `base64_png`, which covers only the box at `top_left` (x, y)."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(base64_png)), formats=["PNG"]) as patch:
            if patch.width > width + 1 or patch.height > height + 1 or np.abs(top_left).max() > max(width, height):
                raise ValueError(f"a mask does not fit in the {width}×{height} image")
            canvas = Image.new("L", (width, height))
            canvas.paste(patch.convert("L"), (int(top_left[0]), int(top_left[1])))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError("a mask is not a PNG") from error
    return np.asarray(canvas) > 0
