"""The `firenet data check` command."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firenet_tf.classes import LABELS
from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE
from firenet_tf.cli.tables import print_table
from firenet_tf.utils.files import find_unused_path

if TYPE_CHECKING:
    from firenet_tf.data.dataset import Dataset
    from firenet_tf.data.validation import ValidationReport


def check(
    path: Annotated[str, typer.Argument(help="A directory of labelled images, public or sample.")],
    output_directory: Annotated[
        Path, typer.Option("--out", file_okay=False, help="The directory for the contact sheet.")
    ] = Path("runs/check"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    data_format: options.DataFormat = None,
    corpus: options.Corpus = None,
) -> None:
    """Count a dataset's labels, draw a contact sheet of them, and list each problem by file."""
    from firenet_tf.data.loading import open_dataset
    from firenet_tf.data.preview import write_dataset_preview
    from firenet_tf.data.validation import validate_dataset

    contact_sheet_path = None
    with open_dataset(path, corpus, data_format=data_format) as dataset:
        report = validate_dataset(dataset)
        if report.scanned_examples:
            output_directory.mkdir(parents=True, exist_ok=True)
            contact_sheet_path = find_unused_path(output_directory / "contact_sheet.jpg")
            write_dataset_preview(contact_sheet_path, report.scanned_examples)
    if as_json:
        _print_json_report(dataset, report, contact_sheet_path)
    else:
        _print_text_report(dataset, report, contact_sheet_path)
    if report.errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _print_json_report(dataset: Dataset, report: ValidationReport, contact_sheet_path: Path | None) -> None:
    content = {
        "data": dataset.description,
        "format": dataset.format_name,
        "contact_sheet": str(contact_sheet_path) if contact_sheet_path else None,
        "splits": report.split_counts,
        "negatives_without_label_file": _count_implicit_negatives(dataset),
        "problems": report.errors,
        "remarks": report.warnings,
    }
    print(json.dumps(content, indent=1))


def _print_text_report(dataset: Dataset, report: ValidationReport, contact_sheet_path: Path | None) -> None:
    from firenet_tf.data.validation import LABEL_STATUSES

    print(f"{dataset.description}: {dataset.format_name}, {len(dataset.examples):,} images\n")
    rows = [
        (split, label, f"{counts['pictures']:,}", *(f"{counts[label][status]:,}" for status in LABEL_STATUSES))
        for split, counts in report.split_counts.items()
        for label in LABELS
    ]
    print_table(("split", "class", "images", *LABEL_STATUSES), rows)
    for prefix, messages in (("remark", report.warnings), ("problem", report.errors)):
        if messages:
            print()
        for message in messages:
            print(f"{prefix}: {message}")
    summary = f"Problems: {len(report.errors):,}. Remarks: {len(report.warnings):,}."
    if contact_sheet_path:
        summary += f" Contact sheet: {contact_sheet_path}"
    if counts_by_split := _count_implicit_negatives(dataset):
        breakdown = ", ".join(f"{split}: {count:,}" for split, count in counts_by_split.items())
        print(
            f"\nNO LABEL FILE: {sum(counts_by_split.values()):,} of {len(dataset.examples):,} images ({breakdown}). "
            "They are trained and scored as having no fire or smoke; remove any that are just not labelled yet."
        )
    print(f"\n{summary}")


def _count_implicit_negatives(dataset: Dataset) -> dict[str, int]:
    """Return the number of images in each split that are negative only because they have no label file."""
    from firenet_tf.data.validation import NO_SPLIT

    return Counter(example.split or NO_SPLIT for example in dataset.examples if example.is_implicit_negative)
