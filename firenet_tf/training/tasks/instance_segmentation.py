"""The instance segmentation task."""

from functools import cached_property

import keras
import tensorflow as tf

from firenet_tf.data.sampler import CropSampler
from firenet_tf.losses.mask_rcnn import compute_mask_rcnn_loss
from firenet_tf.metadata import ModelMetadata
from firenet_tf.training.tasks.segmentation import SegmenterTask


class InstanceTask(SegmenterTask):
    """Trains the Mask R-CNN head on the segmenter's encoder and FPN."""

    def build_metadata(self) -> ModelMetadata:
        return super().build_metadata().model_copy(update={"kind": "instances", "second_stage": None})

    def build_sampler(self) -> CropSampler:
        experiment = self.experiment
        return CropSampler(self.splits.train, experiment.input_px, experiment.augment, experiment.seed, instances=True)

    def compute_loss(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        pyramid_levels = self._fpn_model(images, training=True)
        return compute_mask_rcnn_loss(self.model.get_layer("instances"), pyramid_levels, targets, images.shape[1])

    @cached_property
    def _fpn_model(self) -> keras.Model:
        *pyramid_levels, _images = self.model.get_layer("instances").input
        return keras.Model(self.model.input, pyramid_levels)
