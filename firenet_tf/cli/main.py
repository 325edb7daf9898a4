"""The `firenet` command and its subcommands."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from firenet_tf.cli.app import app as ground_app
from firenet_tf.cli.classify import classify
from firenet_tf.cli.compare import compare
from firenet_tf.cli.data import check
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.cli.evaluate import evaluate
from firenet_tf.cli.export import export
from firenet_tf.cli.live_options import PredictCommand
from firenet_tf.cli.locate import locate
from firenet_tf.cli.merge import merge
from firenet_tf.cli.predict import predict
from firenet_tf.cli.review import review
from firenet_tf.cli.telemetry import telemetry
from firenet_tf.cli.train import train
from firenet_tf.cli.tune import tune

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("predict", cls=PredictCommand)(handle_cli_errors(predict))
for command in review, compare, merge, classify, telemetry, locate, evaluate, train, tune, export, ground_app:
    app.command(command.__name__)(handle_cli_errors(command))
data = typer.Typer(no_args_is_help=True, help="Work with labeled images.")
data.command()(handle_cli_errors(check))
app.add_typer(data, name="data")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(version("firenet-tf"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Wildfire detection for drones."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path may have characters that the encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
