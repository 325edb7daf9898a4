"""Trains VAE-GANs on feature vectors, and tunes their hyperparameters with the waterwheel oracle."""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras_tuner import HyperParameters, Objective
from keras_tuner.src.engine.base_tuner import BaseTuner
from keras_tuner.src.engine.trial import Trial

from firenet_tf.config.models import VaeGanConfig
from firenet_tf.errors import TrainingError
from firenet_tf.losses.classification import balanced_binary_crossentropy
from firenet_tf.models import VaeGan
from firenet_tf.training.tasks.classification.features import LabeledFeatures
from firenet_tf.tuning.oracles.swarm import WaterwheelOracle
from firenet_tf.utils.typing import FloatArray

BATCH_SIZE = 128
EPOCH_COUNT = 10
LOSS_OBJECTIVE = "val_loss"
RECONSTRUCTION_OBJECTIVE = "val_reconstruction"


def fit_vae_gan(config: VaeGanConfig, train: LabeledFeatures, steps: int, seed: int) -> VaeGan:
    """Return a VAE-GAN trained on the feature vectors `train`. `steps` is rounded up to a multiple of `EPOCH_COUNT`."""
    keras.utils.set_random_seed(seed)
    steps_per_epoch = math.ceil(steps / EPOCH_COUNT)
    total_steps = steps_per_epoch * EPOCH_COUNT
    model = VaeGan(config.model_dump(), name="vae_gan")
    model.build(train.values.shape)
    learning_rate = keras.optimizers.schedules.CosineDecay(config.rate, total_steps)
    model.compile(keras.optimizers.Adam(learning_rate, beta_1=0.5), jit_compile=False)

    vectors = tf.constant(train.values)
    labels = tf.constant(train.labels)
    batch_indices = np.random.default_rng(seed).integers(len(train.labels), size=(total_steps, BATCH_SIZE))
    batches = tf.data.Dataset.from_tensor_slices(batch_indices).map(
        lambda indices: (tf.gather(vectors, indices), tf.gather(labels, indices))
    )
    model.fit(batches, epochs=EPOCH_COUNT, steps_per_epoch=steps_per_epoch, shuffle=False, verbose=0)
    return model


def compute_fire_logits(model: VaeGan, vectors: FloatArray) -> FloatArray:
    """Return the log-odds of fire (N,) for feature `vectors` (N, D)."""
    return np.diff(model.compute_logits(vectors))[:, 0]


def search_vae_gan(
    train: LabeledFeatures, val: LabeledFeatures, steps: int, trial_count: int, seed: int, directory: Path
) -> WaterwheelOracle:
    """Start or resume a search in `directory` that minimizes the classification and reconstruction losses on `val`.

    Raises:
        TrainingError: No trial has finite losses.
    """

    class VaeGanTuner(BaseTuner):
        def run_trial(self, trial: Trial) -> dict[str, float]:
            model = fit_vae_gan(VaeGanConfig(**trial.hyperparameters.values), train, steps, seed)
            loss = balanced_binary_crossentropy(val.labels, compute_fire_logits(model, val.values))
            squared_error = np.mean((model.reconstruct(val.values) - val.values) ** 2)
            unexplained_variance = squared_error / val.values.var(0).mean()
            return {LOSS_OBJECTIVE: float(loss), RECONSTRUCTION_OBJECTIVE: float(unexplained_variance)}

    objectives = [Objective(LOSS_OBJECTIVE, "min"), Objective(RECONSTRUCTION_OBJECTIVE, "min")]
    oracle = WaterwheelOracle(objectives, trial_count, seed, _build_search_space())
    oracle.verbose = 0
    with redirect_stdout(sys.stderr):
        VaeGanTuner(oracle, directory=str(directory.resolve().parent), project_name=directory.name).search()
    if not oracle.pareto_front():
        raise TrainingError("every VAE-GAN trial diverged, or all validation images have the same features")
    return oracle


def _build_search_space() -> HyperParameters:
    hyperparameters = HyperParameters()
    hyperparameters.Int("latent", 2, 32, sampling="log")
    hyperparameters.Int("width", 16, 128, step=16)
    hyperparameters.Float("noise", 0.02, 0.6, sampling="log")
    hyperparameters.Float("kl_weight", 1e-3, 0.3, sampling="log")
    hyperparameters.Float("adversarial_weight", 0.02, 2, sampling="log")
    hyperparameters.Float("class_weight", 0.2, 5, sampling="log")
    hyperparameters.Float("rate", 5e-4, 1e-2, sampling="log")
    return hyperparameters
