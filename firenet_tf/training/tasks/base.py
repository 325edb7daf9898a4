"""The interface through which runs and searches train every type of model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import cv2
import keras
import tensorflow as tf

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.data.dataset import Dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.evaluators import Metrics, get_evaluator
from firenet_tf.evaluation.keras_runner import KerasRunner
from firenet_tf.metadata import ModelMetadata
from firenet_tf.reports.run import History, TrainingSummary
from firenet_tf.training.callbacks import Validator
from firenet_tf.training.initialization import resolve_initial_weights, resolve_license
from firenet_tf.training.splits import Splits, read_splits

SAMPLE_MINUTES = 1.0
"""The default time limit of a run on the generated sample."""


class ReportArguments(NamedTuple):
    """The leading arguments of every task's report writer."""

    path: Path
    summary: TrainingSummary
    history: History
    config_json: str
    results: Sequence[Any]
    """The exported model's result for each of `splits.evaluation_examples`."""


class Task[Config: ExperimentConfig](ABC):
    """A model with its loss, data and metadata.

    Attributes:
        name: The name of the run, which is stored in the exported model.
        experiment: The config, with its budget in `steps` or `minutes` and `start_from="auto"` resolved.
        model: The model to train, randomly initialized from `experiment.seed`.
        metadata: The metadata to export, before threshold selection.
        stage_metrics: The metrics that `finalize_model` measured, by the name of the stage.
    """

    default_preset: ClassVar[str]
    """The preset that `start_from="auto"` fine-tunes."""

    def __init__(self, name: str, experiment: Config, dataset: Dataset, splits: Splits) -> None:
        cv2.setNumThreads(1)  # tf.data already samples crops in parallel.
        keras.utils.set_random_seed(experiment.seed)
        self.name = name
        self.dataset = dataset
        self.splits = splits
        self.model = self.build_model(experiment)
        self.experiment = self._resolve_config(experiment)
        self.metadata = self.build_metadata()
        self.stage_metrics: dict[str, Metrics] = {}

    @classmethod
    def read_splits(cls, name: str, experiment: Config, dataset: Dataset) -> Splits:
        """Return the validated splits of `dataset` that `experiment` uses."""
        uses_pseudo_labels = bool(experiment.augment.model_labels)
        return read_splits(name, dataset, experiment.max_validation_images, include_unlabeled=uses_pseudo_labels)

    def clone(self) -> Self:
        """Return an equal task with a new, untrained model."""
        return type(self)(self.name, self.experiment, self.dataset, self.splits)

    @abstractmethod
    def build_model(self, experiment: Config) -> keras.Model:
        """Return the untrained model."""

    def build_metadata(self) -> ModelMetadata:
        """Return the metadata of the exported model, with default thresholds."""
        return ModelMetadata(
            name=self.name,
            input_px=self.experiment.input_px,
            trained_on=self.dataset.description,
            licence=resolve_license(self.experiment, self.dataset),
        )

    @abstractmethod
    def build_sampler(self) -> CropSampler:
        """Return the sampler of augmented training crops."""

    @abstractmethod
    def compute_loss(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Return the scalar loss for float32 `images` (N, H, W, 3) from 0 to 255, and the sampler's `targets`."""

    def build_inference_model(self) -> keras.Model:
        """Return a model that shares the weights of `model`, with the output that inference expects."""
        return self.model

    def build_validator(self, max_images: int) -> Validator:
        """Return a function that evaluates the current weights on at most `max_images` validation images.

        It uses the default thresholds and no tiling.
        """
        runner = KerasRunner(self.build_inference_model(), self.metadata)
        examples = subsample(self.splits.val, max_images)
        evaluator = get_evaluator(self.metadata)

        def validate() -> dict[str, float | None]:
            metrics = evaluator.evaluate(runner, examples, tiles=False)
            return {f"val_{name}": metrics[name] for name in evaluator.monitored_metrics}

        return validate

    def finalize_model(self, output_directory: Path) -> keras.Model:
        """Run any stages that follow gradient training, and return the model to export."""
        return self.build_inference_model()

    @abstractmethod
    def write_report(self, arguments: ReportArguments, predictor: Any) -> None:
        """Write the HTML report. `predictor` runs the exported model."""

    def _resolve_config(self, experiment: Config) -> Config:
        updates: dict[str, Any] = {}
        if not (experiment.steps or experiment.minutes):
            updates["steps"] = math.ceil(experiment.epochs * len(self.splits.train) / experiment.batch_size)
            updates["minutes"] = SAMPLE_MINUTES if self.dataset.is_generated else None
        if experiment.start_from == "auto":
            updates["start_from"] = resolve_initial_weights(self.model, self.dataset, self.default_preset)
        return experiment.model_copy(update=updates)
