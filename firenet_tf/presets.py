"""Paths of the preset models and other bundled files: inside the package in a wheel, beside it in a checkout."""

from os import PathLike
from pathlib import Path

from firenet_tf.errors import InputError

_PACKAGE_DIRECTORY = Path(__file__).parent
_ROOT_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "saved_models").is_dir() else _PACKAGE_DIRECTORY.parent
PRESETS_DIRECTORY = _ROOT_DIRECTORY / "saved_models"
CONFIGS_DIRECTORY = _ROOT_DIRECTORY / "experiments" / "configs"
DATASETS_DIRECTORY = _ROOT_DIRECTORY / "datasets"
GROUND_APP_DIRECTORY = _ROOT_DIRECTORY / "ground_app"
DEFAULT_SEGMENTER = "seg_512"
DEFAULT_CLASSIFIER = "cls_250"
PUBLIC_DATASET_DESCRIPTION = "the public corpus"
"""The `trained_on` metadata of the presets, and of any model that is trained on their data."""
KERAS_FILE = "model.keras"
FLOAT32_FILE = "model_float32.tflite"
FLOAT16_FILE = "model_float16.tflite"
INT8_FILE = "model_int8.tflite"


def resolve_model_path(
    model: str | PathLike[str] | None, file_name: str = INT8_FILE, default: str = DEFAULT_SEGMENTER
) -> Path:
    """Return the path of a model file, or raise `InputError` if there is none.

    Args:
        model: A file, a run directory, a preset name, or None for the preset `default`.
        file_name: The file to select within a run directory or a preset.
        default: The name of the default preset.
    """
    if model is None:
        return PRESETS_DIRECTORY / default / file_name
    for candidate in Path(model), Path(model) / file_name, PRESETS_DIRECTORY / model / file_name:
        if candidate.is_file():
            return candidate
    raise InputError(f"no model at {model}: give a model file, a directory that contains {file_name}, or {default}")
