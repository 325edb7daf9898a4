"""ROIAlign (He et al., 2017) as two batched matrix multiplications, which are LiteRT built-in ops."""

from collections.abc import Sequence

from keras import KerasTensor, ops

ROI_SIZE = 14
SAMPLING_RATIO = 2
"""The number of sampling points per output bin along each axis."""


def roi_align(features: KerasTensor, boxes: KerasTensor, output_size: int = ROI_SIZE) -> KerasTensor:
    """Pool each box to a fixed size, like `torchvision.ops.roi_align` with `aligned=True`.

    Args:
        features: (N, H, W, C).
        boxes: (N, R, 4), each (x0, y0, x1, y1) in feature map pixels.
        output_size: The number of output bins along each axis.

    Returns:
        (N·R, `output_size`, `output_size`, C).
    """
    batch_size, height, width, channels = features.shape
    roi_count = batch_size * boxes.shape[1]
    y_weights = _compute_interpolation_weights(boxes[..., 1], boxes[..., 3], output_size, height)
    y_weights = ops.reshape(y_weights, (batch_size, -1, height))
    x_weights = _compute_interpolation_weights(boxes[..., 0], boxes[..., 2], output_size, width)
    x_weights = ops.reshape(x_weights, (roi_count, output_size, width))

    pooled = y_weights @ ops.reshape(features, (batch_size, height, -1))
    pooled = ops.reshape(pooled, (roi_count, output_size, width, channels))
    pooled = x_weights @ ops.reshape(ops.transpose(pooled, (0, 2, 1, 3)), (roi_count, width, -1))
    pooled = ops.reshape(pooled, (roi_count, output_size, output_size, channels))
    return ops.transpose(pooled, (0, 2, 1, 3))


def pyramid_roi_align(levels: Sequence[KerasTensor], boxes_px: KerasTensor, stride: int) -> KerasTensor:
    """Pool each box from the level at which it spans 14 to 28 feature map pixels, or else from the nearest level.

    Args:
        levels: Feature maps (N, H, W, C), finest first, each at twice the stride of the previous one.
        boxes_px: (N, R, 4), in image pixels.
        stride: The stride of the finest level.

    Returns:
        (N·R, `ROI_SIZE`, `ROI_SIZE`, C).
    """
    area = (boxes_px[..., 2] - boxes_px[..., 0]) * (boxes_px[..., 3] - boxes_px[..., 1])
    # Compare side lengths, since an area threshold would overflow float16.
    size_px = ops.reshape(ops.sqrt(area), (-1, 1, 1, 1))
    pooled = roi_align(levels[0], boxes_px / stride)
    for index, level in enumerate(levels[1:], start=1):
        level_stride = stride * 2**index
        level_pooled = roi_align(level, boxes_px / level_stride)
        pooled = ops.where(size_px >= ROI_SIZE * level_stride, level_pooled, pooled)
    return pooled


def _compute_interpolation_weights(
    start: KerasTensor, end: KerasTensor, output_size: int, input_size: int
) -> KerasTensor:
    """Return the linear interpolation weights (N·R·`output_size`, `input_size`) along one axis.

    `start` and `end` (N, R) are the box edges on that axis. Points over one pixel outside the map have weight 0.
    """
    point_count = output_size * SAMPLING_RATIO
    fractions = (ops.arange(point_count, dtype="float32") + 0.5) / point_count
    positions = start[..., None] + (end - start)[..., None] * fractions - 0.5
    positions = ops.reshape(positions, (-1, SAMPLING_RATIO, 1))
    distances = ops.abs(ops.clip(positions, 0, input_size - 1) - ops.arange(input_size, dtype="float32"))
    weights = ops.relu(1 - distances)
    valid_mask = ops.cast((positions >= -1) & (positions <= input_size), "float32")
    return ops.mean(weights * valid_mask, axis=1)
