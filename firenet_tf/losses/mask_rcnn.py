"""The five terms of the Mask R-CNN loss: RPN class and box, and ROI class, box and mask.

A class that is not annotated in an image contributes no negatives from that image.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import keras
import numpy as np
from keras import ops

from firenet_tf.data.instances import MAX_INSTANCES
from firenet_tf.inference.instances import MASK_SIZE
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.models.mask_rcnn.box_ops import batch_gather, compute_box_iou, encode_boxes
from firenet_tf.models.mask_rcnn.head import BOX_DELTA_SCALE, CLASS_COUNT, InstanceHead
from firenet_tf.models.mask_rcnn.roi_align import roi_align
from firenet_tf.utils.typing import Tensor

ANCHORS_PER_IMAGE = 256
"""The maximum number of anchors sampled for the RPN loss. At most half are positive."""
NEGATIVE_IOU = 0.3
"""An anchor whose highest IoU is below this is negative (the paper's T_L)."""
POSITIVE_IOU = 0.6
"""An anchor whose highest IoU is at least this is positive (the paper's T_H)."""
FOREGROUND_IOU = 0.5
"""An ROI whose highest IoU is at least this is foreground."""
MASK_ROIS_PER_IMAGE = 8
CLASS_LOSS_WEIGHT = 2
RPN_BOX_LOSS_WEIGHT = 1 / 4
ROI_BOX_LOSS_WEIGHT = 1 / 8
SLOT_CLASSES = np.repeat(np.eye(CLASS_COUNT, dtype=np.float32), MAX_INSTANCES, axis=0)
"""The one-hot class (S, 2) of each slot of a `GroundTruth`."""


class GroundTruth(NamedTuple):
    """The instances of a batch, padded to S slots: `MAX_INSTANCES` for fire, then as many for smoke."""

    masks: Tensor
    """(N, S, H, W), binary, at the output stride."""
    boxes: Tensor
    """(N, S, 4), in image pixels. An empty slot is all 0."""
    annotated_classes: Tensor
    """(N, 1, 2): 1 where every pixel of the image is annotated for the class, else 0."""

    @classmethod
    def from_target(cls, target: Tensor) -> Self:
        """Unpack `target` (N, H, W, 4): a semantic channel per class, then a channel of instance IDs per class."""
        batch_size, height, width, _ = target.shape
        instance_ids = ops.transpose(target[..., CLASS_COUNT:], (0, 3, 1, 2))[:, :, None]
        slot_ids = np.arange(1, MAX_INSTANCES + 1, dtype=np.float32)[:, None, None]
        masks = ops.cast(ops.equal(instance_ids, slot_ids), "float32")
        masks = ops.reshape(masks, (batch_size, -1, height, width))

        x0, x1 = _find_extent(ops.max(masks, axis=2))
        y0, y1 = _find_extent(ops.max(masks, axis=3))
        boxes = OUTPUT_STRIDE * ops.stack([x0, y0, x1, y1], axis=-1)
        annotated_classes = ops.cast(ops.all(target[..., :CLASS_COUNT] >= 0, axis=(1, 2)), "float32")
        return cls(masks, boxes, annotated_classes[:, None])


def compute_mask_rcnn_loss(head: InstanceHead, levels: Sequence[Tensor], target: Tensor, image_size: int) -> Tensor:
    """Run both stages of `head` and return the scalar sum of their losses.

    Args:
        head: The instance head.
        levels: The FPN levels of the batch, finest first.
        target: (N, H/4, W/4, 4); see `GroundTruth.from_target`.
        image_size: The height and width of the input images, in pixels.
    """
    ground_truth = GroundTruth.from_target(target)
    anchors, logits, deltas = head.run_rpn(levels)
    proposals = ops.stop_gradient(head.generate_proposals(anchors, logits, deltas, image_size, image_size))
    rpn_loss = _compute_rpn_loss(ground_truth, anchors, logits, deltas, head.seeds)
    # The ground-truth boxes supply foreground ROIs before the RPN has converged.
    rois = ops.concatenate([proposals, ground_truth.boxes], axis=1)
    return rpn_loss + _compute_roi_loss(ground_truth, head, levels, rois)


def sample_anchors(is_positive: Tensor, is_negative: Tensor, seed: keras.random.SeedGenerator) -> Tensor:
    """Return up to `ANCHORS_PER_IMAGE` anchor indices per image: random positives up to half, then random negatives.

    `is_positive` and `is_negative` are boolean (N, A). If they select too few anchors, others pad the result.
    """
    sample_count = min(ANCHORS_PER_IMAGE, is_positive.shape[1])
    random_scores = keras.random.uniform(is_positive.shape, seed=seed)
    top_positive_scores, _ = ops.top_k(ops.where(is_positive, random_scores, -1), sample_count // 2)
    is_sampled_positive = is_positive & (random_scores >= top_positive_scores[:, -1:])
    priorities = ops.where(is_sampled_positive, 4.0, ops.where(is_negative, 2.0, 0.0))
    _, indices = ops.top_k(random_scores + priorities, sample_count)
    return indices


def _match_anchors(anchors: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Match `anchors` (N, A, 4) to ground-truth `boxes` (N, S, 4). Return the slots and match qualities, each (N, A).

    The quality is the IoU, plus 1 for the best anchor of each box, so that every instance has a positive anchor.
    """
    iou = compute_box_iou(anchors, boxes)
    # Anchors that contain a box have equal IoU. The distance between centers (doubled, L1) breaks the tie.
    x_offsets = (anchors[..., 0] + anchors[..., 2])[..., None] - (boxes[..., 0] + boxes[..., 2])[:, None]
    y_offsets = (anchors[..., 1] + anchors[..., 3])[..., None] - (boxes[..., 1] + boxes[..., 3])[:, None]
    tie_broken_iou = iou - 1e-5 * (ops.abs(x_offsets) + ops.abs(y_offsets))
    is_best_anchor = (tie_broken_iou >= ops.max(tie_broken_iou, axis=1, keepdims=True)) & (iou > 0)
    quality = iou + ops.cast(is_best_anchor, "float32")
    return ops.argmax(quality, axis=-1), ops.max(quality, axis=-1)


def _compute_rpn_loss(
    ground_truth: GroundTruth,
    anchors: Tensor,
    logits: Tensor,
    deltas: Tensor,
    seed: keras.random.SeedGenerator,
) -> Tensor:
    """Return the class loss (the paper's equation 8) plus the L1 box loss, for the outputs of `run_rpn`."""
    slots, match_quality = _match_anchors(anchors, ground_truth.boxes)
    is_positive = match_quality >= POSITIVE_IOU
    is_negative = match_quality < NEGATIVE_IOU
    indices = sample_anchors(is_positive, is_negative, seed)
    slots = batch_gather(slots, indices)
    positive_mask = ops.cast(batch_gather(is_positive, indices), "float32")[..., None]
    negative_mask = ops.cast(batch_gather(is_negative, indices), "float32")[..., None]

    class_targets = positive_mask * ops.take(SLOT_CLASSES, slots, axis=0)
    class_weights = class_targets + negative_mask * ground_truth.annotated_classes
    class_loss = _compute_class_loss(class_targets, batch_gather(logits, indices), class_weights)

    delta_targets = encode_boxes(batch_gather(ground_truth.boxes, slots), batch_gather(anchors, indices))
    box_loss = _compute_weighted_mean(ops.abs(batch_gather(deltas, indices) - delta_targets), positive_mask)
    return class_loss + RPN_BOX_LOSS_WEIGHT * box_loss


def _compute_roi_loss(ground_truth: GroundTruth, head: InstanceHead, levels: Sequence[Tensor], rois: Tensor) -> Tensor:
    """Return the sum of the class, box and mask losses of `rois` (N, R, 4)."""
    iou = compute_box_iou(rois, ground_truth.boxes)
    slots = ops.argmax(iou, axis=-1)
    foreground_mask = ops.cast(ops.max(iou, axis=-1) >= FOREGROUND_IOU, "float32")
    logits, deltas = head.run_box_head(levels, rois)

    class_iou = iou[..., None] * ops.convert_to_tensor(SLOT_CLASSES, iou.dtype)
    class_targets = ops.cast(ops.max(class_iou, axis=2) >= FOREGROUND_IOU, "float32")
    non_empty_mask = ops.cast(rois[..., 2:3] > rois[..., :1], "float32")
    class_weights = ops.maximum(class_targets, ground_truth.annotated_classes) * non_empty_mask
    class_loss = _compute_class_loss(class_targets, logits, class_weights)

    delta_targets = encode_boxes(batch_gather(ground_truth.boxes, slots), rois)
    box_loss = _compute_weighted_mean(ops.abs(deltas - delta_targets) / BOX_DELTA_SCALE, foreground_mask[..., None])

    mask_loss = _compute_mask_loss(ground_truth, head, levels, rois, slots, foreground_mask)
    return class_loss + ROI_BOX_LOSS_WEIGHT * box_loss + mask_loss


def _compute_mask_loss(
    ground_truth: GroundTruth,
    head: InstanceHead,
    levels: Sequence[Tensor],
    rois: Tensor,
    slots: Tensor,
    foreground_mask: Tensor,
) -> Tensor:
    """Return the per-pixel cross-entropy of up to `MASK_ROIS_PER_IMAGE` random foreground `rois` (N, R, 4) per image.

    `slots` (N, R) holds each ROI's matched instance, and `foreground_mask` (N, R) is 1 where that match is valid.
    """
    random_scores = keras.random.uniform(foreground_mask.shape, seed=head.seeds)
    _, indices = ops.top_k(foreground_mask + random_scores, MASK_ROIS_PER_IMAGE)
    rois = batch_gather(rois, indices)
    slots = batch_gather(slots, indices)

    # Each ROI is cropped from its own instance mask, so each pair is a separate batch element of `roi_align`.
    instance_masks = ops.reshape(batch_gather(ground_truth.masks, slots), (-1, *ground_truth.masks.shape[2:], 1))
    mask_targets = roi_align(instance_masks, ops.reshape(rois / OUTPUT_STRIDE, (-1, 1, 4)), MASK_SIZE)
    mask_targets = ops.reshape(mask_targets, (-1, MASK_ROIS_PER_IMAGE, MASK_SIZE**2))

    class_ids = ops.take(SLOT_CLASSES[:, 1], slots)
    logits = head.run_mask_head(levels, rois, class_ids)
    roi_losses = ops.mean(ops.binary_crossentropy(mask_targets, logits, from_logits=True), axis=-1)
    return _compute_weighted_mean(roi_losses, batch_gather(foreground_mask, indices))


def _compute_class_loss(targets: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
    losses = ops.binary_crossentropy(targets, logits, from_logits=True)
    return CLASS_LOSS_WEIGHT * _compute_weighted_mean(losses, weights)


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return ops.sum(values * weights) / ops.maximum(ops.sum(weights), 1)


def _find_extent(occupancy: Tensor) -> tuple[Tensor, Tensor]:
    """Return the start and exclusive end of the ones along the last axis of `occupancy`; both 0 if there are none."""
    start = ops.cast(ops.argmax(occupancy, axis=-1), "float32")
    end = ops.max(occupancy * ops.arange(1, occupancy.shape[-1] + 1, dtype="float32"), axis=-1)
    return start, end
