import numpy as np

from firenet_tf.training.tasks.classification.features import LabeledFeatures
from firenet_tf.training.tasks.classification.linear_probe import compute_probe_logits, fit_linear_probe


def generate_feature_maps(rng, labels):
    """Only the first of three channels depends on the label."""
    values = rng.normal(0, 0.3, (len(labels), 2, 2, 3))
    values[..., 0] += 2 * np.reshape(labels, (-1, 1, 1))
    return LabeledFeatures(values.astype(np.float32), np.float32(labels))


def test_linear_probe_generalizes_from_imbalanced_training_set(rng):
    train = generate_feature_maps(rng, [0] * 55 + [1] * 5)
    val = generate_feature_maps(rng, [0, 1] * 10)
    test = generate_feature_maps(rng, [1, 1, 0] * 15)
    logits = compute_probe_logits(fit_linear_probe(train, val), test.values)
    assert np.array_equal(logits > 0, test.labels)


def test_linear_probe_selects_strongest_penalty_if_validation_contradicts_training(rng):
    train = generate_feature_maps(rng, [0, 1] * 30)
    val = generate_feature_maps(rng, [0, 1] * 10)
    inverted_val = LabeledFeatures(val.values, 1 - val.labels)
    assert np.linalg.norm(fit_linear_probe(train, inverted_val)) < np.linalg.norm(fit_linear_probe(train, val)) / 2
