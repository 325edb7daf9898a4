import pytest
import typer

from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.errors import InputError, TrainingError


@handle_cli_errors
def raise_error(error):
    raise error


@pytest.mark.parametrize(("error_type", "exit_code"), [(InputError, 2), (OSError, 2), (TrainingError, 1)])
def test_handle_cli_errors_prints_message_and_exits(capsys, error_type, exit_code):
    with pytest.raises(typer.Exit) as exception_info:
        raise_error(error_type("the cause"))
    assert exception_info.value.exit_code == exit_code
    assert capsys.readouterr().err == "error: the cause\n"


def test_handle_cli_errors_propagates_unexpected_error():
    with pytest.raises(ValueError, match="a bug"):
        raise_error(ValueError("a bug"))
