"""Checkpoints: every variable by name and the training state, in one `.npz` file without pickles."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import keras
import numpy as np
from pydantic import BaseModel, Field

from firenet_tf.errors import InputError, TrainingError
from firenet_tf.utils.files import write_atomically

STATE_KEY = "state"


class DivergenceError(TrainingError):
    """The loss or a variable is NaN or infinite."""

    def __init__(self, step: int) -> None:
        super().__init__(
            f"training diverged at step {step}: the loss or a weight is NaN or infinite. Any checkpoint is from "
            "an earlier step, and is intact; lower schedule.rate"
        )


class TrainingState(BaseModel):
    """The position of a run in its budget, and its metric history. The aliases are the keys in the file."""

    format_version: Literal[1] = 1
    step: int = 0
    elapsed_s: float = Field(default=0, validation_alias="seconds", serialization_alias="seconds")
    """Time spent in training steps, excluding start-up, compilation and validation."""
    progress: float = 0
    """The fraction of the budget that is spent."""
    history: dict[str, list[tuple[int, float]]] = Field(
        default_factory=dict, validation_alias="curves", serialization_alias="curves"
    )
    """The (step, value) pairs of each metric."""


def save_checkpoint(path: Path, variables: Mapping[str, keras.Variable], state: TrainingState) -> None:
    """Atomically write `variables` and `state` to `path`.

    Raises:
        DivergenceError: A variable is not finite. The file is left unchanged, so it is always resumable.
    """
    arrays = {name: variable.numpy() for name, variable in variables.items()}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise DivergenceError(state.step)
    arrays[STATE_KEY] = state.model_dump_json(by_alias=True)
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())  # Otherwise a power loss after the rename could leave an empty file.


def restore_checkpoint(path: Path, variables: Mapping[str, keras.Variable]) -> TrainingState:
    """Assign each of `variables` its value from the checkpoint at `path`, and return the stored state."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            for name, variable in variables.items():
                variable.assign(arrays[name])
            return TrainingState.model_validate_json(arrays[STATE_KEY].item())
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot resume from {path} ({error}); remove it to start again") from error
