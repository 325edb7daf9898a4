"""Average the weights of consecutive runs (stochastic weight averaging), and export the result.

python experiments/average.py runs/first runs/second --data public --out runs/average
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, handle_cli_errors, require_tensorflow
from firenet_tf.errors import InputError
from firenet_tf.evaluation.evaluators import get_evaluator
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import KERAS_FILE, resolve_model_path
from firenet_tf.utils.console import console
from firenet_tf.utils.typing import FloatArray


def average_weights(weight_lists: Sequence[Sequence[FloatArray]]) -> list[Any]:
    """Return the element-wise mean of several results of `model.get_weights()`."""
    shape_lists = {tuple(weight.shape for weight in weights) for weights in weight_lists}
    if len(shape_lists) > 1:
        raise InputError("the models have different architectures, so their weights cannot be averaged")
    return [np.mean(weights, axis=0) for weights in zip(*weight_lists, strict=True)]


def main(
    runs: Annotated[list[Path], typer.Argument(help="Run directories or .keras files. The last gives the metadata.")],
    data: options.Data,
    output_directory: Annotated[Path, typer.Option("--out", help="A new directory for the model files.")],
    corpus: options.Corpus = None,
) -> None:
    """Average the weights of runs that continue one another, select thresholds, and export."""
    require_tensorflow("Averaging")
    from firenet_tf.data.loading import open_dataset
    from firenet_tf.export.exporter import export_model
    from firenet_tf.models.loading import load_keras_model
    from firenet_tf.training.splits import read_splits

    model_paths = [resolve_model_path(run, KERAS_FILE) for run in runs]
    metadata = ModelMetadata.read_from(model_paths[-1])
    models = [load_keras_model(path) for path in model_paths]
    averaged_model = models[0]
    averaged_model.set_weights(average_weights([model.get_weights() for model in models]))
    output_directory.mkdir(parents=True)
    with open_dataset(data, corpus) as dataset:
        splits = read_splits("The average", dataset)
        export = export_model(averaged_model, metadata, splits.train, splits.val, output_directory)
    for file_name, metrics in export.validation_metrics.items():
        print(f"{file_name} on val: {get_evaluator(metadata).format_summary(metrics)}")
    for reason in export.rejections.values():
        console.print(f"error: {reason}")
    if export.rejections or splits.errors:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
