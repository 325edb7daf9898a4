"""The instance segmentation head of Mask R-CNN (He et al., 2017)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from firenet_tf.classes import LABELS
from firenet_tf.inference.instances import MASK_SIZE, ROW_LENGTH
from firenet_tf.models.layers import Shape
from firenet_tf.models.mask_rcnn.box_ops import (
    ANCHORS_PER_LOCATION,
    apply_fast_nms,
    batch_gather,
    decode_boxes,
    generate_anchors,
)
from firenet_tf.models.mask_rcnn.roi_align import ROI_SIZE, pyramid_roi_align

CLASS_COUNT = len(LABELS)
OUTPUTS_PER_BOX = CLASS_COUNT + 4
"""The class logits, followed by the box deltas."""
PRE_NMS_TOP_K = 300
MAX_DETECTIONS = 16
PROPOSAL_NMS_THRESHOLD = 0.7
DETECTION_NMS_THRESHOLD = 0.4
BOX_DELTA_SCALE = 0.2
"""The factor on the box head's regression outputs, since it makes only small corrections to the proposals."""


@keras.saving.register_keras_serializable("firenet")
class InstanceHead(keras.Layer):
    """Detects and segments instances from FPN `levels` (finest first). `images` (N, H, W, 3) only supplies the size.

    The output is (N, `MAX_DETECTIONS`, `ROW_LENGTH`), in the row format of `inference.instances`. Both stages score
    each class with an independent sigmoid, since most images are annotated for only one class.

    The attributes `proposer`, `judge` and `outliner` are the RPN head, the box head and the mask head. Their names are
    weight keys in saved models.

    Args:
        width: The number of filters in each convolution. Dense layers have four times as many units.
        anchor_px: The anchor size at the finest level, in pixels. It doubles at each level.
        proposals: The number of RPN proposals per image.
        stride: The stride of the finest level.
    """

    def __init__(self, width: int, anchor_px: float, proposals: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.anchor_px = anchor_px
        self.proposals = proposals
        self.stride = stride
        self.seeds = keras.random.SeedGenerator()

    def build(self, levels_shape: Sequence[Shape]) -> None:
        channels = levels_shape[0][-1]
        output_initializer = keras.initializers.RandomNormal(stddev=0.01)

        def build_conv(name: str, strides: int = 1) -> keras.Layer:
            return layers.Conv2D(
                self.width, 3, strides, "same", activation="relu", kernel_initializer="he_normal", name=name
            )

        def build_head(name: str, input_size: int | None, head_layers: list[keras.Layer]) -> keras.Sequential:
            return keras.Sequential([keras.Input((input_size, input_size, channels)), *head_layers], name=name)

        rpn_layers = [
            build_conv("conv"),
            layers.Conv2D(ANCHORS_PER_LOCATION * OUTPUTS_PER_BOX, 1, kernel_initializer=output_initializer, name="out"),
        ]
        self.proposer = build_head("proposer", None, rpn_layers)
        box_head_layers = [
            build_conv("conv", strides=2),
            layers.Flatten(),
            *(layers.Dense(4 * self.width, "relu", name=f"dense{index}") for index in range(2)),
            layers.Dense(OUTPUTS_PER_BOX, kernel_initializer=output_initializer, name="out"),
        ]
        self.judge = build_head("judge", ROI_SIZE, box_head_layers)
        mask_head_layers = [
            *(build_conv(f"conv{index}") for index in range(4)),
            layers.Conv2DTranspose(self.width, 2, strides=MASK_SIZE // ROI_SIZE, activation="relu", name="up"),
            layers.Conv2D(CLASS_COUNT, 1, name="out"),
        ]
        self.outliner = build_head("outliner", ROI_SIZE, mask_head_layers)

    def run_rpn(self, levels: Sequence[KerasTensor]) -> tuple[KerasTensor, KerasTensor, KerasTensor]:
        """Return the anchors (N, A, 4) of all `levels`, their class logits (N, A, 2) and their box deltas (N, A, 4)."""
        batch_size = levels[0].shape[0]
        level_outputs = [ops.reshape(self.proposer(level), (batch_size, -1, OUTPUTS_PER_BOX)) for level in levels]
        outputs = ops.concatenate(level_outputs, axis=1)
        level_anchors = [
            generate_anchors(level.shape[1], level.shape[2], self.stride * 2**index, self.anchor_px * 2**index)
            for index, level in enumerate(levels)
        ]
        anchors = np.tile(np.concatenate(level_anchors), (batch_size, 1, 1))
        return ops.convert_to_tensor(anchors), outputs[..., :CLASS_COUNT], outputs[..., CLASS_COUNT:]

    def generate_proposals(
        self, anchors: KerasTensor, logits: KerasTensor, deltas: KerasTensor, image_height: int, image_width: int
    ) -> KerasTensor:
        """Decode the outputs of `run_rpn` and apply class-agnostic NMS, giving boxes (N, `proposals`, 4) in pixels."""
        top_logits, top_indices = ops.top_k(ops.max(logits, axis=-1), min(PRE_NMS_TOP_K, logits.shape[1]))
        top_anchors = batch_gather(anchors, top_indices)
        boxes = decode_boxes(top_anchors, batch_gather(deltas, top_indices), image_height, image_width)
        scores = ops.sigmoid(top_logits)
        _, kept_indices = apply_fast_nms(boxes, scores, PROPOSAL_NMS_THRESHOLD, PRE_NMS_TOP_K, self.proposals)
        return batch_gather(boxes, kept_indices)

    def run_box_head(self, levels: Sequence[KerasTensor], boxes: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
        """Return the class logits (N, R, 2) and box deltas (N, R, 4) of `boxes` (N, R, 4)."""
        roi_features = pyramid_roi_align(levels, boxes, self.stride)
        outputs = ops.reshape(self.judge(roi_features), (*boxes.shape[:2], -1))
        return outputs[..., :CLASS_COUNT], BOX_DELTA_SCALE * outputs[..., CLASS_COUNT:]

    def run_mask_head(self, levels: Sequence[KerasTensor], boxes: KerasTensor, class_ids: KerasTensor) -> KerasTensor:
        """Return the mask logits (N, R, `MASK_SIZE`²) of `boxes` (N, R, 4) for `class_ids` (N, R), each 0.0 or 1.0."""
        roi_features = pyramid_roi_align(levels, boxes, self.stride)
        logits = ops.reshape(self.outliner(roi_features), (*boxes.shape[:2], -1, CLASS_COUNT))
        return logits[..., 0] + class_ids[..., None] * (logits[..., 1] - logits[..., 0])

    def call(self, levels: Sequence[KerasTensor], images: KerasTensor) -> KerasTensor:
        height, width = images.shape[1:3]
        proposals = self.generate_proposals(*self.run_rpn(levels), height, width)
        logits, deltas = self.run_box_head(levels, proposals)
        boxes = decode_boxes(proposals, deltas, height, width)

        # Per-class NMS in one call: repeat each box for each class, and offset the classes so that they cannot overlap.
        class_ids = np.repeat(np.arange(CLASS_COUNT, dtype=np.float32), self.proposals)
        class_ids = ops.convert_to_tensor(np.tile(class_ids, (boxes.shape[0], 1)), boxes.dtype)
        boxes = ops.concatenate([boxes] * CLASS_COUNT, axis=1)
        scores = ops.sigmoid(ops.concatenate(ops.unstack(logits, axis=-1), axis=1))
        offset_boxes = boxes + class_ids[..., None] * (height + width)
        scores, indices = apply_fast_nms(offset_boxes, scores, DETECTION_NMS_THRESHOLD, PRE_NMS_TOP_K, MAX_DETECTIONS)
        boxes = batch_gather(boxes, indices)
        class_ids = batch_gather(class_ids, indices)

        masks = ops.sigmoid(self.run_mask_head(levels, boxes, class_ids))
        image_extent = ops.convert_to_tensor([width, height] * 2, boxes.dtype)
        return ops.concatenate([class_ids[..., None], scores[..., None], boxes / image_extent, masks], axis=-1)

    def compute_output_shape(self, levels_shape: Sequence[Shape]) -> Shape:
        return levels_shape[0][0], MAX_DETECTIONS, ROW_LENGTH
