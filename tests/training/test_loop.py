import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from firenet_tf.config.loader import load_experiment
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.sampler import CropSampler
from firenet_tf.errors import InputError, TrainingError
from firenet_tf.training.callbacks import TrainingLogger
from firenet_tf.training.checkpoint import TrainingState, restore_checkpoint
from firenet_tf.training.loop import fit
from firenet_tf.training.trainer import Trainer
from tests.helpers.training_runs import build_minimal_overrides, create_task_without_data


def create_trainer(experiment):
    task = create_task_without_data(experiment)
    return Trainer(task.model, task.compute_loss, experiment)


def create_stub_trainer(train_step):
    return SimpleNamespace(make_train_function=lambda freeze_batch_norm: train_step)


def create_sampler(data_directory, experiment):
    return CropSampler(read_csv_index(data_directory)[:8], experiment.input_px, experiment.augment, 0)


def test_fit_resumed_from_checkpoint_matches_uninterrupted_run(tmp_path, synthetic_dataset_directory):
    experiment = load_experiment("seg_512", build_minimal_overrides(steps=6))
    sampler = create_sampler(synthetic_dataset_directory, experiment)
    trainer = create_trainer(experiment)
    state = TrainingState()

    def keep_second_step_checkpoint():
        if state.step == 4:  # Validation runs before this step's checkpoint replaces the previous one.
            (tmp_path / "checkpoint.npz").rename(tmp_path / "step2.npz")
        return {}

    logger = TrainingLogger(trainer.variables, state, keep_second_step_checkpoint, 3, tmp_path)
    fit(trainer, sampler, experiment, state, logger)

    resumed_trainer = create_trainer(experiment)
    resumed_state = restore_checkpoint(tmp_path / "step2.npz", resumed_trainer.variables)
    assert resumed_state.step == 2
    resumed_logger = TrainingLogger(resumed_trainer.variables, resumed_state, dict, 3, tmp_path)
    fit(resumed_trainer, sampler, experiment, resumed_state, resumed_logger)
    assert np.allclose(resumed_state.history["loss"], state.history["loss"], atol=1e-4)
    assert np.allclose(resumed_trainer.variables["logits/kernel"], trainer.variables["logits/kernel"], atol=1e-4)


def test_fit_raises_on_nan_loss(synthetic_dataset_directory):
    experiment = load_experiment("seg_512", build_minimal_overrides(steps=5))
    losses = iter([1.0, 1.0, np.nan])
    trainer = create_stub_trainer(lambda *_: next(losses))
    with pytest.raises(TrainingError, match="diverged at step 2"):
        fit(trainer, create_sampler(synthetic_dataset_directory, experiment), experiment, TrainingState(), None)


def test_fit_reports_image_deleted_during_training(synthetic_dataset_directory, tmp_path):
    experiment = load_experiment("seg_512", build_minimal_overrides(steps=200))
    data_directory = shutil.copytree(synthetic_dataset_directory, tmp_path / "data")

    def delete_image(*_):
        (data_directory / "train_0.jpg").unlink(missing_ok=True)
        return 1.0

    with pytest.raises(InputError, match=r"the data changed during training: .*train_0\.jpg"):
        fit(
            create_stub_trainer(delete_image),
            create_sampler(data_directory, experiment),
            experiment,
            TrainingState(),
            None,
        )
