import math

import numpy as np
import pytest
import tensorflow as tf

from firenet_tf.config.experiment import SegmentationLossConfig
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE, IMAGE_LEVEL_POSITIVE
from firenet_tf.losses.segmentation import compute_false_positive_peak_loss, compute_segmentation_loss

FIRE = 0
SMOKE = 1


def compute_logit_gradients(target, logits):
    logits = tf.constant(logits, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = compute_segmentation_loss(tf.constant(target, tf.float32), logits, SegmentationLossConfig())
    return tape.gradient(loss, logits).numpy()


def test_segmentation_loss_matches_paper_equation():
    target = np.zeros((1, 10, 10, 2), np.float32)
    target[0, :4, :, FIRE] = 1
    target[0, :1, :, SMOKE] = 1
    config = SegmentationLossConfig(per_image_dice_fraction=0, image_level_weight=0)

    loss = compute_segmentation_loss(tf.constant(target), tf.zeros(target.shape), config)

    # Every probability is 0.5, so Σp² is 25 and the cross-entropy of each class is log 2.
    fire_dice_loss = 1 - (40 + 1) / (25 + 40 + 1)
    smoke_dice_loss = 1 - (10 + 1) / (25 + 10 + 1)
    assert float(loss) == pytest.approx(0.6 * fire_dice_loss + 0.4 * smoke_dice_loss + 2 * math.log(2))


def test_segmentation_loss_has_no_gradient_for_ignored_class(rng):
    target = np.stack([rng.random((2, 6, 6)) > 0.5, np.full((2, 6, 6), IGNORE_VALUE)], axis=-1)
    gradients = compute_logit_gradients(target, rng.normal(size=target.shape))
    assert gradients[..., FIRE].all()
    assert not gradients[..., SMOKE].any()


def test_image_level_positive_raises_only_peak_and_negative_lowers_all_logits(rng):
    logits = rng.normal(size=(1, 6, 6, 2))
    gradients = compute_logit_gradients(np.broadcast_to([IMAGE_LEVEL_POSITIVE, 0], logits.shape), logits)
    assert np.flatnonzero(gradients[..., FIRE]).tolist() == [logits[..., FIRE].argmax()]
    assert gradients[..., FIRE].min() < 0
    assert (gradients[..., SMOKE] > 0).all()


def test_false_positive_peak_loss_ignores_peaks_near_mask_and_negative_images():
    target = np.zeros((1, 30, 30, 2), np.float32)
    target[0, :4, :4, FIRE] = 1
    logits = np.full(target.shape, -20, np.float32)
    logits[0, 6, 6, FIRE] = 9
    logits[0, 20, 20] = 0
    loss = compute_false_positive_peak_loss(tf.constant(target), tf.constant(logits))
    assert float(loss) == pytest.approx(math.log(2))
