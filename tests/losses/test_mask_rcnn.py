import keras
import numpy as np
import tensorflow as tf

from firenet_tf.data.augmentation.geometric import IGNORE_VALUE
from firenet_tf.data.instances import MAX_INSTANCES, assign_instance_ids
from firenet_tf.losses.mask_rcnn import GroundTruth, sample_anchors


def test_target_separates_touching_instances_only_if_annotated_separately():
    coverage = np.float32([[1, 1, 1, 0, 1]] * 8)
    annotated_ids = np.float32([[4, 4, 9, 0, 0]] * 8)
    assert assign_instance_ids(coverage, np.zeros_like(coverage))[0].tolist() == [1, 1, 1, 0, 2]
    assert assign_instance_ids(coverage, annotated_ids).max() == 3


def test_ground_truth_extracts_boxes_and_annotated_classes():
    target = np.zeros((1, 8, 8, 4), np.float32)
    target[..., 0] = IGNORE_VALUE
    target[0, 2:5, 1:3, 1::2] = 1  # The smoke mask, and its instance ID.

    ground_truth = GroundTruth.from_target(tf.constant(target))

    first_smoke_slot = MAX_INSTANCES
    assert ground_truth.boxes[0, first_smoke_slot].numpy().tolist() == [4, 8, 12, 20]
    assert np.count_nonzero(ground_truth.boxes) == 4
    assert ground_truth.annotated_classes.numpy().tolist() == [[[0, 1]]]


def test_sample_anchors_selects_256_with_at_most_half_positive():
    is_positive = np.arange(2000) < np.array([[500], [10]])
    indices = sample_anchors(tf.constant(is_positive), tf.constant(~is_positive), keras.random.SeedGenerator(0)).numpy()
    assert indices.shape == (2, 256)
    assert np.take_along_axis(is_positive, indices, axis=1).sum(axis=1).tolist() == [128, 10]
