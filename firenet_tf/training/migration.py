"""Upgrades stored runs and searches from format version 1 (releases up to 0.5.0), so that they resume.

Version 1 differs in three ways:

- Some config keys had other names. See `config/renamed_keys.py`.
- The settings in `VERSION_1_OMITTED_DEFAULTS` were not stored when they had their default values.
- A search's digest covered the key names and their order, and had another hyperparameter name.

Also, the named experiments of release 0.2.0 did not yet use the settings in `SETTINGS_AFTER_0_2`. The same command
therefore gives another config today, and a marker file records that such a run or search continues without them.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_tuner.src.engine.trial import Trial, TrialStatus
from pydantic_core import to_json

from firenet_tf.config.experiment import ExperimentConfig, SegmenterExperiment
from firenet_tf.config.loader import apply_overrides
from firenet_tf.config.renamed_keys import RENAMED_KEYS, rename_keys
from firenet_tf.data.dataset import Example
from firenet_tf.errors import InputError
from firenet_tf.training.run_directory import (
    RELEASE_0_2_MARKER,
    REPORT_FILE,
    SETTINGS_FILE,
    SETTINGS_FORMAT_VERSION,
    hash_config,
    hash_examples,
    is_resumable,
)
from firenet_tf.training.search.space import DIGEST_NAME
from firenet_tf.tuning.oracles.fault_tolerant import ORACLE_FILE
from firenet_tf.tuning.oracles.resume_checks import SearchMismatchError
from firenet_tf.tuning.oracles.tensorboard import log_trial
from firenet_tf.utils.console import console
from firenet_tf.utils.files import write_json

VERSION_1_DIGEST_NAME = "other_settings_and_data"
VERSION_1_OMITTED_DEFAULTS = {
    "model.instances": None,
    "augment.stretch": 0.2,
    "augment.erase": 0,
    "augment.harsh": 0,
    "augment.spot_fires": 0,
    "augment.plumes": 0,
    "augment.inlays": 0,
    "augment.model_labels": None,
    "augment.hard_negatives": 1,
    "augment.tilt_deg": 0,
    "augment.seasons": 0,
    "augment.smear": 0,
    "loss.strays": 0,
    "val_pictures": None,
}
"""By version 1 key. Add every new setting here, with its default, or version 1 digests will no longer match."""
SETTINGS_AFTER_0_2 = ("augment.harsh", "augment.spot_fires", "augment.plumes", "augment.inlays", "loss.strays")
_RENAMED_HYPERPARAMETERS = RENAMED_KEYS | {VERSION_1_DIGEST_NAME: DIGEST_NAME}


def migrate_run[Config: ExperimentConfig](
    directory: Path, experiment: Config, train_examples: Sequence[Example]
) -> Config:
    """Upgrade any unfinished version 1 run in the locked `directory`, and return the config to train with."""
    was_upgraded = _upgrade_settings(directory, type(experiment))
    if was_upgraded or (directory / RELEASE_0_2_MARKER).exists():
        original = _get_release_0_2_config(experiment)
        if original != experiment and is_resumable(directory, original, train_examples):
            _mark_release_0_2(directory)
            return original
    return experiment


def resolve_search_config[Config: ExperimentConfig](
    directory: Path, experiment: Config, examples: Sequence[Example]
) -> Config:
    """Return the base config of the search in `directory`: `experiment`, unless release 0.2.0 started the search."""
    original = _get_release_0_2_config(experiment)
    if original == experiment:
        return experiment
    values = _read_stored_values(directory)
    is_version_1_match = values.get(VERSION_1_DIGEST_NAME) == hash_version_1_config(original, examples)
    is_migrated_match = values.get(DIGEST_NAME) == hash_config(original, examples)
    if is_version_1_match or (is_migrated_match and (directory / RELEASE_0_2_MARKER).exists()):
        _mark_release_0_2(directory)
        return original
    return experiment


def migrate_search(directory: Path, experiment: ExperimentConfig, examples: Sequence[Example]) -> None:
    """Upgrade any version 1 search in the locked `directory`.

    Raises:
        SearchMismatchError: The search has another config or other `examples`. Its files are left unchanged.
    """
    stored_digest = _read_stored_values(directory).get(VERSION_1_DIGEST_NAME)
    if stored_digest is None:
        return
    if stored_digest != hash_version_1_config(experiment, examples):
        raise SearchMismatchError(directory, "its settings or data differ")
    digest = hash_config(experiment, examples)
    path = directory / ORACLE_FILE
    try:
        oracle_state = json.loads(path.read_bytes())
        _upgrade_hyperparameters(oracle_state["hyperparameters"], digest)
        if oracle_state["declared"]:
            oracle_state["declared"] = [_upgrade_declared_key(key) for key in oracle_state["declared"]]
        objective_names = [name for name, _ in oracle_state["search"]["objective"]]
        for trial_id in oracle_state["start_order"]:
            path = directory / f"trial_{trial_id}" / "trial.json"
            _upgrade_trial(path, digest, objective_names)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot resume the search: {path} is missing or corrupt ({error})") from error
    # This is written last, and upgrading a trial is idempotent, so an interrupted migration can be repeated.
    write_json(directory / ORACLE_FILE, oracle_state)


def hash_version_1_config(experiment: ExperimentConfig, examples: Sequence[Example]) -> str:
    """Return the digest that version 1 searches store for `experiment` and `examples`."""
    old_keys = {new_key: old_key for old_key, new_key in RENAMED_KEYS.items()}
    config = rename_keys(experiment.model_dump(exclude={"search"}), old_keys)
    for key, default in VERSION_1_OMITTED_DEFAULTS.items():
        *parents, leaf = key.split(".")
        group = config
        for parent in parents:
            group = group.get(parent) or {}
        if group.get(leaf, default) == default:
            group.pop(leaf, None)
    return hashlib.sha256(to_json(config) + hash_examples(examples).encode()).hexdigest()[:12]


def _upgrade_settings(directory: Path, config_class: type[ExperimentConfig]) -> bool:
    """Rewrite the settings of an unfinished version 1 run of `config_class`. Return whether there was one."""
    if (directory / REPORT_FILE).exists():
        return False
    try:
        settings = json.loads((directory / SETTINGS_FILE).read_bytes())
        if settings["format_version"] != 1:
            return False
        upgraded_settings = {
            "format_version": SETTINGS_FORMAT_VERSION,
            "experiment": config_class.model_validate(rename_keys(settings["experiment"])).model_dump(),
            "training_data_hash": settings["training_pictures"],
            "data": settings.get("data", ""),
        }
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return False  # The run is not resumable, and will be archived unchanged.
    write_json(directory / SETTINGS_FILE, upgraded_settings, indent=1)
    return True


def _get_release_0_2_config[Config: ExperimentConfig](experiment: Config) -> Config:
    if not isinstance(experiment, SegmenterExperiment):
        return experiment
    return apply_overrides(experiment, [(key, 0) for key in SETTINGS_AFTER_0_2])


def _mark_release_0_2(directory: Path) -> None:
    (directory / RELEASE_0_2_MARKER).touch()
    console.print(f"{directory} was started with {', '.join(SETTINGS_AFTER_0_2)} at 0, and continues with these values")


def _read_stored_values(directory: Path) -> dict[str, Any]:
    """Return the default hyperparameter values of the search in `directory`, which include its digest."""
    try:
        return dict(json.loads((directory / ORACLE_FILE).read_bytes())["hyperparameters"]["values"])
    except OSError, ValueError, KeyError, TypeError:
        return {}  # There is no search, or the oracle reports the corrupt file when it loads.


def _upgrade_hyperparameters(hyperparameters: dict[str, Any], digest: str) -> None:
    """Rename the entries of a serialized `keras_tuner.HyperParameters` and replace its digest, in place."""
    for entry in hyperparameters["space"]:
        config = entry["config"]
        config["name"] = _RENAMED_HYPERPARAMETERS.get(config["name"], config["name"])
        if config["name"] == DIGEST_NAME:
            config["value"] = digest
    hyperparameters["values"] = rename_keys(hyperparameters["values"], _RENAMED_HYPERPARAMETERS) | {DIGEST_NAME: digest}


def _upgrade_declared_key(key: str) -> str:
    name, conditions = json.loads(key)
    return json.dumps([_RENAMED_HYPERPARAMETERS.get(name, name), conditions])


def _upgrade_trial(path: Path, digest: str, objective_names: Sequence[str]) -> None:
    """Rewrite the `trial.json` at `path`, and the trial's TensorBoard log."""
    trial_state = json.loads(path.read_bytes())
    _upgrade_hyperparameters(trial_state["hyperparameters"], digest)
    write_json(path, trial_state)
    trial = Trial.from_state(trial_state)
    if trial.status == TrialStatus.COMPLETED:
        results = {name: float(trial.metrics.get_best_value(name)) for name in objective_names}
        log_trial(path.parents[1], trial.trial_id, trial.hyperparameters.values, results)
