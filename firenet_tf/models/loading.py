"""Safe loading of `.keras` files: the presets, FireNet's exports and users' own segmenters."""

import lzma
import math
import zipfile
import zlib
from pathlib import Path

import keras
import numpy as np

from firenet_tf.classes import LABELS
from firenet_tf.errors import InputError
from firenet_tf.metadata import INHERITED_LICENSE, METADATA_FILE, OUTPUT_STRIDE, ModelMetadata
from firenet_tf.presets import KERAS_FILE, PRESETS_DIRECTORY

DEFAULT_INPUT_PX = 512
"""The input size of a model that takes any size."""

# `zipfile` raises RuntimeError for encryption or an unknown compression method, and ValueError for a bad member name.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def load_keras_model(path: Path) -> keras.Model:
    """Load the `.keras` archive at `path`, uncompiled and in Keras's safe mode, so that it cannot execute code.

    Raises:
        InputError: The file is missing, has another format, is corrupt, or cannot be deserialized.
    """
    if path.suffix != ".keras":
        raise InputError(f"{path} is not a .keras file")
    _verify_archive(path)
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"cannot open {path} as a Keras model: {_describe_root_cause(error)}") from error


def load_preset(name: str) -> keras.Model:
    """Return the bundled model `name`, such as "seg_512" or "cls_250", uncompiled and with its trained weights."""
    paths = {path.parent.name: path for path in sorted(PRESETS_DIRECTORY.glob(f"*/{KERAS_FILE}"))}
    if name not in paths:
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(paths)}")
    return load_keras_model(paths[name])


def has_metadata(path: Path) -> bool:
    """Return whether the `.keras` file at `path` is FireNet's export, as opposed to a result of `model.save`."""
    _verify_archive(path)
    with zipfile.ZipFile(path) as archive:
        return METADATA_FILE in archive.namelist()


def infer_metadata(model: keras.Model, name: str) -> ModelMetadata:
    """Return default metadata for a user's segmenter. Raise `InputError` unless it has FireNet's input and output."""
    requirement = (
        f"{name} must map square RGB images (N, S, S, 3) in [0, 255] to fire and smoke probabilities (N, S/4, S/4, 2)"
    )
    input_shapes = [tuple(tensor.shape) for tensor in getattr(model, "inputs", None) or ()]
    if len(input_shapes) != 1 or input_shapes[0][1:] != (input_shapes[0][1], input_shapes[0][1], 3):
        raise InputError(f"{requirement}, but its inputs are {input_shapes}")
    size_px = input_shapes[0][1] or DEFAULT_INPUT_PX
    probe = np.random.default_rng(0).uniform(0, 255, (1, size_px, size_px, 3)).astype(np.float32)
    outputs = [keras.ops.convert_to_numpy(output) for output in keras.tree.flatten(model(probe, training=False))]
    output_px = math.ceil(size_px / OUTPUT_STRIDE)
    if [output.shape for output in outputs] != [(1, output_px, output_px, len(LABELS))]:
        raise InputError(f"{requirement}, but for S = {size_px} it gives {[output.shape for output in outputs]}")
    if not (outputs[0].min() >= 0 and outputs[0].max() <= 1):
        raise InputError(f"{requirement}, but it gives values outside [0, 1]; end it with a sigmoid")
    return ModelMetadata(name=name, input_px=size_px, licence=INHERITED_LICENSE)


def load_model_with_metadata(path: Path) -> tuple[keras.Model, ModelMetadata]:
    """Load the `.keras` file at `path`, with its stored metadata or else that of `infer_metadata`."""
    model = load_keras_model(path)
    return model, ModelMetadata.read_from(path) if has_metadata(path) else infer_metadata(model, path.stem)


def _describe_root_cause(error: BaseException) -> str:
    """Return the start of the innermost message. Keras wraps it in a generic error for each enclosing model."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error).partition("\n")[0].partition(" Full object config:")[0]


def _verify_archive(path: Path) -> None:
    """Check the CRC-32 of every member, so that corrupt weights are never loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            corrupt_member = archive.testzip()
    except OSError as error:
        raise InputError(f"cannot open {path} as a Keras model: {error.strerror or error}") from error
    except _ARCHIVE_ERRORS as error:
        raise InputError(
            f"cannot open {path} as a Keras model: it is truncated, corrupt or not a ZIP archive ({error})"
        ) from error
    if corrupt_member is not None:
        raise InputError(f"{path} is corrupt: {corrupt_member} fails its CRC-32 check; copy or install it again")
