"""The `firenet evaluate` command. Its imports are deferred, so that other commands start quickly."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, require_tensorflow
from firenet_tf.cli.tables import print_table
from firenet_tf.errors import InputError
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import resolve_model_path
from firenet_tf.utils.console import console, create_progress_bar

if TYPE_CHECKING:
    from firenet_tf.data.dataset import Dataset, Example
    from firenet_tf.inference.runtime import ModelRunner


def evaluate(
    data: options.Data,
    model: options.Model = None,
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all.", show_default="test, or else val, or else all")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
    with_ap: Annotated[bool, typer.Option("--ap", help="Add COCO mask AP.")] = False,
    with_flights: Annotated[
        bool, typer.Option("--flights", help="Add flights at full resolution: false events, and recall by size.")
    ] = False,
    with_robustness: Annotated[
        bool, typer.Option("--robustness", help="Add corrupted and generated images. The default split is then val.")
    ] = False,
    negative_sources: Annotated[
        list[Path] | None,
        typer.Option("--clear", help="For --robustness: full-resolution photos with no fire, or a directory of them."),
    ] = None,
    held_out_groups: Annotated[
        list[str] | None,
        typer.Option("--left-out", metavar="GROUP", help="For --robustness: a group held out from training."),
    ] = None,
    error_sheet_path: Annotated[
        Path | None, typer.Option("--worst", metavar="FILE.png", help="Draw the 50 worst errors on a contact sheet.")
    ] = None,
    corpus: options.Corpus = None,
    data_format: options.DataFormat = None,
    tiles: options.Tiles = True,
    threads: options.Threads = None,
) -> None:
    """Evaluate a model on labeled images, by group."""
    from firenet_tf.data.loading import PUBLIC_DATASET, load_extension, open_dataset
    from firenet_tf.evaluation.evaluators import get_evaluator
    from firenet_tf.evaluation.formatting import GENERATED_NOTICE
    from firenet_tf.evaluation.model_evaluation import ModelEvaluation
    from firenet_tf.flight.evaluation import compute_flight_metrics, evaluate_photo, group_by_directory
    from firenet_tf.flight.sources import find_sources
    from firenet_tf.reports.error_sheet import write_error_sheet

    model_path = resolve_model_path(model)
    loaded_model = _load_model(model_path)
    metadata = ModelMetadata.read_from(loaded_model) if isinstance(loaded_model, Path) else loaded_model.metadata
    evaluator = get_evaluator(metadata)
    held_out_groups = held_out_groups or []
    with_robustness = with_robustness or bool(negative_sources or held_out_groups)
    if metadata.kind == "classifier" and (with_ap or with_flights or with_robustness or error_sheet_path):
        raise InputError(
            f"--ap, --flights, --robustness and --worst need a segmenter, but {model_path} is a classifier"
        )
    if error_sheet_path:
        _check_error_sheet_path(error_sheet_path)
    negative_photos = [source.get_visible_path() for source in find_sources(negative_sources or ())]

    with open_dataset(data, corpus, data_format=data_format) as dataset, create_progress_bar() as progress:
        if not split and with_robustness and dataset.get_split("val"):
            split = "val"
        split, examples = dataset.select_evaluation_split(split)
        _check_groups_exist(held_out_groups, examples)
        _print_dataset_warning(dataset, examples)

        evaluation = ModelEvaluation(evaluator, loaded_model, examples, threads=threads, tiles=tiles, progress=progress)
        metrics = evaluation.compute_metrics()
        if with_robustness:
            metrics["robustness"] = evaluation.evaluate_robustness(negative_photos, held_out_groups)
        if with_flights:
            has_public_flights = data == PUBLIC_DATASET and split in ("val", "test")
            photos = load_extension(split, corpus) if has_public_flights else group_by_directory(examples)
            metrics["flights"] = compute_flight_metrics(evaluation.map_items(evaluate_photo, photos, "flights"))
        if error_sheet_path:
            write_error_sheet(error_sheet_path, evaluation.results, evaluation.create_predictor())
        if with_ap:
            metrics["ap"] = evaluation.evaluate_average_precision()

    if dataset.is_generated:
        console.print(GENERATED_NOTICE)
    if as_json:
        inputs = {"model": str(model_path), "data": dataset.description, "generated": dataset.is_generated}
        print(json.dumps({**inputs, "split": split, **metrics, "errors": evaluation.errors}, indent=1))
    else:
        print_table(*evaluator.format_group_table(metrics))
        error_suffix = f"; {len(evaluation.errors)} NOT EXAMINED" if evaluation.errors else ""
        print(f"\n{split} of {dataset.description}: {evaluator.format_summary(metrics)}{error_suffix}")
        _print_optional_metrics(metrics)
    if evaluation.errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _load_model(path: Path) -> ModelRunner | Path:
    """Return a runner for a `.keras` file. A LiteRT file stays a `path`, because each thread loads its own copy."""
    if path.suffix != ".keras":
        return path
    require_tensorflow("Evaluating a .keras file")
    from firenet_tf.evaluation.keras_runner import KerasRunner

    return KerasRunner.load(path)


def _check_error_sheet_path(path: Path) -> None:
    if path.suffix.lower() != ".png" or path.exists() or not path.parent.is_dir():
        raise InputError(f"--worst must be a new .png file in an existing directory, but is {path}")


def _check_groups_exist(held_out_groups: Sequence[str], examples: Sequence[Example]) -> None:
    groups = {example.group for example in examples}
    unknown_groups = set(held_out_groups) - groups
    if unknown_groups:
        raise InputError(
            f"--left-out: there is no group {min(unknown_groups)}; choose from {', '.join(sorted(groups))}"
        )


def _print_dataset_warning(dataset: Dataset, examples: Sequence[Example]) -> None:
    """Print one of the warnings of `dataset` and `examples`, and their count if there are more."""
    warnings = set(dataset.warnings).union(*(example.warnings for example in examples))
    if len(warnings) > 1:
        console.print(f"{min(warnings)}; firenet data check lists {len(warnings):,} warnings")
    elif warnings:
        console.print(min(warnings))


def _print_optional_metrics(metrics: dict[str, Any]) -> None:
    """Print the sections of `metrics` that `--ap`, `--flights` and `--robustness` added."""
    from firenet_tf.evaluation.coco_ap import format_average_precision
    from firenet_tf.evaluation.formatting import format_robustness_table
    from firenet_tf.flight.evaluation import format_flight_table, format_size_table

    if "ap" in metrics:
        print(format_average_precision(metrics["ap"]))
    tables = []
    if "flights" in metrics:
        tables += [format_flight_table(metrics["flights"]), format_size_table(metrics["flights"])]
    if "robustness" in metrics:
        tables.append(format_robustness_table(metrics["robustness"]))
    for table in tables:
        if table.rows:
            print()
            print_table(*table)
