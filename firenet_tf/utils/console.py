"""Messages and progress bars. They go to standard error, which leaves standard output for results."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_STDERR_DESCRIPTOR = 2
_REDIRECTION_LOCK = threading.RLock()
"""Overlapping redirections from two threads could restore the null device as standard error."""


def create_progress_bar(prints_results: bool = False) -> Progress:
    """Return a progress bar that is drawn only on a terminal.

    Set `prints_results` if results are printed while it runs; it is then hidden if they go to a terminal too.
    """
    is_hidden = not console.is_terminal or (prints_results and sys.stdout.isatty())
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=is_hidden, redirect_stdout=False)


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard the whole process's standard error in the block, for native logs that no setting turns off."""
    if sys.stderr is None:  # The process was started without one.
        yield
        return
    with _REDIRECTION_LOCK:
        sys.stderr.flush()
        original_descriptor = os.dup(_STDERR_DESCRIPTOR)
        try:
            with open(os.devnull, "wb") as null_device:
                os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
            yield
        finally:
            os.dup2(original_descriptor, _STDERR_DESCRIPTOR)
            os.close(original_descriptor)
