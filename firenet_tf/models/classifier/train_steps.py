"""The VAE-GAN's training step on each backend, since Keras has no common API for gradients.

Each step differentiates one objective of `VaeGan.compute_objectives` for each of `VaeGan.get_variable_groups`.
"""

from collections.abc import Callable
from typing import Any

import keras

from firenet_tf.utils.typing import Tensor

type Batch = tuple[Tensor, Tensor]
"""Feature vectors (N, D) and labels (N,)."""
type Logs = dict[str, Tensor]
type JaxState = tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor]]
"""The values of the trainable, non-trainable, optimizer and metric variables."""


def _run_tensorflow_step(model: keras.Model, batch: Batch) -> Logs:
    import tensorflow as tf

    with tf.GradientTape(persistent=True) as tape:
        objectives, terms = model.compute_objectives(*batch)
    gradient_variable_pairs: list[tuple[Tensor, keras.Variable]] = []
    for objective, variables in zip(objectives, model.get_variable_groups(), strict=True):
        gradient_variable_pairs.extend(zip(tape.gradient(objective, variables), variables, strict=True))
    model.optimizer.apply_gradients(gradient_variable_pairs)
    return model.update_metrics(terms)


def _run_torch_step(model: keras.Model, batch: Batch) -> Logs:
    import torch

    objectives, terms = model.compute_objectives(*keras.tree.map_structure(keras.ops.convert_to_tensor, batch))
    gradient_variable_pairs: list[tuple[Tensor, keras.Variable]] = []
    for objective, variables in zip(objectives, model.get_variable_groups(), strict=True):
        gradients = torch.autograd.grad(objective, [variable.value for variable in variables], retain_graph=True)
        gradient_variable_pairs.extend(zip(gradients, variables, strict=True))
    with torch.no_grad():
        model.optimizer.apply_gradients(gradient_variable_pairs)
        return model.update_metrics(terms)


def _run_jax_step(model: keras.Model, state: JaxState, batch: Batch) -> tuple[Logs, JaxState]:
    import jax

    trainable_values, non_trainable_values, optimizer_values, metric_values = state

    def compute_objectives(values: list[Tensor]) -> tuple[Tensor, Any]:
        variables = model.trainable_variables + model.non_trainable_variables
        with keras.StatelessScope(list(zip(variables, [*values, *non_trainable_values], strict=True))) as scope:
            objectives, terms = model.compute_objectives(*batch)
        return jax.numpy.stack(objectives), (terms, _get_current_values(scope, model.non_trainable_variables))

    jacobians, (terms, new_non_trainable_values) = jax.jacrev(compute_objectives, has_aux=True)(trainable_values)
    group_indices = {
        id(variable): index for index, group in enumerate(model.get_variable_groups()) for variable in group
    }
    gradients = [
        jacobian[group_indices[id(variable)]]
        for variable, jacobian in zip(model.trainable_variables, jacobians, strict=True)
    ]
    trainable_values, optimizer_values = model.optimizer.stateless_apply(optimizer_values, gradients, trainable_values)
    with keras.StatelessScope(list(zip(model.metrics_variables, metric_values, strict=True))) as scope:
        logs = model.update_metrics(terms)
    metric_values = _get_current_values(scope, model.metrics_variables)
    return logs, (trainable_values, new_non_trainable_values, optimizer_values, metric_values)


def _get_current_values(scope: keras.StatelessScope, variables: list[keras.Variable]) -> list[Tensor]:
    return [scope.get_current_value(variable) for variable in variables]


TRAIN_STEPS: dict[str, Callable[..., Any]] = {
    "tensorflow": _run_tensorflow_step,
    "torch": _run_torch_step,
    "jax": _run_jax_step,
}
"""The implementation of `VaeGan.train_step`, by backend name."""
