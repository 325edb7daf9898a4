"""Reads COCO annotations with polygons or RLE masks, in the directory layout of any annotation tool."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, FiniteFloat, NonNegativeInt

from firenet_tf.data.dataset import Example, infer_split
from firenet_tf.data.formats.annotations import Annotation, ImageAnnotations, build_example, find_segmented_labels
from firenet_tf.data.formats.class_names import find_labels
from firenet_tf.data.formats.file_index import FileIndex
from firenet_tf.data.formats.label_files import contains_text, read_json
from firenet_tf.data.formats.rectangles import convert_rectangles_to_boxes
from firenet_tf.data.formats.rle import RLE
from firenet_tf.data.formats.segmentation_masks import find_mask_files
from firenet_tf.data.formats.unsupported import reject_unsupported_file
from firenet_tf.errors import InputError
from firenet_tf.utils.typing import FloatArray

_Id = Annotated[int | str, AfterValidator(str)]
_Polygon = Annotated[list[FiniteFloat], AfterValidator(np.array)]


def _nest_flat_polygon(segmentation: Any) -> Any:
    """Accept `[x0, y0, ...]` for `[[x0, y0, ...]]`, and `{}` or `""` for no segmentation."""
    is_flat = isinstance(segmentation, list) and segmentation and not isinstance(segmentation[0], list)
    if not is_flat:
        return None if segmentation in ({}, "") else segmentation
    return [segmentation]


class _CocoAnnotation(BaseModel):
    image_id: _Id
    category_id: _Id
    segmentation: Annotated[RLE | list[_Polygon] | None, BeforeValidator(_nest_flat_polygon)] = None
    bbox: list[float | None] | None = None
    keypoints: list[float | None] | None = None

    def has_box(self) -> bool:
        """Return whether there is a box with a width or height, or else a keypoint."""
        return any((self.bbox or [])[2:4]) or any(self.keypoints or [])

    def get_corners(self) -> FloatArray | None:
        """Return two opposite corners of the box, or None if it has no extent."""
        if self.bbox is None or len(self.bbox) < 4 or not any(self.bbox[2:4]):
            return None
        return np.array(self.bbox[:4], float).reshape(2, 2).cumsum(0)


class _CocoImage(BaseModel):
    id: _Id
    file_name: str
    width: NonNegativeInt | None = None
    height: NonNegativeInt | None = None

    def get_size(self) -> tuple[int, int] | None:
        """Return width and height. Label Studio writes null for an image that it did not open."""
        return (self.width, self.height) if self.width and self.height else None


class _CocoCategory(BaseModel):
    id: _Id
    name: str
    supercategory: str | None = None


class _CocoFile(BaseModel):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory]


class _ParsedFile(NamedTuple):
    path: Path
    class_names: list[str]
    images: list[tuple[str, ImageAnnotations]]
    """The `file_name` and annotations of each image."""


def find_coco_files(file_index: FileIndex) -> list[Path]:
    """Return the JSON files that have a COCO file's name or content."""
    return list(filter(_is_coco_file, file_index.find_by_suffix(".json")))


def read_coco_directory(file_index: FileIndex) -> tuple[list[Example], list[str]]:
    """Return the examples of all COCO files, and a warning for each other image that is not a mask."""
    examples = read_coco(file_index, find_coco_files(file_index))
    known_paths = {*find_mask_files(file_index), *(example.image for example in examples)}
    unlisted_paths = sorted(set(file_index.image_paths) - known_paths)
    return examples, [f"{path} is not in the annotations, so it is skipped" for path in unlisted_paths]


def _is_coco_file(path: Path) -> bool:
    name = path.name.lower()
    has_coco_name = name == "annotations.json" or name.endswith(".coco.json") or name.startswith("instances_")
    return has_coco_name or contains_text(path, '"annotations"')


