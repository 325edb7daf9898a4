import keras
import numpy as np
import pytest

from firenet_tf.losses.classification import balanced_binary_crossentropy
from firenet_tf.models import LstmExtractor
from firenet_tf.training.tasks.classification.features import LabeledFeatures
from firenet_tf.training.tasks.classification.lstm_refinement import refine_lstm


def test_refine_lstm_applies_best_trial_and_lowers_loss(rng):
    keras.utils.set_random_seed(0)
    labels = np.arange(60, dtype=np.float32) % 2
    feature_maps = (labels[:, None, None, None] + rng.normal(0, 0.3, (60, 2, 2, 3))).astype(np.float32)
    extractor = LstmExtractor(units=4)
    initial_loss = float(balanced_binary_crossentropy(labels, extractor(feature_maps)[1]))
    losses = refine_lstm(extractor, LabeledFeatures(feature_maps, labels), trial_count=40, seed=0)
    final_loss = float(balanced_binary_crossentropy(labels, extractor(feature_maps)[1]))
    assert len(losses) == 40
    assert losses[0] == pytest.approx(initial_loss, abs=1e-5)
    assert final_loss == pytest.approx(min(losses), abs=1e-5)
    assert final_loss < initial_loss - 1e-3
