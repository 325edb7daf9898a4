"""Dataset validation: decodes every example once, before training or for `firenet data check`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from firenet_tf.classes import LABELS, Label
from firenet_tf.data.dataset import SPLITS, TRANSPOSING_ORIENTATIONS, Dataset, Example
from firenet_tf.data.deduplication import (
    DUPLICATE_THRESHOLD,
    THUMBNAIL_PX,
    compute_dct_descriptor,
    compute_similarity_rows,
)
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import read_image_header
from firenet_tf.utils.console import create_progress_bar
from firenet_tf.utils.parallel import get_default_thread_count, map_parallel
from firenet_tf.utils.typing import FloatArray

NO_SPLIT = "no split"
LABEL_STATUSES = ("outlined", "only present", "absent", "unknown")
"""Keys of `data check --json`: a nonempty mask, an image-level positive, a negative, and no annotation."""


class ScannedExample(NamedTuple):
    """An example that decodes without error."""

    example: Example
    descriptor: FloatArray
    """The DCT descriptor of the image, for near-duplicate detection."""
    present_labels: frozenset[Label]
    """The classes with an image-level positive label or a nonempty mask."""


class ValidationReport(NamedTuple):
    """The result of `validate_dataset`."""

    split_counts: dict[str, dict[str, Any]]
    """For each split: the count of usable images as `pictures`, and for each label the counts of `LABEL_STATUSES`."""
    errors: list[str]
    """Unusable examples, and near-duplicates across splits."""
    warnings: list[str]
    scanned_examples: list[ScannedExample]


def scan_examples(examples: Sequence[Example]) -> tuple[list[ScannedExample], list[tuple[Example, str]]]:
    """Decode `examples` in parallel. Return the usable ones, and the others with their error messages."""
    scanned_examples = []
    failures = []
    with create_progress_bar() as progress:
        results = map_parallel(_scan_example, examples, get_default_thread_count())
        for example, result in progress.track(results, len(examples), description="checking images"):
            if isinstance(result, InputError):
                failures.append((example, str(result)))
            else:
                scanned_examples.append(result)
    return scanned_examples, failures


def validate_dataset(dataset: Dataset) -> ValidationReport:
    """Count the annotations of `dataset` by split, and collect its errors and warnings."""
    scanned_examples, failures = scan_examples(dataset.examples)
    by_split = {
        split: [scanned for scanned in scanned_examples if (scanned.example.split or NO_SPLIT) == split]
        for split in (*SPLITS, NO_SPLIT)
    }
    split_counts = {split: _count_label_statuses(members) for split, members in by_split.items() if members}

    errors = [message for _, message in failures]
    errors += _check_split_leakage(by_split)
    if not any(scanned.present_labels for scanned in scanned_examples):
        errors.append(f"no usable image in {dataset.description} has any fire or smoke labelled")

    warnings = list(dataset.warnings)
    warnings += (warning for scanned in scanned_examples for warning in scanned.example.warnings)
    warnings += _check_exif_orientations(scanned_examples, dataset.format_name)
    return ValidationReport(split_counts, errors, list(dict.fromkeys(warnings)), scanned_examples)


def _scan_example(example: Example) -> ScannedExample:
    image, masks = example.read(2 * THUMBNAIL_PX)
    present_labels = frozenset(
        label
        for label, annotation_type in example.annotation_types.items()
        if annotation_type == "yes" or (annotation_type == "mask" and masks[label].any())
    )
    return ScannedExample(example, compute_dct_descriptor(image), present_labels)


def _get_label_status(scanned: ScannedExample, label: Label) -> str:
    annotation_type = scanned.example.annotation_types.get(label)
    if annotation_type is None:
        return "unknown"
    if label not in scanned.present_labels:
        return "absent"
    return "only present" if annotation_type == "yes" else "outlined"


def _count_label_statuses(scanned_examples: Sequence[ScannedExample]) -> dict[str, Any]:
    counts: dict[str, Any] = {"pictures": len(scanned_examples)}
    for label in LABELS:
        statuses = [_get_label_status(scanned, label) for scanned in scanned_examples]
        counts[label] = {status: statuses.count(status) for status in LABEL_STATUSES}
    return counts


def _check_split_leakage(by_split: Mapping[str, Sequence[ScannedExample]]) -> Iterator[str]:
    """Yield an error for each image that has a near-duplicate in an earlier one of `SPLITS`."""
    descriptors = {
        split: np.stack([scanned.descriptor for scanned in by_split[split]]) for split in SPLITS if by_split[split]
    }
    for reference_split, query_split in combinations(descriptors, 2):
        rows = compute_similarity_rows(descriptors[query_split], descriptors[reference_split])
        for query, similarities in zip(by_split[query_split], rows, strict=True):
            if similarities.max() >= DUPLICATE_THRESHOLD:
                duplicate = by_split[reference_split][int(similarities.argmax())].example.image
                yield f"{query.example.image} in {query_split} is a near-duplicate of {duplicate} in {reference_split}"


def _check_exif_orientations(scanned_examples: Sequence[ScannedExample], format_name: str) -> Iterator[str]:
    """Yield a warning for each rotated image whose mask size cannot show whether the mask is rotated too."""
    for scanned in scanned_examples:
        example = scanned.example
        if not scanned.present_labels or "mask" not in example.annotation_types.values():
            continue
        (width, height), orientation = read_image_header(example.image)
        # YOLO's coordinates are normalized, so they fit an image of any size.
        is_verified_by_size = orientation in TRANSPOSING_ORIENTATIONS and width != height and format_name != "YOLO"
        if orientation > 1 and not is_verified_by_size:
            yield (
                f"{example.image} has EXIF orientation {orientation}; "
                "its annotations are assumed to be for the rotated image"
            )
