"""`Detector`: segments fire and smoke in an image."""

from os import PathLike
from pathlib import Path

from firenet_tf.classes import LABELS
from firenet_tf.detections import Detections, Region
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import check_rgb
from firenet_tf.imaging.quality import check_image_quality
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.cascade import run_cascade
from firenet_tf.inference.first_stage import FirstStageMaps
from firenet_tf.inference.instances import decode_instances, merge_tile_instances
from firenet_tf.inference.runtime import LiteRTRunner, LiteRTSession, ModelRunner
from firenet_tf.presets import resolve_model_path
from firenet_tf.utils.extras import require_extra
from firenet_tf.utils.typing import ImageArray


class Detector:
    """Segments fire and smoke. Threads can share one detector.

    Args:
        model: A `.tflite` file, a run directory, a preset name or a `ModelRunner`. The default is the int8 `seg_512`.
            A `.keras` file needs the `train` extra.
        threads: The number of inference threads. The default is the number of CPU cores, up to 4.
        tiles: Whether to process a large image in tiles too. False is faster, and misses small flames.
        check_quality: Whether to reject a blank, covered or saturated image.

    Raises:
        InputError: If `model` is missing, corrupt or a classifier.
    """

    def __init__(
        self,
        model: str | PathLike[str] | ModelRunner | None = None,
        *,
        threads: int | None = None,
        tiles: bool = True,
        check_quality: bool = True,
    ) -> None:
        self.runner = model if isinstance(model, ModelRunner) else _load_runner(resolve_model_path(model), threads)
        self.tiles = tiles
        self._check_quality = check_quality
        metadata = self.runner.metadata
        if metadata.kind == "classifier":
            raise InputError(f"{metadata.name} is a classifier, not a segmenter; use firenet classify or Classifier")
        self.second_stage = LiteRTSession(metadata.second_stage, threads) if metadata.second_stage else None

    def detect(self, rgb: ImageArray) -> Detections:
        """Return the regions of fire and smoke in an image, by descending score.

        Args:
            rgb: A uint8 array (H, W, 3) in RGB order. OpenCV's `imread` returns BGR.

        Raises:
            InputError: If `rgb` has another type or shape.
            UnusableImageError: If the image fails the quality check.
        """
        check_rgb(rgb, "detect")
        metadata = self.runner.metadata
        model_input = resize_image(rgb, metadata.input_px, metadata.input_px)
        if self._check_quality:
            check_image_quality(rgb, model_input)
        if metadata.kind == "instances":
            return self._detect_instances(rgb, model_input)
        maps = FirstStageMaps(self.runner, rgb, model_input, self.tiles)
        return run_cascade(maps, self.second_stage, rgb, metadata.thresholds)

    def _detect_instances(self, image: ImageArray, model_input: ImageArray) -> Detections:
        height, width = image.shape[:2]
        instances = self.runner(model_input)
        regions: list[Region] = []
        for label in LABELS:
            regions += decode_instances(instances, label, self.runner.metadata.thresholds[label], width, height)
        if self.tiles:
            merge_tile_instances(regions, image, self.runner)
        regions.sort(key=lambda region: -region.score)
        return Detections(width, height, tuple(regions))


def _load_runner(path: Path, threads: int | None) -> ModelRunner:
    if path.suffix != ".keras":
        return LiteRTRunner(path, threads)
    require_extra("tensorflow", "train", "Running a .keras file")
    from firenet_tf.evaluation.keras_runner import KerasRunner

    return KerasRunner.load(path)
