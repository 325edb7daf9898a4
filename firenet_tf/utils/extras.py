"""Optional dependencies."""

from importlib.util import find_spec

from firenet_tf.errors import InputError


def require_extra(module: str, extra: str, feature: str) -> None:
    """Raise `InputError` with the install command if `module`, which the extra named `extra` provides, is missing."""
    if find_spec(module) is None:
        raise InputError(
            f"{feature} needs the {extra} extra: in FireNet's directory, run "
            f'uv tool install --python 3.14 ".[{extra}]", or pip install ".[{extra}]" in a virtual environment'
        )
