"""Refines the LSTM's weights with the firefly algorithm, after gradient training."""

import numpy as np
import tensorflow as tf

from firenet_tf.losses.classification import balanced_binary_crossentropy
from firenet_tf.models import LstmExtractor
from firenet_tf.training.tasks.classification.features import LabeledFeatures
from firenet_tf.tuning import Firefly
from firenet_tf.utils.typing import FloatArray

GATE_COUNT = 4
MAX_KERNEL_GAIN = 2.0
MAX_BIAS_SHIFT = 1.5


def refine_lstm(extractor: LstmExtractor, val: LabeledFeatures, trial_count: int, seed: int) -> list[float]:
    """Search for a kernel gain and a bias shift for each LSTM gate, and apply the best to `extractor` in place.

    This gives 8 parameters per layer; a swarm cannot search the 90,000 weights directly. The first trial is the
    identity, so the loss on the feature maps `val` never increases.

    Returns:
        The loss of each trial.
    """
    initial_weights = [lstm.get_weights() for lstm in extractor.lstms]
    layer_count = len(initial_weights)
    feature_maps = tf.constant(val.values)
    compute_loss = tf.function(lambda inputs: balanced_binary_crossentropy(val.labels, extractor(inputs)[1]))

    def apply_point(point: FloatArray) -> None:
        gate_parameters = 2 * point.reshape(layer_count, 2, GATE_COUNT) - 1  # From the unit cube to [-1, 1].
        unit_parameters = np.repeat(gate_parameters, extractor.units, axis=2)
        for lstm, weights, (log_gain, shift) in zip(extractor.lstms, initial_weights, unit_parameters, strict=True):
            kernel, recurrent_kernel, bias = weights
            gain = MAX_KERNEL_GAIN**log_gain
            lstm.set_weights([kernel * gain, recurrent_kernel * gain, bias + MAX_BIAS_SHIFT * shift])

    optimizer = Firefly(2 * GATE_COUNT * layer_count, trial_count, seed)
    identity_point = np.full(optimizer.dimensions, 0.5)
    losses: list[float] = []
    for trial_index in range(trial_count):
        ticket, point = optimizer.register_point(identity_point) if trial_index == 0 else optimizer.ask()
        apply_point(point)
        losses.append(float(compute_loss(feature_maps)))
        optimizer.tell(ticket, losses[-1])
    best_point, _ = optimizer.best
    apply_point(best_point)
    return losses
