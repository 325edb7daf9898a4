"""Train, evaluate, export and report on a named experiment, or tune it.

python experiments/run.py seg_512
python experiments/run.py seg_512 --oracle firefly --trials 20
"""

import sys

import typer

from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.cli.train import train
from firenet_tf.cli.tune import tune

SEARCH_FLAGS = ("--oracle", "--trials")

if __name__ == "__main__":
    is_search = any(argument.partition("=")[0] in SEARCH_FLAGS for argument in sys.argv)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    register_command = app.command(epilog="With --oracle or --trials, this takes the options of firenet tune.")
    register_command(handle_cli_errors(tune if is_search else train))
    app()
