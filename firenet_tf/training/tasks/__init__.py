"""Tasks: the model, loss, sampler and report of each type of experiment."""

from typing import Any

from firenet_tf.config.experiment import ClassifierExperiment, ExperimentConfig
from firenet_tf.training.tasks.base import Task
from firenet_tf.training.tasks.classification.task import ClassifierTask
from firenet_tf.training.tasks.instance_segmentation import InstanceTask
from firenet_tf.training.tasks.segmentation import SegmenterTask


def get_task_class(experiment: ExperimentConfig) -> type[Task[Any]]:
    """Return the task class that trains `experiment`."""
    if isinstance(experiment, ClassifierExperiment):
        return ClassifierTask
    return InstanceTask if experiment.model.instances else SegmenterTask
