import keras
import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.training.checkpoint import TrainingState, restore_checkpoint, save_checkpoint


def test_checkpoint_round_trips_variables_and_state(tmp_path):
    state = TrainingState(step=3)
    state.elapsed_s = 1.5
    state.history["loss"] = [(1, 0.5)]
    save_checkpoint(tmp_path / "checkpoint.npz", {"weight": keras.Variable([1.0, 2.0])}, state)
    variable = keras.Variable([0.0, 0.0])
    assert restore_checkpoint(tmp_path / "checkpoint.npz", {"weight": variable}).model_dump() == state.model_dump()
    assert np.array_equal(variable, [1, 2])


def test_restore_checkpoint_rejects_truncated_file(tmp_path):
    (tmp_path / "checkpoint.npz").write_bytes(b"PK\x03\x04 truncated")
    with pytest.raises(InputError, match=r"cannot resume from .*checkpoint\.npz"):
        restore_checkpoint(tmp_path / "checkpoint.npz", {})
