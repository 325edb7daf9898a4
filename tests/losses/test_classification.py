import math

import numpy as np
import pytest

from firenet_tf.losses.classification import UNLABELED, balanced_binary_crossentropy


def test_balanced_crossentropy_weights_classes_equally_and_ignores_unlabeled():
    labels = np.float32([1, 0, 0, 0, UNLABELED])
    logits = np.float32([0, math.log(3), math.log(3), math.log(3), 50])
    assert float(balanced_binary_crossentropy(labels, logits)) == pytest.approx((math.log(2) + math.log(4)) / 2)


def test_balanced_crossentropy_smooths_labels():
    logits = np.float32([math.log(3), -math.log(3)])
    loss = balanced_binary_crossentropy(np.float32([1, 0]), logits, label_smoothing=0.1)
    assert float(loss) == pytest.approx(-0.9 * math.log(0.75) - 0.1 * math.log(0.25))
