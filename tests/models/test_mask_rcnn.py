import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from firenet_tf.models.mask_rcnn.box_ops import apply_fast_nms, compute_box_iou, decode_boxes, encode_boxes
from firenet_tf.models.mask_rcnn.roi_align import pyramid_roi_align, roi_align

XYWH_BOXES = st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(2, 40), st.integers(2, 40))


def build_box_batch(*xywh_boxes):
    """Return a batch (1, boxes, 4) in corner format."""
    return tf.constant([[(x, y, x + width, y + height) for x, y, width, height in xywh_boxes]], tf.float32)


def test_roi_align_matches_torchvision():
    features = tf.constant(np.sin(np.arange(48.0) ** 1.3).reshape(1, 6, 8, 1), tf.float32)
    # An interior box, one that extends past the edges, and one smaller than a pixel.
    boxes = tf.constant([[[1.2, 0.7, 6.9, 4.4], [-2.5, -1, 3, 9], [5, 2, 5.5, 2.2]]])
    # torchvision 0.29.1: roi_align(output_size=2, sampling_ratio=2, aligned=True).
    expected = [[-0.0213, -0.1437, 0.1171, 0.0497], [-0.1848, 0.1303, 0.2226, 0.0045], [0.1984, 0.4492, 0.1999, 0.4939]]
    np.testing.assert_allclose(np.reshape(roi_align(features, boxes, output_size=2), (3, 4)), expected, atol=1e-4)


def test_pyramid_roi_align_selects_level_by_box_size():
    levels = [tf.fill((1, 64 >> index, 64 >> index, 1), float(index)) for index in range(4)]
    boxes = build_box_batch((0, 0, 20, 20), (0, 0, 120, 120), (0, 0, 250, 250))
    pooled = pyramid_roi_align(levels, boxes, stride=4)
    assert np.mean(pooled, axis=(1, 2, 3)) == pytest.approx([0, 1, 2], abs=1e-5)


@given(XYWH_BOXES, XYWH_BOXES)
def test_box_iou_matches_pycocotools(box_a, box_b):
    iou = compute_box_iou(build_box_batch(box_a), build_box_batch(box_b))
    expected = coco_mask.iou([list(box_a)], [list(box_b)], [0])
    np.testing.assert_allclose(iou[0], expected, atol=1e-3)


@given(XYWH_BOXES, XYWH_BOXES)
def test_decode_boxes_inverts_encode_boxes(anchor, target):
    anchors = build_box_batch(anchor)
    targets = build_box_batch(target)
    np.testing.assert_allclose(decode_boxes(anchors, encode_boxes(targets, anchors), 100, 100), targets, atol=1e-3)


def test_fast_nms_keeps_highest_score_of_overlapping_boxes():
    boxes = build_box_batch((0, 0, 10, 10), (1, 0, 10, 10), (50, 50, 10, 10))
    scores = tf.constant([[0.6, 0.9, 0.5]])
    kept_scores, indices = apply_fast_nms(boxes, scores, iou_threshold=0.5, pre_nms_top_k=3, max_detections=3)
    assert indices[0, :2].numpy().tolist() == [1, 2]
    assert kept_scores[0].numpy() == pytest.approx([0.9, 0.5, 0])
