"""Loads named experiments and applies overrides to them."""

import json
import re
import runpy
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.config.renamed_keys import RENAMED_KEYS, rename_keys
from firenet_tf.errors import InputError
from firenet_tf.presets import CONFIGS_DIRECTORY


def list_experiment_names() -> list[str]:
    """Return the sorted names of the experiments in `experiments/configs/`."""
    return sorted(path.stem for path in CONFIGS_DIRECTORY.glob("*.py"))


def load_experiment(name: str, overrides: Iterable[str] = (), settings_file: Path | None = None) -> Any:
    """Return the config of the experiment `name`, with `settings_file` and then `overrides` applied.

    Args:
        name: One of `list_experiment_names()`.
        overrides: Strings of the form `dotted.key=value`. A value that is not valid JSON is taken as a string.
        settings_file: A JSON object of values by dotted key, such as the `best.json` of a search.

    Raises:
        InputError: The name, a key or a value is invalid.
    """
    names = list_experiment_names()
    if name not in names:
        hint = _format_hint(_find_closest(name, names))
        raise InputError(f"there is no experiment {name!r}{hint}. Choose from {', '.join(names)}")
    file_overrides = _read_settings_file(settings_file) if settings_file else {}
    experiment = runpy.run_path(str(CONFIGS_DIRECTORY / f"{name}.py"))["EXPERIMENT"]
    return apply_overrides(experiment, [*file_overrides.items(), *map(_parse_override, overrides)])


def apply_overrides[Config: ExperimentConfig](experiment: Config, overrides: Iterable[tuple[str, Any]]) -> Config:
    """Return a validated copy of `experiment` with each (dotted key, value) pair of `overrides` applied in order."""
    config = experiment.model_dump()
    valid_keys = list(_iterate_keys(type(experiment)))
    for key, value in overrides:
        _set_nested_value(config, key, value, valid_keys)
    try:
        return type(experiment).model_validate(config)
    except ValidationError as error:
        raise InputError("; ".join(_format_error(details, valid_keys) for details in error.errors())) from error


def _read_settings_file(path: Path) -> dict[str, Any]:
    try:
        overrides = TypeAdapter(dict[str, Any]).validate_json(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not a JSON object of settings, in UTF-8") from error
    return rename_keys(overrides)  # The `best.json` of a version 1 search has the old keys, and no version field.


def _parse_override(override: str) -> tuple[str, Any]:
    key, separator, value = override.partition("=")
    if not separator:
        raise InputError(f"--set takes KEY=VALUE, not {override!r}")
    try:
        return key.strip(), json.loads(value)
    except ValueError:
        return key.strip(), value


def _iterate_keys(config_class: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield the dotted key of every setting and every nested config of `config_class`."""
    for name, field in config_class.model_fields.items():
        yield prefix + name
        for field_type in field.annotation, *get_args(field.annotation):
            if isinstance(field_type, type) and issubclass(field_type, BaseModel):
                yield from _iterate_keys(field_type, f"{prefix}{name}.")


def _set_nested_value(config: dict[str, Any], key: str, value: Any, valid_keys: Sequence[str]) -> None:
    """Set the dotted `key` in `config`, creating any optional nested config that is None."""
    *parents, leaf = key.split(".")
    group: Any = config
    prefix = ""
    for parent in parents:
        prefix += f"{parent}."
        if group.get(parent) is None and any(valid_key.startswith(prefix) for valid_key in valid_keys):
            group[parent] = {}
        group = group.get(parent)
        if not isinstance(group, dict):
            hint = _format_hint(_suggest_key(key, valid_keys))
            raise InputError(f"{key}: there is no group of settings named {parent}{hint}")
    group[leaf] = value


def _format_error(details: ErrorDetails, valid_keys: Sequence[str]) -> str:
    key = ".".join(map(str, details["loc"])) or "settings"
    if details["type"] == "extra_forbidden":
        return f"{key}: there is no such setting{_format_hint(_suggest_key(key, valid_keys))}"
    return f"{key}: {details['msg'].removeprefix('Value error, ')}{_format_hint(_suggest_value(details))}"


def _format_hint(suggestion: object) -> str:
    return "" if suggestion is None else f"; the nearest valid choice is {suggestion}"


def _suggest_key(key: str, valid_keys: Sequence[str]) -> str | None:
    """Return the valid key closest to `key`, or None if none is close.

    Former keys also match, and so does the last component alone, for a setting given in the wrong group.
    """
    key_aliases = {valid_key: valid_key for valid_key in valid_keys}
    key_aliases |= {old_key: new_key for old_key, new_key in RENAMED_KEYS.items() if new_key in valid_keys}
    if key in key_aliases:
        return key_aliases[key]
    leaves = {spelling.rpartition(".")[2]: valid_key for spelling, valid_key in reversed(key_aliases.items())}
    if valid_key := leaves.get(key.rpartition(".")[2]):
        return valid_key
    key_aliases = leaves | key_aliases
    closest = _find_closest(key, key_aliases)
    return key_aliases[closest] if closest else None


def _suggest_value(details: ErrorDetails) -> object:
    """Return the valid value closest to the one that `details` rejects, or None if there is no obvious one."""
    context = details.get("ctx", {})
    if details["type"] == "literal_error":
        return _find_closest(str(details["input"]), re.findall(r"'(.+?)'", context["expected"]))
    if details["type"] == "int_from_float":
        return round(details["input"])
    return context.get("ge", context.get("le"))


def _find_closest(text: str, choices: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(text.lower(), list(choices), n=1)), None)
