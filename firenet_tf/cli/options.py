"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from firenet_tf.data import formats
from firenet_tf.utils.parallel import MAX_THREADS

MODEL_HELP = "A model file, a run directory or a preset name."
Model = Annotated[str | None, typer.Option(help=MODEL_HELP, show_default="seg_512")]
Data = Annotated[
    str,
    typer.Option(help="sample (generated), public (real images), public-core (without its extension) or a directory."),
]
DataFormat = Annotated[
    formats.DataFormat | None, typer.Option(help="The format of a dataset's labels.", show_default="detected")
]
Corpus = Annotated[
    Path | None,
    typer.Option(envvar="FIRENET_CORPUS", help="A local copy for --data public, which is otherwise downloaded."),
]
Threads = Annotated[
    int | None, typer.Option(min=1, max=MAX_THREADS, help="CPU cores to use.", show_default="all, up to 4")
]
Tiles = Annotated[bool, typer.Option(help="Process large photos in tiles as well as in full.")]
ExperimentName = Annotated[str, typer.Argument(help="An experiment, such as seg_512 or cls_250.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config value; may be repeated.")
]
OverridesFile = Annotated[
    Path | None, typer.Option(help="A JSON file of config overrides, such as a search's best.json.")
]


def add_time_override(overrides: list[str] | None, minutes: float | None) -> list[str]:
    """Return the `--set` `overrides`, followed by the override for `--minutes` if `minutes` is given."""
    time_overrides = [] if minutes is None else [f"minutes={minutes}"]
    return [*(overrides or []), *time_overrides]
