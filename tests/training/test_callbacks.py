import keras
import numpy as np
import pytest

from firenet_tf.errors import TrainingError
from firenet_tf.training.callbacks import TrainingLogger
from firenet_tf.training.checkpoint import TrainingState, restore_checkpoint, save_checkpoint


@pytest.mark.parametrize(
    ("new_value", "is_disk_full", "expected_message"), [(2.0, True, "No space left"), (np.nan, False, "diverged")]
)
def test_logger_keeps_last_checkpoint_on_failure(tmp_path, new_value, is_disk_full, expected_message):
    checkpoint_path = tmp_path / "checkpoint.npz"
    variables = {"weight": keras.Variable([1.0])}
    save_checkpoint(checkpoint_path, variables, TrainingState(step=1))
    variables["weight"].assign([new_value])
    if is_disk_full:
        (tmp_path / ".partial.checkpoint.npz").symlink_to("/dev/full")
    logger = TrainingLogger(variables, TrainingState(step=2, progress=1), dict, 1, tmp_path)
    with pytest.raises(TrainingError, match=f"{expected_message}.*intact"):
        logger.on_train_batch_end(previous_progress=0.5, loss=1.0, learning_rate=0.1)
    assert restore_checkpoint(checkpoint_path, variables).step == 1
    assert variables["weight"].numpy() == [1]


def test_logger_validates_at_even_intervals_and_skips_undefined_metrics(tmp_path):
    state = TrainingState()
    logger = TrainingLogger({}, state, lambda: {"val_dice": 0.5, "val_found": None}, 2, tmp_path)
    for step in range(1, 9):
        state.step = step
        state.progress = step / 8
        logger.on_train_batch_end(previous_progress=(step - 1) / 8, loss=1.0, learning_rate=0.1)
    assert state.history["val_dice"] == [(4, 0.5), (8, 0.5)]
    assert "val_found" not in state.history
