"""The tuner: each trial trains the experiment with overrides, and is evaluated on the validation split."""

import gc
import time
from pathlib import Path
from statistics import median
from typing import Any

import keras
import keras_tuner.src.config
from keras_tuner.errors import FailedTrialError
from keras_tuner.src.engine.base_tuner import BaseTuner
from keras_tuner.src.engine.trial import Trial

from firenet_tf.config.experiment import ExperimentConfig
from firenet_tf.config.loader import apply_overrides
from firenet_tf.data.dataset import Dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.data.splits import subsample
from firenet_tf.errors import FireNetError
from firenet_tf.evaluation.evaluators import get_evaluator
from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.exporter import FLOAT_LAYERS, load_resized_images, load_runner_from_bytes
from firenet_tf.export.quantization import quantize_model
from firenet_tf.metadata import ModelMetadata
from firenet_tf.training.checkpoint import TrainingState
from firenet_tf.training.initialization import load_initial_weights
from firenet_tf.training.loop import fit
from firenet_tf.training.search.space import DIGEST_NAME
from firenet_tf.training.splits import Splits
from firenet_tf.training.tasks import get_task_class
from firenet_tf.training.tasks.base import Task
from firenet_tf.training.trainer import Trainer
from firenet_tf.tuning.oracles.objectives import get_objectives
from firenet_tf.tuning.oracles.swarm import SwarmOracle
from firenet_tf.utils.console import console

LATENCY_METRIC = "latency_ms"
LATENCY_IMAGE_COUNT = 8
LATENCY_REPEAT_COUNT = 8


def get_trial_overrides(trial: Trial) -> dict[str, Any]:
    """Return the config values of `trial` by dotted key, sorted."""
    return {key: value for key, value in sorted(trial.hyperparameters.values.items()) if key != DIGEST_NAME}


class ExperimentTuner(BaseTuner):
    """Runs the trials that `oracle` proposes for the base config `experiment`, and stores them in `directory`."""

    def __init__(
        self, oracle: SwarmOracle, experiment: ExperimentConfig, dataset: Dataset, splits: Splits, directory: Path
    ) -> None:
        # Do not print the traceback of a failed trial. `on_trial_end` prints its cause, and `trial.json` has the rest.
        keras_tuner.src.config.DEBUG = False
        directory = directory.resolve()
        super().__init__(oracle, directory=str(directory.parent), project_name=directory.name)
        self._experiment = experiment
        self._dataset = dataset
        self._splits = splits
        self._measures_latency = any(objective.name == LATENCY_METRIC for objective in get_objectives(oracle.objective))
        self._initial_weights_key: object = None
        self._initial_weights: list[Any] = []

    def run_trial(self, trial: Trial) -> dict[str, float]:
        """Train with the values of `trial`, and return the validation metrics."""
        overrides = get_trial_overrides(trial)
        assignments = (
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in overrides.items()
        )
        console.print(f"Trial {trial.trial_id}: {' '.join(assignments)}")
        keras.backend.clear_session()
        gc.collect()
        try:
            return self._train_and_evaluate(apply_overrides(self._experiment, overrides.items()))
        except FireNetError as error:
            raise FailedTrialError(str(error)) from error

    def on_trial_end(self, trial: Trial) -> None:
        """Print the cause of a failed trial."""
        if trial.message:
            console.print(f"error: trial {trial.trial_id} failed: {trial.message.strip().splitlines()[-1]}")
        super().on_trial_end(trial)

    def _train_and_evaluate(self, experiment: ExperimentConfig) -> dict[str, float]:
        task = get_task_class(experiment)("trial", experiment, self._dataset, self._splits)
        sampler = task.build_sampler()
        self._load_cached_initial_weights(task, sampler)
        fit(
            Trainer(task.model, task.compute_loss, task.experiment),
            sampler,
            task.experiment,
            TrainingState(),
            logger=None,
        )
        validate = task.build_validator(len(self._splits.val))
        metrics = {name: value for name, value in validate().items() if value is not None}
        if self._measures_latency:
            metrics[LATENCY_METRIC] = self._measure_latency_ms(task.build_inference_model(), task.metadata)
        return metrics

    def _load_cached_initial_weights(self, task: Task[Any], sampler: CropSampler) -> None:
        """Reuse the previous trial's initial weights if possible, since transferring ImageNet weights is slow."""
        key = (task.experiment.model, task.experiment.start_from, task.experiment.seed)
        if key != self._initial_weights_key:
            load_initial_weights(task.model, task.experiment, sampler)
            self._initial_weights_key = key
            self._initial_weights = task.model.get_weights()
        task.model.set_weights(self._initial_weights)

    def _measure_latency_ms(self, model: keras.Model, metadata: ModelMetadata) -> float:
        """Return the median latency of `detect` or `classify` with the int8 export, on images of the input size."""
        images = load_resized_images(metadata.input_px, subsample(self._splits.val, LATENCY_IMAGE_COUNT))
        flatbuffer = quantize_model(convert_to_litert(model, metadata.input_px), images, FLOAT_LAYERS[metadata.kind])
        predictor = get_evaluator(metadata).create_predictor(load_runner_from_bytes(flatbuffer, metadata), None, True)
        predict = predictor.classify if metadata.kind == "classifier" else predictor.detect
        durations_s = []
        for image in images * LATENCY_REPEAT_COUNT:
            start_s = time.perf_counter()
            predict(image)
            durations_s.append(time.perf_counter() - start_s)
        return 1000 * median(durations_s)
