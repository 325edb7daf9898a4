import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from firenet_tf import InputError
from firenet_tf.losses import SegmentationLoss
from firenet_tf.metrics import Dice, IoU

FIRE_MASK = np.float32([[1, 1], [0, 0]])
MASKS = np.stack([FIRE_MASK, np.zeros((2, 2), np.float32)], axis=-1)[None]
FULL_SIZE_MASKS = MASKS.repeat(4, 1).repeat(4, 2)


@pytest.mark.parametrize("masks", [MASKS, FULL_SIZE_MASKS, np.uint8(255 * FULL_SIZE_MASKS)])
def test_segmentation_loss_is_equation_5_at_either_mask_size(masks):
    loss = SegmentationLoss(per_image_dice_fraction=0, image_level_weight=0)
    probabilities = np.full((1, 2, 2, 2), 0.5, np.float32)
    # Fire: 1 - (2·1 + 1) / (1 + 2 + 1). Smoke: 1 - 1 / (1 + 1). Each cross-entropy is ln 2.
    expected = 0.6 * 0.25 + 0.4 * 0.5 + 2 * math.log(2)
    with_unknown_shapes = tf.function(loss, input_signature=[tf.TensorSpec((None, None, None, 2))] * 2)
    assert float(loss(masks, probabilities)) == pytest.approx(expected)
    assert float(with_unknown_shapes(np.float32(masks), probabilities)) == pytest.approx(expected)


def test_segmentation_loss_keeps_its_weights_when_serialized():
    restored = keras.losses.deserialize(keras.losses.serialize(SegmentationLoss(fire_dice_weight=2)))
    assert restored.config.fire_dice_weight == 2


@pytest.mark.parametrize(("metric_class", "expected"), [(Dice, 4 / 7), (IoU, 2 / 5)])
def test_overlap_metric_pools_batches_and_skips_unannotated_classes(metric_class, expected):
    metric = metric_class()
    masks = FULL_SIZE_MASKS.copy()
    masks[..., 1] = -1
    for fire_probabilities in [[1, 1], [1, 0]], [[0, 0], [0, 0]]:
        metric.update_state(masks, np.stack([np.float32(fire_probabilities), np.ones((2, 2))], axis=-1)[None])
    assert float(metric.result()) == pytest.approx(expected)


def test_segmentation_loss_names_required_size_for_full_size_output():
    with pytest.raises(InputError, match=r"96 px high and the masks are 24.*S/4"):
        SegmentationLoss()(np.zeros((1, 24, 24, 2), np.float32), np.zeros((1, 96, 96, 2), np.float32))
