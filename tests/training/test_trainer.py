import keras
import numpy as np
import pytest
import tensorflow as tf

from firenet_tf.config.experiment import ScheduleConfig, SegmenterExperiment
from firenet_tf.config.loader import load_experiment
from firenet_tf.training.trainer import Trainer
from tests.helpers.training_runs import build_minimal_overrides, create_task_without_data

LEARNING_RATE = tf.constant(0.1)


@pytest.fixture(params=[False, True], ids=["float32", "loss_scaling"])
def uses_loss_scaling(request, monkeypatch):
    monkeypatch.setattr("firenet_tf.training.trainer.has_gpu", lambda: request.param)


def create_linear_trainer():
    """Return an SGD trainer of one encoder weight and one head weight, both 0, whose gradients are the targets."""
    inputs = keras.Input((1,))
    encoder = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="conv_stem")
    head = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="logits")
    model = keras.Model(inputs, head(encoder(inputs)))

    def compute_loss(_, targets):
        return tf.reduce_sum(encoder.kernel * targets[0] + head.kernel * targets[1])

    schedule = ScheduleConfig(optimizer="sgd", encoder_rate=0.5, weight_decay=0)
    return Trainer(model, compute_loss, SegmenterExperiment(schedule=schedule))


def run_step(train_step, gradients):
    train_step(tf.zeros(1), tf.constant(gradients), LEARNING_RATE)


def get_scalar_weights(trainer):
    return [weight.item() for weight in trainer.model.get_weights()]


@pytest.mark.usefixtures("uses_loss_scaling")
@pytest.mark.parametrize(
    ("gradients", "expected_weights"),
    [([0.6, 0.8], [-0.03, -0.08]), ([30.0, 40.0], [-0.15, -0.4])],
    ids=["unclipped", "clipped_to_norm_5"],
)
def test_train_step_clips_by_global_norm_and_scales_encoder_rate(gradients, expected_weights):
    trainer = create_linear_trainer()
    run_step(trainer.make_train_function(freeze_batch_norm=False), gradients)
    assert get_scalar_weights(trainer) == pytest.approx(expected_weights)


def test_loss_scaling_skips_overflowed_step_in_both_optimizers(monkeypatch):
    monkeypatch.setattr("firenet_tf.training.trainer.has_gpu", lambda: True)
    trainer = create_linear_trainer()
    train_step = trainer.make_train_function(freeze_batch_norm=False)
    run_step(train_step, [1e36, 1.0])  # Finite, but not when multiplied by the loss scale.
    assert get_scalar_weights(trainer) == [0, 0]
    run_step(train_step, [0.6, 0.8])
    assert get_scalar_weights(trainer) == pytest.approx([-0.03, -0.08])


@pytest.mark.usefixtures("uses_loss_scaling")
def test_checkpoint_keys_do_not_depend_on_loss_scaling():
    assert set(create_linear_trainer().variables) == {
        "conv_stem/kernel",
        "logits/kernel",
        "encoder/iteration",
        "encoder/learning_rate",
        "encoder/conv_stem_kernel_momentum",
        "head/iteration",
        "head/learning_rate",
        "head/logits_kernel_momentum",
    }


def test_train_step_keeps_frozen_stages_and_batch_norm_constant(rng):
    experiment = load_experiment("seg_512_paper_schedule", build_minimal_overrides())
    task = create_task_without_data(experiment)
    initial_weights = {weight.path: weight.numpy() for weight in task.model.weights}
    images = rng.integers(0, 256, (2, 64, 64, 3), np.uint8)
    targets = rng.random((2, 16, 16, 2), np.float32)
    Trainer(task.model, task.compute_loss, experiment).make_train_function(freeze_batch_norm=True)(
        images, targets, LEARNING_RATE
    )
    changed = {weight.path for weight in task.model.weights if not np.array_equal(weight, initial_weights[weight.path])}
    assert {"blocks.5.0.conv_pw/kernel", "logits/kernel"} <= changed
    assert not [path for path in changed if "norm/" in path]
    assert not [path for path in changed if path.startswith(("conv_stem", "blocks.0", "blocks.4"))]