def read_coco(file_index: FileIndex, label_paths: Sequence[Path]) -> list[Example]:
    """Return the examples of the COCO files `label_paths`. A class with no category in a file is unknown in it."""
    # COCO's own layout, which CVAT follows, has files of keypoints and captions beside those of instances.
    instance_paths = [path for path in label_paths if path.name.lower().startswith("instances")]
    parsed_files = [_parse_file(path) for path in instance_paths or label_paths]
    annotations_by_entry = convert_rectangles_to_boxes(
        {(parsed.path, index): entry for parsed in parsed_files for index, (_, entry) in enumerate(parsed.images)}
    )
    dataset_annotations = list(annotations_by_entry.values())

    examples = []
    label_paths_by_image: dict[Path, Path] = {}
    for label_path, class_names, images in parsed_files:
        labels = find_labels(class_names, label_path)
        segmented_labels = find_segmented_labels(dataset_annotations, labels)
        name_tokens = re.split(r"[_.\-]", label_path.stem.lower())
        file_split = infer_split([*file_index.get_parent_names(label_path), *name_tokens])
        for index, (file_name, _) in enumerate(images):
            image_annotations = annotations_by_entry[label_path, index]
            try:
                image_path = file_index.resolve_image(file_name, label_path, name_tokens)
                split = file_split or infer_split(file_index.get_parent_names(image_path))
                examples.append(build_example(image_path, split, image_annotations, labels, segmented_labels))
            except InputError as error:
                image_path = label_path.parent / file_name
                examples.append(Example.from_error(image_path, file_split, error))
            if first_path := label_paths_by_image.get(image_path):
                location = f"twice in {label_path}" if first_path == label_path else f"in {first_path} and {label_path}"
                raise InputError(f"{image_path} is labelled {location}; keep one, or give --data the file to use")
            label_paths_by_image[image_path] = label_path
    return examples


def _parse_file(path: Path) -> _ParsedFile:
    try:
        coco = read_json(path, _CocoFile, "COCO")
    except InputError:
        reject_unsupported_file(path)
        raise
    category_names = {category.id: category.name for category in coco.categories}
    annotations_by_image: dict[int | str, list[Annotation]] = {image.id: [] for image in coco.images}
    if len(annotations_by_image) < len(coco.images):
        raise InputError(f"{path} gives one id to several images")
    if len(category_names) < len({(category.id, category.name) for category in coco.categories}):
        raise InputError(f"{path} gives one id to several categories")
    # CVAT writes image tags as a file of annotations with no geometry fields.
    has_geometry = any(annotation.model_fields_set & {"segmentation", "bbox"} for annotation in coco.annotations)
    warnings_by_image: dict[int | str, list[str]] = {image.id: [] for image in coco.images}
    for index, annotation in enumerate(coco.annotations):
        if annotation.image_id not in annotations_by_image or annotation.category_id not in category_names:
            raise InputError(f"{path}: annotations.{index} has an image_id or category_id that is not listed")
        segmentation: Any = annotation.segmentation
        if isinstance(segmentation, list):
            segmentation = [polygon for polygon in segmentation if len(polygon)] or None
        if has_geometry and segmentation is None and not annotation.has_box():
            warning = f"{path}: annotations.{index} has neither a segmentation nor a box, so it is ignored"
            warnings_by_image[annotation.image_id].append(warning)
            continue
        class_name = category_names[annotation.category_id]
        corners = annotation.get_corners() if segmentation is None else None
        annotations_by_image[annotation.image_id].append(Annotation(class_name, segmentation, corners=corners))

    # Roboflow lists the project itself as the root category, and a project may be named "smoke".
    supercategories = {category.supercategory for category in coco.categories}
    class_names = [
        category.name
        for category in coco.categories
        if not (category.supercategory == "none" and category.name in supercategories)
    ]
    used_category_ids = {annotation.category_id for annotation in coco.annotations}
    class_names += [category_names[category_id] for category_id in used_category_ids]
    images = []
    for image in coco.images:
        annotations = annotations_by_image[image.id]
        image_annotations = ImageAnnotations(path, annotations, image.get_size(), warnings=warnings_by_image[image.id])
        images.append((image.file_name, image_annotations))
    return _ParsedFile(path, class_names, images)
