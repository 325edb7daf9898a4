"""Reads Pascal VOC annotations: an XML file of boxes for each image, and any class masks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from firenet_tf.classes import Label
from firenet_tf.data.dataset import DEFAULT_GROUP, Example, Masks, infer_split
from firenet_tf.data.formats.annotations import Annotation, ImageAnnotations, build_example, compute_boxes
from firenet_tf.data.formats.class_names import find_labels
from firenet_tf.data.formats.file_index import FileIndex, group_by_key
from firenet_tf.data.formats.label_files import contains_text
from firenet_tf.data.formats.segmentation_masks import (
    IMAGE_DIRECTORIES,
    find_mask_files,
    find_source_images,
    load_label_map,
    read_paired_masks,
)
from firenet_tf.data.formats.split_lists import read_split_lists
from firenet_tf.errors import InputError

MAX_XML_MB = 10
_IGNORED_DIRECTORIES = IMAGE_DIRECTORIES | {"annotations", "annotation", "labels", "xml", "xmls"}


def find_voc_files(file_index: FileIndex) -> list[Path]:
    """Return the XML files that have an `<annotation>` element or the stem of an image, if any has that element."""
    xml_paths = file_index.find_by_suffix(".xml")
    if not any(map(_has_annotation_element, xml_paths)):
        return []
    image_stems = {path.stem.lower() for path in file_index.image_paths}
    return [path for path in xml_paths if path.stem.lower() in image_stems or _has_annotation_element(path)]


def read_voc(file_index: FileIndex) -> tuple[list[Example], list[str]]:
    """Return the examples and warnings. An image with neither an XML file nor a mask is unlabeled."""
    mask_paths = find_mask_files(file_index)
    image_paths = find_source_images(file_index, mask_paths)
    annotations, errors, warnings = _parse_files(file_index.restrict_images(image_paths), find_voc_files(file_index))
    mask_examples, mask_warnings = read_paired_masks(file_index, load_label_map(file_index)) if mask_paths else ({}, [])
    splits_by_image, split_warnings = read_split_lists(file_index, image_paths)

    class_names = [annotation.class_name for image in annotations.values() for annotation in image.annotations]
    mask_labels = list(dict.fromkeys(label for example in mask_examples.values() for label in example.annotation_types))
    class_names += mask_labels
    if not class_names and (errors or warnings):  # This is the likely reason that no class was found.
        raise InputError([*map(str, errors.values()), *warnings][0])
    labels = find_labels(class_names, file_index.root)

    examples = []
    for image_path in image_paths:
        if image_path in errors:
            example = Example.from_error(image_path, None, errors[image_path])
        elif image_path in annotations:
            # CVAT writes no mask for an image with no object, whose masks are empty in every other format.
            has_omitted_mask = (
                mask_paths and image_path not in mask_examples and not annotations[image_path].annotations
            )
            segmented_labels = mask_labels if has_omitted_mask else ()
            # `<size>` is often stale, which matters only where the positions of the boxes are used.
            unsized_annotations = annotations[image_path]._replace(image_size=None)
            example = build_example(image_path, None, unsized_annotations, labels, segmented_labels)
            example = replace(example, read_boxes=partial(compute_boxes, image_path, annotations[image_path]))
            if has_omitted_mask:
                warning = f"{image_path} has no mask and no box, so it has no objects"
                example = replace(example, warnings=(*example.warnings, warning))
            elif image_path in mask_examples:
                example = _merge_masks(example, mask_examples[image_path])
        elif image_path in mask_examples:
            example = mask_examples[image_path]
        else:
            warning = f"{image_path} has no label file, so it is unlabelled"
            example = Example(image_path, DEFAULT_GROUP, None, {}, warnings=(warning,))
        split = splits_by_image.get(image_path) or infer_split(file_index.get_parent_names(image_path))
        examples.append(replace(example, split=split))
    return examples, warnings + mask_warnings + split_warnings


def _has_annotation_element(path: Path) -> bool:
    return contains_text(path, "<annotation>", "<annotation ")


def _parse_files(
    file_index: FileIndex, label_paths: Sequence[Path]
) -> tuple[dict[Path, ImageAnnotations], dict[Path, InputError], list[str]]:
    """Return the annotations and the errors by image path, and a warning for each file that has no image."""
    get_pairing_key = partial(file_index.get_pairing_key, ignored_directories=_IGNORED_DIRECTORIES)
    images_by_key = group_by_key(file_index.image_paths, get_pairing_key)
    annotations: dict[Path, ImageAnnotations] = {}
    errors: dict[Path, InputError] = {}
    warnings = []
    for label_path in label_paths:
        # An image with the same stem has priority: pairs are often renamed together, which leaves `filename` stale.
        paired_paths = images_by_key.get(get_pairing_key(label_path), [])
        image_path = paired_paths[0] if len(paired_paths) == 1 else None
        try:
            file_name, image_annotations = _parse_file(label_path)
            image_path = image_path or file_index.resolve_image(file_name or label_path.stem, label_path)
            if image_path in annotations:
                first_path = annotations[image_path].label_path
                raise InputError(f"{image_path} is labelled in both {first_path} and {label_path}")
            annotations[image_path] = image_annotations
        except InputError as error:
            if image_path:
                errors[image_path] = error
            else:
                warnings.append(str(error))
    return annotations, errors, warnings


def _parse_file(path: Path) -> tuple[str, ImageAnnotations]:
    """Return the `filename` and the objects of the XML file at `path`."""
    if path.stat().st_size > MAX_XML_MB * 10**6:
        raise InputError(f"{path} is over the limit of {MAX_XML_MB} MB")
    try:
        root = ElementTree.parse(path).getroot()
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities, which are not allowed") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}") from error
    if root.tag.rpartition("}")[2] != "annotation":
        raise InputError(f"{path} is not Pascal VOC: its root element is <{root.tag}>, and must be <annotation>")

    annotations = []
    warnings = []
    for number, element in enumerate(root.findall(".//{*}object"), 1):
        class_name = element.findtext("{*}name", "").strip()
        texts = [element.findtext(f"{{*}}bndbox/{{*}}{tag}", "") for tag in ("xmin", "ymin", "xmax", "ymax")]
        try:
            x0, y0, x1, y1 = map(float, texts)
        except ValueError:
            raise InputError(
                f"{path}: object {number} needs a <bndbox> with the numbers xmin, ymin, xmax and ymax; "
                "for polygons, export as COCO"
            ) from None
        if not class_name:
            raise InputError(f"{path}: object {number} has no <name>")
        if (x0, y0) == (x1, y1):
            warnings.append(f"{path}: object {number} has an empty box, so it is ignored")
        else:
            annotations.append(Annotation(class_name, None, corners=np.array([[x0, y0], [x1, y1]])))
    size_texts = [root.findtext(f"{{*}}size/{{*}}{tag}", "").strip() for tag in ("width", "height")]
    width, height = (int(text) if re.fullmatch(r"\d{1,9}", text) else 0 for text in size_texts)
    image_size = (width, height) if width and height else None
    return root.findtext("{*}filename", "").strip(), ImageAnnotations(path, annotations, image_size, warnings=warnings)


def _merge_masks(box_example: Example, mask_example: Example) -> Example:
    """Return `box_example` with the masks of `mask_example`, except an empty mask of a class that has a box."""
    if box_example.has_image_level_positive:
        try:
            masks = mask_example.read_masks()
        except InputError as error:
            return Example.from_error(box_example.image, None, error)
        # CVAT draws no boxes in masks, so the mask of an image with only boxes is blank.
        mask_labels = [label for label in masks if masks[label].any() or box_example.annotation_types[label] == "no"]
    elif "mask" in box_example.annotation_types.values():  # The XML file has an invalid class name.
        return box_example
    else:
        mask_labels = list(mask_example.annotation_types)
    return replace(
        mask_example,
        annotation_types={**box_example.annotation_types, **dict.fromkeys(mask_labels, "mask")},
        read_masks=partial(_read_selected_masks, mask_example, mask_labels),
        read_boxes=box_example.read_boxes,
        warnings=box_example.warnings,
    )


def _read_selected_masks(example: Example, labels: Sequence[Label]) -> Masks:
    masks = example.read_masks()
    for label in masks.keys() - set(labels):
        del masks[label]
    return masks
