"""Maps exceptions to one-line messages and exit statuses."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from typing import Any

import typer

from firenet_tf.errors import FireNetError, InputError
from firenet_tf.utils.console import console, suppress_native_stderr
from firenet_tf.utils.extras import require_extra

EXIT_PARTIAL_FAILURE = 1
"""The call was valid, but some or all of the work failed."""
EXIT_USAGE = 2
"""The call was invalid, or an output could not be written."""


def handle_cli_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that a `FireNetError` or an `OSError` prints its message and exits, with no traceback."""

    @wraps(command)
    def run_command(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except (FireNetError, OSError) as error:
            console.print(f"error: {error}")
            is_usage_error = isinstance(error, InputError | OSError)
            raise typer.Exit(EXIT_USAGE if is_usage_error else EXIT_PARTIAL_FAILURE) from error

    return run_command


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Exit with `EXIT_PARTIAL_FAILURE` on an `InputError`: an unreadable input file is not a usage error."""
    try:
        yield
    except InputError as error:
        console.print(f"error: {error}")
        raise typer.Exit(EXIT_PARTIAL_FAILURE) from error


def require_tensorflow(purpose: str) -> None:
    """Import TensorFlow without its startup logs. Call this before importing any module that loads TensorFlow.

    Raises `InputError`, naming the feature `purpose`, if the `train` extra is not installed.
    """
    require_extra("tensorflow", "train", purpose)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with suppress_native_stderr():
        import_module("tensorflow").config.list_physical_devices()
