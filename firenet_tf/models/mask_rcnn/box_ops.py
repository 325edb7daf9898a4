"""Operations on batches of boxes, each (x0, y0, x1, y1) in pixels. They use static shapes and LiteRT built-in ops."""

import keras
import numpy as np
from keras import KerasTensor, ops

from firenet_tf.utils.typing import FloatArray

MAX_LOG_SCALE_DELTA = 4.0
"""The upper bound on a predicted log size ratio, which keeps its exponential finite."""
ANCHOR_ASPECT_RATIOS = (0.5, 1.0, 2.0)
"""Height divided by width."""
ANCHOR_SCALES = (1.0, 2**0.5)
ANCHORS_PER_LOCATION = len(ANCHOR_ASPECT_RATIOS) * len(ANCHOR_SCALES)


def generate_anchors(height: int, width: int, stride: int, size_px: float) -> FloatArray:
    """Return the anchors (`height * width * ANCHORS_PER_LOCATION`, 4) of one feature map, in row-major order.

    Args:
        height: The feature map's height.
        width: The feature map's width.
        stride: The number of image pixels per feature map pixel.
        size_px: The side of the square anchor at scale 1.
    """
    center_y, center_x = (np.mgrid[:height, :width].reshape(2, -1, 1) + 0.5) * stride
    half_sizes = [
        size_px * scale / 2 * np.array([ratio**-0.5, ratio**0.5])
        for ratio in ANCHOR_ASPECT_RATIOS
        for scale in ANCHOR_SCALES
    ]
    half_width, half_height = np.transpose(half_sizes)
    corners = [center_x - half_width, center_y - half_height, center_x + half_width, center_y + half_height]
    return np.stack(corners, axis=-1).reshape(-1, 4).astype(np.float32)


def compute_box_iou(boxes_a: KerasTensor, boxes_b: KerasTensor) -> KerasTensor:
    """Return the pairwise IoU (N, A, B) of `boxes_a` (N, A, 4) and `boxes_b` (N, B, 4)."""
    a_x0, a_y0, a_x1, a_y1 = ops.split(boxes_a, 4, axis=-1)
    b_x0, b_y0, b_x1, b_y1 = ops.split(ops.swapaxes(boxes_b, 1, 2), 4, axis=1)
    overlap_width = ops.minimum(a_x1, b_x1) - ops.maximum(a_x0, b_x0)
    overlap_height = ops.minimum(a_y1, b_y1) - ops.maximum(a_y0, b_y0)
    intersection = ops.relu(overlap_width) * ops.relu(overlap_height)
    area_a = (a_x1 - a_x0) * (a_y1 - a_y0)
    area_b = (b_x1 - b_x0) * (b_y1 - b_y0)
    return intersection / (area_a + area_b - intersection + 1e-3)


def encode_boxes(target_boxes: KerasTensor, anchors: KerasTensor) -> KerasTensor:
    """Return the R-CNN deltas (dx, dy, log dw, log dh) from `anchors` to `target_boxes`. All shapes are (..., 4)."""
    anchor_center, anchor_size = _to_center_size(anchors)
    target_center, target_size = _to_center_size(target_boxes)
    center_deltas = (target_center - anchor_center) / anchor_size
    return ops.concatenate([center_deltas, ops.log(target_size / anchor_size)], axis=-1)


def decode_boxes(anchors: KerasTensor, deltas: KerasTensor, image_height: int, image_width: int) -> KerasTensor:
    """Apply `deltas` to `anchors`, inverting `encode_boxes`, and clip to the image. All shapes are (..., 4)."""
    anchor_center, anchor_size = _to_center_size(anchors)
    center = anchor_center + deltas[..., :2] * anchor_size
    half_size = anchor_size * ops.exp(ops.minimum(deltas[..., 2:], MAX_LOG_SCALE_DELTA)) / 2
    boxes = ops.concatenate([center - half_size, center + half_size], axis=-1)
    return ops.minimum(ops.relu(boxes), np.array([image_width, image_height] * 2, np.float32))


def batch_gather(values: KerasTensor, indices: KerasTensor) -> KerasTensor:
    """Select `indices` (N, K) along axis 1 of `values` (N, A, ...), giving (N, K, ...)."""
    if keras.backend.backend() != "tensorflow":
        return ops.take_along_axis(values, ops.reshape(indices, (*indices.shape, *[1] * (values.ndim - 2))), axis=1)
    import tensorflow as tf

    return tf.gather(values, indices, batch_dims=1)  # LiteRT has this as one built-in op.


def apply_fast_nms(
    boxes: KerasTensor, scores: KerasTensor, iou_threshold: float, pre_nms_top_k: int, max_detections: int
) -> tuple[KerasTensor, KerasTensor]:
    """Apply Fast NMS (YOLACT), the loop-free non-maximum suppression in which suppressed boxes also suppress others.

    Args:
        boxes: (N, A, 4).
        scores: (N, A), non-negative.
        iou_threshold: A box is suppressed if its IoU with any higher-scoring box reaches this.
        pre_nms_top_k: The number of highest-scoring boxes to consider.
        max_detections: The number of boxes to return.

    Returns:
        Scores in descending order and indices into `boxes`, each (N, `max_detections`). Suppressed boxes have score 0.
    """
    candidate_count = min(pre_nms_top_k, scores.shape[1])
    candidate_scores, candidate_indices = ops.top_k(scores, candidate_count)
    candidates = batch_gather(boxes, candidate_indices)
    higher_score_mask = np.triu(np.ones((candidate_count, candidate_count), np.float32), k=1)
    iou = compute_box_iou(candidates, candidates)
    max_iou = ops.max(iou * ops.convert_to_tensor(higher_score_mask, iou.dtype), axis=1)
    keep_mask = ops.cast(max_iou < iou_threshold, "float32")
    kept_scores, kept_indices = ops.top_k(candidate_scores * keep_mask, max_detections)
    return kept_scores, batch_gather(candidate_indices, kept_indices)


def _to_center_size(boxes: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """Return the centers (x, y) and sizes (width, height) of `boxes`. Sizes are at least 1 pixel."""
    center = (boxes[..., :2] + boxes[..., 2:]) / 2
    size = ops.maximum(boxes[..., 2:] - boxes[..., :2], 1)
    return center, size
