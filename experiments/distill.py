"""Trains the cascade of `seg_512` in PyTorch, and exports it.

python experiments/distill.py all runs/cascade --cpu    # the second stage alone, as shipped
python experiments/distill.py all runs/fast --prune     # the first stage, pruned and distilled on a CPU
python experiments/distill.py all runs/distilled        # both stages from a DINOv2 teacher, on a GPU with 80 GB

`pack` and `export` need the train extra, and `train` needs the teacher extra. Run them one by one if those are on
different machines. saved_models/seg_512/README.md has the run time and the scores, and
saved_models/seg_512_fast/README.md those of `--prune`.
"""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from experiments.distillation.flame_labels import label_flames
from experiments.distillation.packing import pack_examples
from experiments.distillation.records import ARCHIVE_FILE, FIRST_STAGE_FILE, OUTPUT_DIRECTORY, SECOND_STAGE_FILE
from firenet_tf.cli import options
from firenet_tf.cli.errors import EXIT_PARTIAL_FAILURE, handle_cli_errors, require_tensorflow
from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.loading import PUBLIC_DATASET, load_extension, open_dataset
from firenet_tf.data.splits import subsample
from firenet_tf.errors import InputError
from firenet_tf.evaluation.formatting import format_segmentation_summary
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import DEFAULT_SEGMENTER, KERAS_FILE, resolve_model_path
from firenet_tf.utils.console import console

if TYPE_CHECKING:
    import keras

type Recipe = Literal["train", "train_second_stage", "prune_first_stage"]
"""The module of `experiments.distillation` that trains the weights."""

SECOND_STAGE_BLOCKS = (1, 2, 2, 3, 3, 2)
SECOND_STAGE_KERAS_FILE = "second_stage.keras"
FLAME_GROUP = "boreal-flames"
"""The only real small flames seen from above. Without masks, the teacher would learn from none."""
CPU_GROUP_SIZES = {
    "khan": 440, "bowfire": 150, "both-urban": 200, "smoke-web": 600, "smoke-tower": 415, "smoke-drone": 80,
    "boreal-smoke": 300, "aerial-clear": 200, "aerial-canopy": 120, "aerial-landscape": 150, "aerial-roofs": 150,
    "aerial-urban": 300, "aerial-terrain": 600, "tower-clear": 150, "webcams": 80, "everyday": 200, "sunsets": 100,
    "cloud-types": 80, "fog": 60, "flight-langley": 70, "flight-morgado": 18, "flight-copr": 12,
    "flight-seneca": 10, "flight-asr": 5, "flight-kiryandongo": 4,
}  # fmt: skip
"""The images that `--cpu` takes from each group: those with masks or no fire, and few enough for 10 GB of memory."""


def build_stages(initial_model: Path) -> tuple[keras.Model, keras.Model]:
    """Return the first stage, and a shallower second stage that does not halve its input, with the initial weights."""
    require_tensorflow("Distilling")
    from firenet_tf.config.loader import load_experiment
    from firenet_tf.models import build_segmenter
    from firenet_tf.models.loading import load_keras_model

    first_stage = load_keras_model(initial_model)
    overrides = ["model.downsample_input=false", f"model.encoder.blocks={list(SECOND_STAGE_BLOCKS)}"]
    second_stage = build_segmenter(load_experiment(DEFAULT_SEGMENTER, overrides).model)
    for layer in second_stage.layers:
        if layer.weights:
            layer.set_weights(first_stage.get_layer(layer.name).get_weights())
    return first_stage, second_stage


def pack_inputs(directory: Path, initial_model: Path, corpus: Path | None, recipe: Recipe) -> None:
    stages = build_stages(initial_model)
    from experiments.distillation.keras_weights import dump_model

    directory.mkdir(parents=True)
    for model, file_name in zip(stages, (FIRST_STAGE_FILE, SECOND_STAGE_FILE), strict=True):
        dump_model(model, directory / file_name)
    with open_dataset(PUBLIC_DATASET, corpus, for_training=True) as dataset:
        examples = select_cpu_examples(dataset) if recipe == "train_second_stage" else dataset.examples
        pack_examples(map(add_flame_labels, examples), directory / ARCHIVE_FILE)


