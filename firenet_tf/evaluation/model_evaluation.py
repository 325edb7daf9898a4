"""Evaluates one model on a dataset in parallel, skipping unreadable files. This is what `firenet evaluate` runs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.progress import Progress

from firenet_tf.data.dataset import Example
from firenet_tf.errors import InputError
from firenet_tf.evaluation.coco_ap import evaluate_average_precision, lower_score_threshold
from firenet_tf.evaluation.evaluators import Evaluator, Metrics
from firenet_tf.evaluation.robustness.suite import compute_robustness_metrics, generate_cases
from firenet_tf.inference.pool import ModelPool
from firenet_tf.inference.runtime import ModelRunner
from firenet_tf.utils.console import console


class ModelEvaluation:
    """The results of `model` on `examples`, computed on construction, and further evaluations of the same images.

    Args:
        evaluator: The evaluator for the model's task.
        model: A runner, or the path of a LiteRT file.
        examples: The labeled images.
        threads: The total number of inference threads, or None for the default.
        tiles: Whether to use tiled inference on large images.
        progress: The progress bar to update.

    Attributes:
        results: The result of each example that could be read.
        errors: The distinct messages of the input errors so far. Each is also printed when it occurs.
    """

    def __init__(
        self,
        evaluator: Evaluator[Any, Any],
        model: ModelRunner | Path,
        examples: Sequence[Example],
        *,
        threads: int | None,
        tiles: bool,
        progress: Progress,
    ) -> None:
        self._evaluator = evaluator
        self._model = model
        self._threads = threads
        self._tiles = tiles
        self._progress = progress
        self._pool = ModelPool(self._create_predictor, len(examples), threads)
        self.errors: list[str] = []
        self.results = [result for _, result in self.map_items(evaluator.evaluate_example, examples, "evaluating")]

    def create_predictor(self) -> Any:
        """Return a new `Detector` or `Classifier` that uses all the threads."""
        return self._create_predictor(self._threads)

    def map_items[Item, Result](
        self, function: Callable[[Any, Item], Result], items: Sequence[Item], description: str
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each of `items` with `function(predictor, item)`, except those for which it raises `InputError`.

        `description` labels the progress bar.
        """
        pairs = self._pool.map_parallel(function, items)
        for item, result in self._progress.track(pairs, total=len(items), description=description):
            if not isinstance(result, InputError):
                yield item, result
            elif str(result) not in self.errors:
                self.errors.append(str(result))
                console.print(f"error: {result}")

    def compute_metrics(self) -> Metrics:
        """Return the task's metrics over `results`."""
        return self._evaluator.compute_metrics(self.results)

    def evaluate_robustness(self, negative_photos: Sequence[Path], held_out_groups: Sequence[str]) -> Metrics:
        """Return a segmenter's metrics under each robustness condition. `generate_cases` defines the parameters."""
        cases = list(generate_cases(self._get_readable_examples(), negative_photos, held_out_groups))
        case_results = self.map_items(lambda detector, case: case.evaluate(detector), cases, "robustness")
        return compute_robustness_metrics(case_results)

    def evaluate_average_precision(self) -> Metrics:
        """Return a segmenter's COCO mask AP. Call it last: if `model` is a runner, its score thresholds stay low."""
        detector = self.create_predictor()
        lower_score_threshold(detector)
        return evaluate_average_precision(detector, self._get_readable_examples())

    def _create_predictor(self, threads: int | None) -> Any:
        return self._evaluator.create_predictor(self._model, threads, self._tiles)

    def _get_readable_examples(self) -> list[Example]:
        return [result.example for result in self.results]
