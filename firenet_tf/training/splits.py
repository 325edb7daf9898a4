"""Reads and validates the splits of a dataset before a run or a search."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.formats.detection import detect_and_read_dataset
from firenet_tf.data.loading import PUBLIC_DATASET, load_extension
from firenet_tf.data.splits import split_train_val, subsample
from firenet_tf.data.validation import scan_examples
from firenet_tf.errors import InputError
from firenet_tf.evaluation.formatting import GENERATED_NOTICE
from firenet_tf.utils.console import console

MAX_PRINTED_WARNINGS = 5


class Splits(NamedTuple):
    """The readable examples of a dataset, by split."""

    train: list[Example]
    val: list[Example]
    test: list[Example]
    unlabeled: list[Example]
    errors: list[str]
    """An error message for each skipped example."""
    notes: Sequence[str] = ()
    """Dataset warnings, and a description of any automatic validation split."""

    @property
    def evaluation_examples(self) -> list[Example]:
        """The examples of the final evaluation: the test split, or the validation split if that is empty."""
        return self.test or self.val


def read_splits(
    name: str, dataset: Dataset, max_validation_images: int | None = None, include_unlabeled: bool = False
) -> Splits:
    """Decode every example once, so that a corrupt file is skipped now and cannot stop training hours later.

    Part of the training data is held out if `dataset` has no validation split. Errors and warnings are printed.

    Args:
        name: The name of the run, for the console.
        dataset: The examples.
        max_validation_images: The size to which the validation split is subsampled. None keeps all of it.
        include_unlabeled: Whether to fill `Splits.unlabeled`.

    Raises:
        InputError: The training or validation split is empty, or no example is positive.
    """
    notice = f". {GENERATED_NOTICE}" if dataset.is_generated else ""
    console.print(f"{name} on {dataset.description}{notice}")
    selected = [
        example
        for example in dataset.examples
        if example.annotation_types or (include_unlabeled and example.split in (None, "train"))
    ]
    scans, failures = scan_examples(selected)
    errors = [f"Left out: {message}" for _, message in failures]
    notes = _summarize_warnings(dataset)
    labeled_scans = [scan for scan in scans if scan.example.annotation_types]

    def select_split(split: str | None) -> list[Example]:
        return [scan.example for scan in labeled_scans if scan.example.split == split]

    train = select_split("train")
    val = select_split("val")
    non_test_scans = [scan for scan in labeled_scans if scan.example.split != "test"]
    if non_test_scans and not val:
        descriptors = np.stack([scan.descriptor for scan in non_test_scans])
        train, val, split_note = split_train_val([scan.example for scan in non_test_scans], descriptors)
        notes.append(split_note)
    elif unassigned := select_split(None):
        errors.append(f"Left out: {len(unassigned):,} labelled images with no split, such as {unassigned[0].image}")

    for message in errors:
        console.print(f"error: {message}")
    for note in notes:
        console.print(note)
    if not (train and val):
        raise InputError(f"{dataset.description} has too few readable, labelled images for both train and val")
    if not any(scan.present_labels for scan in labeled_scans):
        raise InputError(f"no image in {dataset.description} has any fire or smoke labelled; see firenet data check")
    val = subsample(val, max_validation_images or len(val))
    unlabeled = [scan.example for scan in scans if not scan.example.annotation_types]
    return Splits(train, val, select_split("test"), unlabeled, errors, notes)


def read_validation_flights(data: str, corpus: Path | None) -> tuple[list[Example], list[str]]:
    """Return the readable flight photos of `data` for threshold selection, and an error message for each other one.

    They are the `val` split, or else all labeled photos outside `test`. Errors are printed.
    """
    if data == PUBLIC_DATASET:
        examples = load_extension("val", corpus)
    elif Path(data).exists():
        dataset = detect_and_read_dataset(Path(data))
        examples = dataset.get_split("val") or [
            example for example in dataset.examples if example.annotation_types and example.split != "test"
        ]
    else:
        raise InputError(f"there is no {data}; --flight-data takes {PUBLIC_DATASET} or a directory")
    scans, failures = scan_examples(examples)
    errors = [f"Left out: {message}" for _, message in failures]
    for message in errors:
        console.print(f"error: {message}")
    if not scans:
        raise InputError(f"{data} has no readable, labelled photos outside its test split")
    return [scan.example for scan in scans], errors


def _summarize_warnings(dataset: Dataset) -> list[str]:
    """Return the first distinct warnings of `dataset`, and a line that counts the rest."""
    warnings = list(dict.fromkeys(chain(dataset.warnings, *(example.warnings for example in dataset.examples))))
    summary = warnings[:MAX_PRINTED_WARNINGS]
    if len(warnings) > MAX_PRINTED_WARNINGS:
        summary.append(f"firenet data check lists {len(warnings) - MAX_PRINTED_WARNINGS:,} more warnings")
    return summary
