"""Loss functions for segmentation, Mask R-CNN and classification."""

from firenet_tf.losses.segmentation import SegmentationLoss

__all__ = ["SegmentationLoss"]
