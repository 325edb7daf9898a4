"""The semantic segmentation task."""

from functools import cached_property
from typing import Any

import keras
import tensorflow as tf

from firenet_tf.config.experiment import SegmenterExperiment
from firenet_tf.data.sampler import CropSampler
from firenet_tf.losses.segmentation import compute_segmentation_loss
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models import build_segmenter
from firenet_tf.presets import DEFAULT_SEGMENTER
from firenet_tf.reports.segmenter import write_segmenter_report
from firenet_tf.training.distribution import all_gather
from firenet_tf.training.initialization import read_second_stage
from firenet_tf.training.tasks.base import ReportArguments, Task


class SegmenterTask(Task[SegmenterExperiment]):
    """Trains the segmenter on masks, image-level labels and any pseudo-labels."""

    default_preset = DEFAULT_SEGMENTER

    def build_model(self, experiment: SegmenterExperiment) -> keras.Model:
        return build_segmenter(experiment.model, experiment.input_px)

    def build_metadata(self) -> ModelMetadata:
        second_stage = read_second_stage(self.experiment.start_from)
        return super().build_metadata().model_copy(update={"second_stage": second_stage})

    def build_sampler(self) -> CropSampler:
        experiment = self.experiment
        examples = self.splits.train + (self.splits.unlabeled if experiment.augment.model_labels else [])
        return CropSampler(examples, experiment.input_px, experiment.augment, experiment.seed)

    def compute_loss(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        logits = self._logits_model(images, training=True)
        return compute_segmentation_loss(all_gather(targets), all_gather(logits), self.experiment.loss)

    def write_report(self, arguments: ReportArguments, predictor: Any) -> None:
        write_segmenter_report(*arguments, predictor)

    @cached_property
    def _logits_model(self) -> keras.Model:
        return keras.Model(self.model.input, self.model.get_layer("logits").output)
