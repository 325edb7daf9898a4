"""Checks that a resumed search has the stored search space. Keras Tuner would silently use the stored one."""

import warnings
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from keras_tuner import HyperParameters
from keras_tuner.engine.hyperparameters import Fixed, HyperParameter
from keras_tuner.errors import FatalValueError

from firenet_tf.errors import InputError
from firenet_tf.tuning.oracles.search_space import get_domain, get_hyperparameter_key


class SearchMismatchError(InputError, FatalValueError):
    """The stored search differs from the requested one. As a `FatalValueError`, it ends the search, not one trial."""

    def __init__(self, project_directory: Path, difference: str) -> None:
        super().__init__(
            f"{project_directory} holds another search: {difference}. "
            "Revert the change to resume it, or use a different directory"
        )


def check_search_space(
    project_directory: Path,
    initial_space: Sequence[HyperParameter],
    stored_space: Sequence[HyperParameter],
    stored_initial_keys: Collection[str],
) -> None:
    """Raise `SearchMismatchError` if a hyperparameter was added, changed or removed.

    Args:
        project_directory: The search's directory, for the error message.
        initial_space: The hyperparameters that the program now declares before its first trial.
        stored_space: All stored hyperparameters, including those declared inside trials.
        stored_initial_keys: The keys of the stored hyperparameters that were declared before the first trial.
    """
    stored_by_key = {get_hyperparameter_key(hp): hp for hp in stored_space}
    initial_by_key = {get_hyperparameter_key(hp): hp for hp in initial_space}
    for key, hp in initial_by_key.items():
        if key not in stored_by_key:
            raise SearchMismatchError(project_directory, f"its search space has no {hp.name}")
        _check_domain(project_directory, hp, stored_by_key[key])
    removed_names = [
        hp.name for key, hp in stored_by_key.items() if key in stored_initial_keys and key not in initial_by_key
    ]
    if removed_names:
        raise SearchMismatchError(project_directory, f"its search space also has {', '.join(removed_names)}")


class CheckedHyperParameters(HyperParameters):
    """A view of `hyperparameters` that checks each one in `late_keys` against its stored domain when it is declared.

    `check_search_space` cannot check them, because the program declares them only inside its trials. There, a domain
    may depend on another hyperparameter's value, as in `hp.Int("second", 1, first)`, and Keras Tuner keeps the domain
    of the first declaration. A difference is therefore an error only while the trial has no tunable value to depend
    on, and a warning after that.
    """

    def __init__(self, hyperparameters: HyperParameters, project_directory: Path, late_keys: Collection[str]) -> None:
        self.__dict__.update(vars(hyperparameters))
        self._project_directory = project_directory
        self._late_keys = late_keys
        self._has_tunable_value = any(
            not isinstance(hp, Fixed) and get_hyperparameter_key(hp) not in late_keys for hp in hyperparameters.space
        )

    def _retrieve(self, hp: HyperParameter) -> Any:
        key = get_hyperparameter_key(hp)
        if key in self._late_keys:
            for stored_hp in self._hps.get(hp.name, []):
                if get_hyperparameter_key(stored_hp) == key:
                    self._check_late_domain(hp, stored_hp)
        self._has_tunable_value |= not isinstance(hp, Fixed)
        return super()._retrieve(hp)

    def _check_late_domain(self, hp: HyperParameter, stored_hp: HyperParameter) -> None:
        if not self._has_tunable_value:
            _check_domain(self._project_directory, hp, stored_hp)
        elif get_domain(hp) != get_domain(stored_hp):
            _warn_once(
                f"{hp.name} was declared with a different domain, but the search in {self._project_directory} keeps "
                f"its first one, {get_domain(stored_hp)}. If you changed the program, use a different directory. "
                "If the domain depends on another value, declare its widest range, and clip the value"
            )


@cache
def _warn_once(message: str) -> None:
    """Python repeats a warning whenever a library has changed the warning filters, which can be in every trial."""
    warnings.warn(message, stacklevel=2)


def _check_domain(project_directory: Path, hp: HyperParameter, stored_hp: HyperParameter) -> None:
    domain = get_domain(hp)
    stored_domain = get_domain(stored_hp)
    if domain != stored_domain:
        raise SearchMismatchError(project_directory, f"in its search space {hp.name} is {stored_domain}, not {domain}")
