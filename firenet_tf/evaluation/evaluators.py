"""One evaluator for each task. Training, export, tuning and `firenet evaluate` all compute metrics through it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, override

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation import formatting, segmentation
from firenet_tf.evaluation.classification import ClassificationResult, compute_classification_metrics
from firenet_tf.evaluation.formatting import Table
from firenet_tf.evaluation.segmentation import ImageResult
from firenet_tf.inference.classifier import Classifier
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.runtime import ModelRunner
from firenet_tf.metadata import ModelMetadata

type Metrics = dict[str, Any]


class Evaluator[Predictor, Result](ABC):
    """Computes and formats a task's metrics, from a `Predictor` that gives one `Result` for each example."""

    monitored_metrics: ClassVar[tuple[str, ...]]
    """The metrics that are logged during training. Export rejects a file that degrades the first."""

    @abstractmethod
    def create_predictor(self, model: ModelRunner | Path, threads: int | None, tiles: bool) -> Predictor:
        """Return the public inference class for `model`, with the image quality check off.

        `threads` is the number of inference threads, or None for the default. `tiles` enables tiled inference.
        """

    @abstractmethod
    def evaluate_example(self, predictor: Predictor, example: Example) -> Result:
        """Run `predictor` on the image of `example`, and compare its prediction with the annotations."""

    @abstractmethod
    def compute_metrics(self, results: Sequence[Result]) -> Metrics:
        """Return the metrics of all `results`, and under `groups` those of each group."""

    @abstractmethod
    def format_table(self, title: str, named_metrics: Sequence[tuple[str, Mapping[str, Any]]]) -> Table:
        """Return a row for each name and metrics in `named_metrics`. `title` heads the first column."""

    @abstractmethod
    def format_summary(self, metrics: Mapping[str, Any]) -> str:
        """Format `metrics` as one line."""

    def format_group_table(self, metrics: Mapping[str, Any]) -> Table:
        """Return a row for each group in `metrics`, and one for all groups together."""
        return self.format_table("group", formatting.get_metrics_by_group(metrics))

    def evaluate(self, runner: ModelRunner, examples: Sequence[Example], tiles: bool = True) -> Metrics:
        """Return the metrics of the model in `runner` on `examples`. `tiles` enables tiled inference."""
        predictor = self.create_predictor(runner, threads=None, tiles=tiles)
        return self.compute_metrics([self.evaluate_example(predictor, example) for example in examples])


class SegmentationEvaluator(Evaluator[Detector, ImageResult]):
    """Evaluates semantic and instance segmentation models on the regions that `Detector` reports."""

    monitored_metrics = ("mean_dice", "false_alarms", "found")

    @override
    def create_predictor(self, model: ModelRunner | Path, threads: int | None, tiles: bool) -> Detector:
        return Detector(model, threads=threads, tiles=tiles, check_quality=False)

    @override
    def evaluate_example(self, predictor: Detector, example: Example) -> ImageResult:
        return segmentation.evaluate_example(predictor, example)

    @override
    def compute_metrics(self, results: Sequence[ImageResult]) -> Metrics:
        return segmentation.compute_segmentation_metrics(results)

    @override
    def format_table(self, title: str, named_metrics: Sequence[tuple[str, Mapping[str, Any]]]) -> Table:
        return formatting.format_segmentation_table(title, named_metrics)

    @override
    def format_summary(self, metrics: Mapping[str, Any]) -> str:
        return formatting.format_segmentation_summary(metrics)


class ClassificationEvaluator(Evaluator[Classifier, ClassificationResult]):
    """Evaluates image classifiers. An image with fire, smoke or both is positive."""

    monitored_metrics = ("accuracy", "recall", "specificity")

    @override
    def create_predictor(self, model: ModelRunner | Path, threads: int | None, tiles: bool) -> Classifier:
        return Classifier(model, threads=threads, check_quality=False)

    @override
    def evaluate_example(self, predictor: Classifier, example: Example) -> ClassificationResult:
        return ClassificationResult(example, example.has_positive_label(), predictor.classify_file(example.image))

    @override
    def compute_metrics(self, results: Sequence[ClassificationResult]) -> Metrics:
        return compute_classification_metrics(results)

    @override
    def format_table(self, title: str, named_metrics: Sequence[tuple[str, Mapping[str, Any]]]) -> Table:
        return formatting.format_classification_table(title, named_metrics)

    @override
    def format_summary(self, metrics: Mapping[str, Any]) -> str:
        return formatting.format_classification_summary(metrics)


SEGMENTATION_EVALUATOR = SegmentationEvaluator()
CLASSIFICATION_EVALUATOR = ClassificationEvaluator()


def get_evaluator(metadata: ModelMetadata) -> Evaluator[Any, Any]:
    """Return the evaluator for the task of the model that `metadata` describes."""
    return CLASSIFICATION_EVALUATOR if metadata.kind == "classifier" else SEGMENTATION_EVALUATOR