def select_cpu_examples(dataset: Dataset) -> list[Example]:
    train = dataset.get_split("train")
    selected = []
    for group, size in CPU_GROUP_SIZES.items():
        selected += subsample([example for example in train if example.group == group], size)
    return selected + [example for example in train if example.group == FLAME_GROUP]


def add_flame_labels(example: Example) -> Example:
    """Give an `example` of `FLAME_GROUP` its model-labelled fire mask. Return any other unchanged."""
    if example.group != FLAME_GROUP:
        return example
    return replace(example, annotation_types={"fire": "mask"}, read_masks=partial(label_flames, example.image))


def export_cascade(directory: Path, initial_model: Path, corpus: Path | None, recipe: Recipe) -> None:
    """Quantize both stages, choose their thresholds on `val` and its flights, and write the model's files."""
    first_stage, second_stage = build_stages(initial_model)
    from experiments.distillation.keras_weights import load_weights
    from firenet_tf.export.exporter import export_model, export_second_stage

    initial_metadata = ModelMetadata.read_from(initial_model)
    second_stage_flatbuffer = initial_metadata.second_stage
    if recipe != "train_second_stage":
        load_weights(first_stage, directory / OUTPUT_DIRECTORY / FIRST_STAGE_FILE)
    with open_dataset(PUBLIC_DATASET, corpus) as dataset:
        train = dataset.get_split("train")
        if recipe != "prune_first_stage":
            load_weights(second_stage, directory / OUTPUT_DIRECTORY / SECOND_STAGE_FILE)
            second_stage.save(directory / SECOND_STAGE_KERAS_FILE)
            second_stage_flatbuffer = export_second_stage(second_stage, train)
        metadata = ModelMetadata(
            name=DEFAULT_SEGMENTER,
            input_px=initial_metadata.input_px,
            trained_on=dataset.description,
            second_stage=second_stage_flatbuffer,
        )
        exported = export_model(
            first_stage, metadata, train, dataset.get_split("val"), directory, flights=load_extension("val", corpus)
        )
    for name, metrics in exported.validation_metrics.items():
        print(f"{name} on val: {format_segmentation_summary(metrics)}")
    for reason in exported.rejections.values():
        console.print(f"error: {reason}")
    if exported.rejections:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def main(
    stage: Literal["pack", "train", "export", "all"],
    directory: Path,
    start_from: Annotated[
        str, typer.Option(help="The model whose weights both stages start from.")
    ] = DEFAULT_SEGMENTER,
    corpus: options.Corpus = None,
    use_cpu: Annotated[bool, typer.Option("--cpu", help="Keep the first stage, and train only the second.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Keep the second stage, and prune the first.")] = False,
) -> None:
    """Pack the public corpus in DIRECTORY, train the cascade on it, or export the result with new thresholds."""
    if use_cpu and prune:
        raise InputError("--cpu and --prune each train one stage; run one, then the other with --start-from")
    recipe: Recipe = "prune_first_stage" if prune else "train_second_stage" if use_cpu else "train"
    initial_model = resolve_model_path(start_from, KERAS_FILE)
    if stage in ("pack", "all"):
        pack_inputs(directory, initial_model, corpus, recipe)
    if stage in ("train", "all"):
        # A process of its own, since TensorFlow and PyTorch would each claim the GPU's memory.
        module = f"experiments.distillation.{recipe}"
        subprocess.run(
            [sys.executable, "-m", module, directory, *(["--first-stage", start_from] * use_cpu)], check=True
        )
    if stage in ("export", "all"):
        export_cascade(directory, initial_model, corpus, recipe)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
