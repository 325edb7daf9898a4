"""The classification task: gradient training, firefly refinement of the LSTM, then a waterwheel-tuned VAE-GAN."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy.special import expit

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.experiment import ClassifierExperiment
from firenet_tf.config.models import VaeGanConfig
from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.sampler import CropSampler
from firenet_tf.errors import InputError
from firenet_tf.evaluation.classification import ClassificationResult, compute_classification_metrics
from firenet_tf.evaluation.formatting import GENERATED_NOTICE
from firenet_tf.inference.classifier import Verdict
from firenet_tf.losses.classification import balanced_binary_crossentropy
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models import LstmExtractor, VaeGan
from firenet_tf.models.classifier.model import build_classifier, build_feature_model
from firenet_tf.presets import DEFAULT_CLASSIFIER
from firenet_tf.reports.classifier import StageDiagnostics, write_classifier_report
from firenet_tf.training.distribution import all_gather
from firenet_tf.training.mixed_precision import use_mixed_precision
from firenet_tf.training.run_directory import VAE_GAN_FILE, VAE_GAN_REPORT_FILE, VAE_GAN_SEARCH_DIRECTORY
from firenet_tf.training.splits import Splits, read_splits
from firenet_tf.training.tasks.base import ReportArguments, Task
from firenet_tf.training.tasks.classification.features import FeatureExtractor, LabeledFeatures, concatenate_features
from firenet_tf.training.tasks.classification.linear_probe import compute_probe_logits, fit_linear_probe
from firenet_tf.training.tasks.classification.lstm_refinement import refine_lstm
from firenet_tf.training.tasks.classification.targets import compute_crop_labels, mark_negatives, select_subset
from firenet_tf.training.tasks.classification.vae_gan_search import compute_fire_logits, fit_vae_gan, search_vae_gan
from firenet_tf.utils.console import console
from firenet_tf.utils.files import write_atomically
from firenet_tf.utils.typing import FloatArray

THRESHOLD = 0.5
"""Every stage is trained with a class-balanced loss, so this threshold favors neither class."""
MAX_CROPS_PER_IMAGE = 4
FULL_IMAGE_OVERRIDES = {
    "erase": 0,
    "scale_range": (1, 1),
    **dict.fromkeys(("max_log_aspect_ratio", "color_jitter", "haze", "blur", "noise", "compression"), 0),
}
"""Disables zoom and photometric augmentation, so that a crop is the full image."""


class FeatureSplits(NamedTuple):
    """The inputs of the stages that follow gradient training."""

    train: LabeledFeatures
    """The features of augmented crops."""
    unlabeled: LabeledFeatures
    """The features of augmented crops of unlabeled images."""
    val: LabeledFeatures
    """The features of full images and of augmented crops."""
    evaluation: LabeledFeatures
    """The features of the full images of `Splits.evaluation_examples`."""


class ClassifierTask(Task[ClassifierExperiment]):
    """Trains the encoder and the LSTM by gradient descent, and the later stages in `finalize_model`."""

    default_preset = DEFAULT_CLASSIFIER

    @classmethod
    def read_splits(cls, name: str, experiment: ClassifierExperiment, dataset: Dataset) -> Splits:
        splits = read_splits(name, dataset, experiment.max_validation_images, include_unlabeled=True)
        group_weights = experiment.augment.group_weights
        splits = splits._replace(
            train=mark_negatives(splits.train),
            val=mark_negatives(splits.val),
            test=mark_negatives(splits.test),
            unlabeled=[example for example in splits.unlabeled if group_weights.get(example.group, 1) > 0],
        )
        if experiment.subset:
            splits = select_subset(splits, dataset, experiment.subset)
        _check_both_classes("train", splits.train)
        _check_both_classes("val", splits.val)
        return splits

    def build_model(self, experiment: ClassifierExperiment) -> keras.Model:
        return build_feature_model(experiment.model)

    def build_metadata(self) -> ModelMetadata:
        updates = {"kind": "classifier", "labels": ("no_fire", "fire"), "thresholds": {}, "threshold": THRESHOLD}
        return super().build_metadata().model_copy(update=updates)

    def build_sampler(self) -> CropSampler:
        experiment = self.experiment
        return CropSampler(self.splits.train, experiment.input_px, experiment.augment, experiment.seed, tiles=False)

    def compute_loss(self, images: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        labels = compute_crop_labels(targets)
        _, logits = self.model(images, training=True)
        label_smoothing = self.experiment.loss.label_smoothing
        return balanced_binary_crossentropy(all_gather(labels), all_gather(logits), label_smoothing)

    def build_inference_model(self) -> keras.Model:
        """Return a model of the probabilities (N, 2) from the LSTM's own head, without the VAE-GAN."""
        _, logits = self.model.output
        return keras.Model(self.model.input, ops.sigmoid(ops.stack([-logits, logits], axis=1)))

    def finalize_model(self, output_directory: Path) -> keras.Model:
        """Refine the LSTM, tune and train the VAE-GAN, and return the complete classifier."""
        experiment = self.experiment
        lstm = self.model.get_layer("extractor")
        console.print("Extracting the features of every image")
        with use_mixed_precision(experiment.bfloat16):
            feature_maps = self._extract_feature_maps()
        probe_weights = fit_linear_probe(feature_maps.train, feature_maps.val)
        self._record_stage("linear probe", partial(compute_probe_logits, probe_weights), feature_maps)
        self._record_stage("LSTM", lambda values: lstm(values)[1], feature_maps)
        # An interrupted search resumes only if gradient training has not changed the weights since.
        search_directory = output_directory / VAE_GAN_SEARCH_DIRECTORY / _hash_weights(lstm)

        console.print(f"Firefly: {experiment.firefly_trials} trials on the LSTM's weights")
        firefly_losses = refine_lstm(lstm, feature_maps.val, experiment.firefly_trials, experiment.seed)
        self._record_stage("with MFFA", lambda values: lstm(values)[1], feature_maps)

        vectors = FeatureSplits(
            *(LabeledFeatures(lstm(split.values)[0].numpy(), split.labels) for split in feature_maps)
        )
        all_train_vectors = concatenate_features(vectors.train, vectors.unlabeled)
        self._run_vae_gan_stage("with the VAE-GAN", VaeGanConfig(), vectors.train, vectors)
        self._run_vae_gan_stage("with unlabelled data", VaeGanConfig(), all_train_vectors, vectors)

        console.print(f"Waterwheel: {experiment.waterwheel_trials} trials of the VAE-GAN")
        oracle = search_vae_gan(
            all_train_vectors,
            vectors.val,
            experiment.vae_gan_steps,
            experiment.waterwheel_trials,
            experiment.seed,
            search_directory,
        )
        notice = GENERATED_NOTICE if self.dataset.is_generated else ""
        oracle.write_report(output_directory / VAE_GAN_REPORT_FILE, notice)
        pareto_front = oracle.pareto_front()
        best_config = VaeGanConfig(**pareto_front[0]["values"])
        vae_gan = self._run_vae_gan_stage("with WWPA", best_config, all_train_vectors, vectors)
        with write_atomically(output_directory / VAE_GAN_FILE) as partial_path:
            vae_gan.save(partial_path)

        reconstructions = vae_gan.reconstruct(vectors.evaluation.values).numpy()
        self._diagnostics = StageDiagnostics(
            vectors.evaluation.values, reconstructions, firefly_losses, pareto_front, vae_gan.history.history
        )
        return build_classifier(self.model, vae_gan)

    def write_report(self, arguments: ReportArguments, predictor: Any) -> None:
        write_classifier_report(*arguments, self._diagnostics)

    def _extract_feature_maps(self) -> FeatureSplits:
        experiment = self.experiment
        splits = self.splits
        extractor = FeatureExtractor(self.model, experiment.input_px)
        seed = experiment.seed + 1  # Gives other crops than those of gradient training.

        def extract_crops(
            examples: Sequence[Example], max_count: int, augmentation: AugmentationConfig
        ) -> LabeledFeatures:
            sampler = CropSampler(examples, experiment.input_px, augmentation, seed, tiles=False)
            return extractor.extract_from_crops(sampler, min(max_count, MAX_CROPS_PER_IMAGE * len(examples)))

        without_copy_paste = experiment.augment.model_copy(update={"copy_paste": 0})
        full_image = without_copy_paste.model_copy(update=FULL_IMAGE_OVERRIDES)
        quarter_count = math.ceil(experiment.max_feature_vectors / 4)
        train = extract_crops(splits.train, experiment.max_feature_vectors, experiment.augment)
        if splits.unlabeled:
            unlabeled = extract_crops(splits.unlabeled, quarter_count, without_copy_paste)
        else:
            unlabeled = LabeledFeatures(train.values[:0], train.labels[:0])
        val = concatenate_features(
            extract_crops(splits.val, quarter_count, full_image),
            extract_crops(splits.val, quarter_count, without_copy_paste),
        )
        return FeatureSplits(train, unlabeled, val, extractor.extract_from_images(splits.evaluation_examples))

    def _run_vae_gan_stage(
        self, stage: str, config: VaeGanConfig, train: LabeledFeatures, vectors: FeatureSplits
    ) -> VaeGan:
        """Train a VAE-GAN on the vectors `train`, and record its metrics on `vectors` under the name `stage`."""
        vae_gan = fit_vae_gan(config, train, self.experiment.vae_gan_steps, self.experiment.seed)
        self._record_stage(stage, partial(compute_fire_logits, vae_gan), vectors)
        return vae_gan

    def _record_stage(
        self, stage: str, compute_logits: Callable[[FloatArray], FloatArray], features: FeatureSplits
    ) -> None:
        """Store the metrics on `features.evaluation`, and the loss on `features.val`, under the name `stage`."""
        logits = compute_logits(features.evaluation.values)
        scores = expit(np.asarray(logits)).tolist()
        results = [
            ClassificationResult(example, not example.is_negative, Verdict(score >= THRESHOLD, score))
            for example, score in zip(self.splits.evaluation_examples, scores, strict=True)
        ]
        loss = float(balanced_binary_crossentropy(features.evaluation.labels, logits))
        val_loss = float(balanced_binary_crossentropy(features.val.labels, compute_logits(features.val.values)))
        self.stage_metrics[stage] = {**compute_classification_metrics(results), "loss": loss, "val_loss": val_loss}


def _check_both_classes(split: str, examples: Sequence[Example]) -> None:
    if all(example.is_negative for example in examples):
        raise InputError(f"the {split} split has no image with fire or smoke, and a classifier needs both classes")
    if not any(example.is_negative for example in examples):
        raise InputError(f"the {split} split has no image without fire, and a classifier needs both classes")


def _hash_weights(lstm: LstmExtractor) -> str:
    return hashlib.sha256(b"".join(weights.tobytes() for weights in lstm.get_weights())).hexdigest()[:8]
