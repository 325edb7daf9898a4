"""The training step, on one replica or several."""

from collections.abc import Callable

import keras
import tensorflow as tf

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.models import SyncNorm
from firenet_tf.models.backbones.blocks import get_stage_index
from firenet_tf.training.mixed_precision import has_gpu
from firenet_tf.training.optimizers import build_optimizer

MAX_GRADIENT_NORM = 5.0
INITIAL_LOSS_SCALE = 2.0**14
LOSS_SCALE_GROWTH_STEPS = 1000


class Trainer:
    """A model with one optimizer for its pretrained encoder and one for the other layers.

    `keras.optimizers.MultiOptimizer` does not fit: it cannot clip by the global norm of both groups, and it requires
    a gradient for every variable, including those of frozen batch normalization.

    With several replicas, create the model and the trainer in the strategy's scope.

    Args:
        model: The model to train. Its first `experiment.frozen_stages` encoder stages are frozen in place.
        compute_loss: Maps float32 images (N, H, W, 3) and their targets to the scalar loss of the global batch.
        experiment: The config.
    """

    def __init__(
        self,
        model: keras.Model,
        compute_loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        experiment: ExperimentConfig,
    ) -> None:
        self.model = model
        self._compute_loss = compute_loss
        self._strategy = tf.distribute.get_strategy()
        self._rate_multipliers = {"encoder": experiment.schedule.encoder_rate, "head": 1}
        self._variable_groups: dict[str, list[keras.Variable]] = {}
        for layer in model.layers:
            stage = get_stage_index(layer.name)
            layer.trainable = stage is None or stage >= experiment.frozen_stages
            for variable in layer.trainable_weights:
                self._variable_groups.setdefault("head" if stage is None else "encoder", []).append(variable)

        self._optimizers: dict[str, keras.Optimizer] = {}
        self._optimizer_variables: list[keras.Variable] = []
        for group, variables in self._variable_groups.items():
            optimizer = build_optimizer(experiment.schedule, variables, group)
            # The loss scale is not saved, so that a checkpoint resumes both with and without a GPU.
            self._optimizer_variables += optimizer.variables
            if experiment.bfloat16 and has_gpu():  # float16 gradients underflow without loss scaling.
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer, INITIAL_LOSS_SCALE, LOSS_SCALE_GROWTH_STEPS)
                optimizer.build(variables)
            self._optimizers[group] = optimizer

    @property
    def variables(self) -> dict[str, keras.Variable]:
        """The weights, optimizer variables and dropout seeds, by their keys in a checkpoint."""
        variables = {variable.path: variable for variable in self.model.weights + self._optimizer_variables}
        seeds = (variable for variable in self.model.variables if variable.name == "seed_generator_state")
        return variables | {f"dropout{index}/seed": seed for index, seed in enumerate(seeds)}

    def make_train_function(self, freeze_batch_norm: bool) -> Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]:
        """Return a compiled step that maps uint8 images (N, H, W, 3), targets and a learning rate to the loss.

        `freeze_batch_norm` permanently freezes the weights and statistics of the batch normalization layers.
        """
        for layer in self.model.layers:
            if freeze_batch_norm and isinstance(layer, SyncNorm):
                layer.trainable = False

        def train_step(images: tf.Tensor, targets: tf.Tensor, learning_rate: tf.Tensor) -> tf.Tensor:
            for group, optimizer in self._optimizers.items():
                optimizer.learning_rate = learning_rate * self._rate_multipliers[group]
            if self._strategy.num_replicas_in_sync == 1:
                return self._run_replica_step(images, targets)
            losses = self._strategy.run(self._run_replica_step, (images, targets))
            return self._strategy.experimental_local_results(losses)[0]

        return tf.function(train_step, autograph=False)

    def _run_replica_step(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        replica_count = self._strategy.num_replicas_in_sync
        variable_groups = {
            group: [variable for variable in variables if variable.trainable]
            for group, variables in self._variable_groups.items()
        }
        scale_loss = self._optimizers["head"].scale_loss  # The identity, without loss scaling.
        with tf.GradientTape() as tape:
            loss = self._compute_loss(tf.cast(images, tf.float32), targets) / replica_count
            scaled_loss = scale_loss(loss)
        gradients = tape.gradient(scaled_loss, tf.nest.flatten(variable_groups))
        if replica_count > 1:  # Clipping applies to the gradient of the global batch.
            loss, *gradients = tf.distribute.get_replica_context().all_reduce("SUM", [loss, *gradients])
        # One overflow makes every clipped gradient NaN, so both optimizers skip the step and keep equal loss scales.
        gradients, _ = tf.clip_by_global_norm(gradients, scale_loss(tf.constant(MAX_GRADIENT_NORM)))
        # The optimizers sum the gradients over the replicas again.
        gradients = [gradient / replica_count for gradient in gradients]
        gradient_groups = tf.nest.pack_sequence_as(variable_groups, gradients)
        for group, optimizer in self._optimizers.items():
            optimizer.apply(gradient_groups[group], variable_groups[group])
        return loss
