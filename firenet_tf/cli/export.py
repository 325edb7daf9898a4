"""`firenet export`."""

from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, require_tensorflow
from firenet_tf.errors import InputError
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import KERAS_FILE, PRESETS_DIRECTORY, resolve_model_path
from firenet_tf.utils.console import console
from firenet_tf.utils.extras import require_extra
from firenet_tf.utils.files import find_unused_path

ONNX_MODULES = ("onnx", "onnxruntime", "tf2onnx")


def export(
    run: Annotated[str, typer.Argument(help="A run directory, a .keras file or the name of a bundled model.")],
    data: Annotated[
        str | None,
        typer.Option(help="The dataset for calibration and validation.", show_default="the model's training dataset"),
    ] = None,
    flight_data: Annotated[
        str | None,
        typer.Option(help="Select the thresholds again, also on these full-size flights: public, or a labeled path."),
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out", file_okay=False, help="The output directory.", show_default="RUN/export, or runs/NAME_export"
        ),
    ] = None,
    corpus: options.Corpus = None,
    data_format: options.DataFormat = None,
    include_onnx: Annotated[bool, typer.Option("--onnx", help="Also write model.onnx. Needs the onnx extra.")] = False,
) -> None:
    """Export a model to float32, float16 and int8 LiteRT files, and optionally ONNX, each validated against Keras."""
    model_path = resolve_model_path(run, KERAS_FILE)
    if include_onnx:
        for module in ONNX_MODULES:
            require_extra(module, "onnx", "--onnx")
    require_tensorflow("Exporting")
    from firenet_tf.data.loading import open_dataset
    from firenet_tf.evaluation.evaluators import get_evaluator
    from firenet_tf.export.exporter import LITERT_FILES, ONNX_FILE, export_model
    from firenet_tf.models.loading import has_metadata, load_model_with_metadata
    from firenet_tf.training.run_directory import read_data_format, read_data_path
    from firenet_tf.training.splits import read_splits, read_validation_flights

    model, metadata = load_model_with_metadata(model_path)
    if flight_data and metadata.kind == "classifier":
        raise InputError(f"--flight-data needs a segmenter, but {model_path} is a classifier")
    keep_thresholds = has_metadata(model_path) and not flight_data
    output_directory = output_directory or _get_default_output_directory(model_path, metadata)
    file_names = [*LITERT_FILES]
    if not keep_thresholds:
        file_names.append(KERAS_FILE)
    if include_onnx:
        file_names.append(ONNX_FILE)
    for file_name in file_names:
        if (output_directory / file_name).exists():
            raise InputError(f"{output_directory / file_name} already exists; pass a different --out")
    if not data:
        data = read_data_path(model_path.parent, metadata)
        data_format = data_format or read_data_format(model_path.parent)
    if not data:
        raise InputError(f"the training dataset of {model_path} is not recorded; pass --data")

    with open_dataset(data, corpus, data_format=data_format) as dataset:
        flights, flight_errors = read_validation_flights(flight_data, corpus) if flight_data else ([], [])
        splits = read_splits(metadata.name, dataset)
        output_directory.mkdir(parents=True, exist_ok=True)
        exported = export_model(
            model, metadata, splits.train, splits.val, output_directory, keep_thresholds, flights, include_onnx
        )

    evaluator = get_evaluator(metadata)
    for file_name, metrics in exported.validation_metrics.items():
        if file_name not in exported.rejections:
            path = model_path if file_name == KERAS_FILE and keep_thresholds else output_directory / file_name
            print(f"{path} on val: {evaluator.format_summary(metrics)}")
    if flight_data:
        for label, selected in exported.metadata.thresholds.items():
            previous = metadata.thresholds[label]
            changes = (
                f"{name} {value:.2f} (was {getattr(previous, name):.2f})"
                for name, value in selected.model_dump(exclude={"slope", "offset"}).items()
            )
            print(f"{label} thresholds: {', '.join(changes)}")
    uses_second_stage = any(thresholds.second_stage_weight for thresholds in exported.metadata.thresholds.values())
    if include_onnx and uses_second_stage and ONNX_FILE not in exported.rejections:
        console.print(f"{ONNX_FILE} and its metrics are the cascade's first stage alone; the LiteRT files have both")
    for reason in exported.rejections.values():
        console.print(f"error: {reason}")
    if exported.rejections or splits.errors or flight_errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _get_default_output_directory(model_path: Path, metadata: ModelMetadata) -> Path:
    """Return an unused directory beside `model_path`, or under `runs` for a bundled model."""
    if model_path.is_relative_to(PRESETS_DIRECTORY):
        return find_unused_path(Path("runs", f"{metadata.name}_export"))
    return find_unused_path(model_path.parent / "export")
