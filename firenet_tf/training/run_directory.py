"""The files of a run directory, and the rules for resuming or archiving the run in it."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.data.dataset import Example
from firenet_tf.data.formats import DataFormat
from firenet_tf.data.loading import DATASET_DESCRIPTIONS
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import FLOAT16_FILE, FLOAT32_FILE, INT8_FILE, KERAS_FILE
from firenet_tf.utils.console import console
from firenet_tf.utils.files import find_unused_path, write_json

SETTINGS_FORMAT_VERSION = 2
SETTINGS_FILE = "settings.json"
CHECKPOINT_FILE = "checkpoint.npz"
LOGS_DIRECTORY = "logs"
METRICS_FILE = "figures.json"
REPORT_FILE = "report.html"
VAE_GAN_FILE = "vae_gan.keras"
VAE_GAN_SEARCH_DIRECTORY = "vae_gan_search"
VAE_GAN_REPORT_FILE = "vae_gan_search.html"
RELEASE_0_2_MARKER = ".started-by-0.2.0"
ARCHIVE_DIRECTORY = "earlier"
RUN_FILES = (
    SETTINGS_FILE,
    CHECKPOINT_FILE,
    LOGS_DIRECTORY,
    METRICS_FILE,
    REPORT_FILE,
    KERAS_FILE,
    FLOAT32_FILE,
    FLOAT16_FILE,
    INT8_FILE,
    VAE_GAN_FILE,
    VAE_GAN_SEARCH_DIRECTORY,
    VAE_GAN_REPORT_FILE,
    RELEASE_0_2_MARKER,
)
RESUME_IGNORED_KEYS = {"steps", "minutes", "epochs", "search"}
"""The settings that may change when a run is resumed."""


def write_settings(
    directory: Path,
    experiment: ExperimentConfig,
    train_examples: Sequence[Example],
    data_path: str = "",
    data_format: DataFormat | None = None,
) -> None:
    """Write every setting of `experiment`, a hash of `train_examples`, and their source to `settings.json`."""
    settings = {
        "format_version": SETTINGS_FORMAT_VERSION,
        "experiment": experiment.model_dump(),
        "training_data_hash": hash_examples(train_examples),
        "data": data_path,
        "data_format": data_format,
    }
    write_json(directory / SETTINGS_FILE, settings, indent=1)


def read_data_path(directory: Path, metadata: ModelMetadata) -> str | None:
    """Return the `--data` argument of the run in `directory` that produced `metadata`, or None if it is unknown."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if data_path := _read_settings(directory)["data"]:
            return str(data_path)
    return {description: name for name, description in DATASET_DESCRIPTIONS.items()}.get(metadata.trained_on)


def read_data_format(directory: Path) -> DataFormat | None:
    """Return the `--data-format` argument of the run in `directory`, or None if it had none."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        data_format = _read_settings(directory)["data_format"]
        if data_format in get_args(DataFormat):
            return data_format
    return None


def is_resumable(directory: Path, experiment: ExperimentConfig, train_examples: Sequence[Example]) -> bool:
    """Return whether `directory` holds an unfinished run of `experiment` on `train_examples`."""
    if (directory / REPORT_FILE).exists() or not (directory / CHECKPOINT_FILE).exists():
        return False
    try:
        settings = _read_settings(directory)
        stored_experiment = type(experiment).model_validate(settings["experiment"])
        stored_hash = settings["training_data_hash"]
    except OSError, ValueError, KeyError, TypeError:
        return False
    stored_config = stored_experiment.model_dump(exclude=RESUME_IGNORED_KEYS)
    config = experiment.model_dump(exclude=RESUME_IGNORED_KEYS)
    return stored_config == config and stored_hash == hash_examples(train_examples)


def archive_previous_run(directory: Path) -> None:
    """Move the files of any run in `directory` to a new subdirectory. Other files stay."""
    paths = [directory / name for name in RUN_FILES if (directory / name).exists()]
    if not paths:
        return
    archive_directory = find_unused_path(directory / ARCHIVE_DIRECTORY)
    archive_directory.mkdir()
    for path in paths:
        path.rename(archive_directory / path.name)
    console.print(f"Moved the previous run in {directory} to {archive_directory}")


def hash_examples(examples: Sequence[Example]) -> str:
    """Return a SHA-256 of the file names, groups and annotation types of `examples`.

    Directories are excluded, so that a dataset can be moved before a run is resumed.
    """
    records = [(example.image.name, example.group, dict(example.annotation_types)) for example in examples]
    return hashlib.sha256(json.dumps(records).encode()).hexdigest()


def hash_config(experiment: ExperimentConfig, examples: Sequence[Example]) -> str:
    """Return 12 hexadecimal digits that identify `examples` and `experiment`, except for its search space.

    Searches store this digest. Keys are sorted and defaults omitted, so that adding a setting does not change it.
    """
    config = experiment.model_dump(mode="json", exclude={"search"}, exclude_defaults=True)
    return hashlib.sha256(json.dumps([config, hash_examples(examples)], sort_keys=True).encode()).hexdigest()[:12]


def _read_settings(directory: Path) -> Any:
    return json.loads((directory / SETTINGS_FILE).read_bytes())
