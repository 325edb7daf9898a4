"""Trains a segmenter for an ablation: no checkpoints, threshold selection, float files or report."""

from firenet_tf.data.splits import subsample
from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.exporter import load_resized_images, load_runner_from_bytes
from firenet_tf.export.quantization import quantize_model
from firenet_tf.inference.runtime import LiteRTRunner
from firenet_tf.training.checkpoint import TrainingState
from firenet_tf.training.initialization import load_initial_weights
from firenet_tf.training.loop import fit
from firenet_tf.training.tasks.segmentation import SegmenterTask
from firenet_tf.training.trainer import Trainer

CALIBRATION_IMAGE_COUNT = 24


def train_int8_model(task: SegmenterTask) -> LiteRTRunner:
    """Train the model of `task`, and return its int8 export."""
    experiment = task.experiment
    sampler = task.build_sampler()
    load_initial_weights(task.model, experiment, sampler)
    fit(Trainer(task.model, task.compute_loss, experiment), sampler, experiment, TrainingState(), None)
    calibration_images = load_resized_images(experiment.input_px, subsample(task.splits.train, CALIBRATION_IMAGE_COUNT))
    flatbuffer = quantize_model(convert_to_litert(task.model, experiment.input_px), calibration_images)
    return load_runner_from_bytes(flatbuffer, task.metadata)
