"""The learning-rate schedule and the optimizer."""

import math

import keras

from firenet_tf.config.experiment import ScheduleConfig


def compute_learning_rate(config: ScheduleConfig, step: int, progress: float) -> float:
    """Return the learning rate at `step`, when the fraction `progress` of the budget is spent.

    A Keras schedule depends on the step alone, so it cannot follow a budget in minutes.
    """
    if progress >= config.freeze_bn_start:
        return config.frozen_bn_learning_rate
    warmup_progress = min(1, step / config.warmup_steps) if config.warmup_steps else 1
    warmup_factor = config.warmup_start_factor + (1 - config.warmup_start_factor) * warmup_progress
    if config.milestones is None:
        decay_factor = (1 + math.cos(math.pi * progress)) / 2
    else:
        decay_factor = 0.1 ** sum(progress >= milestone for milestone in config.milestones)
    return config.rate * decay_factor * warmup_factor


def build_optimizer(config: ScheduleConfig, variables: list[keras.Variable], name: str) -> keras.Optimizer:
    """Return an optimizer built for `variables`. `name` is the prefix of its keys in checkpoints."""
    options = {"learning_rate": config.rate, "weight_decay": config.weight_decay, "name": name}
    if config.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(momentum=0.9, **options)
    else:
        optimizer = keras.optimizers.AdamW(beta_2=0.99, **options)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    optimizer.build(variables)
    return optimizer
