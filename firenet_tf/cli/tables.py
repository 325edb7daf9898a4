"""Tables on standard output."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

REDIRECTED_WIDTH = 200
"""The line width in a file or pipe, where Rich would otherwise wrap at 80 characters."""


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print `rows` under `header`, with every column but the first aligned right."""
    table = Table(header[0], *(Column(name, justify="right") for name in header[1:]), box=None)
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else REDIRECTED_WIDTH
    Console(markup=False, emoji=False, width=width).print(table)
