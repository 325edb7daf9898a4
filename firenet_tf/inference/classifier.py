"""`Classifier`: image-level fire classification."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike

from firenet_tf.errors import InputError, UnusableImageError
from firenet_tf.imaging.io import check_rgb, read_image
from firenet_tf.imaging.modality import read_visible_image
from firenet_tf.imaging.quality import check_image_quality
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.detector import Detector
from firenet_tf.inference.runtime import LiteRTRunner, ModelRunner
from firenet_tf.inference.tiling import TileGrid, count_tiles
from firenet_tf.presets import DEFAULT_CLASSIFIER, PUBLIC_DATASET_DESCRIPTION, resolve_model_path
from firenet_tf.utils.typing import ImageArray

_FIRE_INDEX = 1
"""The model's output is the probabilities of no fire and of fire."""
TILE_ODDS_FACTOR = 0.25
"""Scales the odds of a tile, since each tile is another chance of a false positive. A tile's 0.8 becomes 0.5."""


@dataclass(frozen=True)
class Verdict:
    """The result of classifying one image. Its truth value is `fire`."""

    fire: bool
    """Whether the image shows flames, smoke or both."""
    score: float
    """The predicted probability of fire."""

    def __bool__(self) -> bool:
        return self.fire


class Classifier:
    """Classifies an image as fire or no fire. Smoke without flames counts as fire.

    Args:
        model: A `.tflite` file, a run directory, a preset name or a `ModelRunner`. The default is the int8 `cls_250`.
        threads: The number of inference threads. The default is the number of CPU cores, up to 4.
        tiles: Whether to search a large image for small flames too, which is slower. A model trained on the public
            corpus, such as the preset, leaves that to the default `Detector`. Any other model classifies tiles.
        check_quality: Whether to reject a blank, covered or saturated image.

    Raises:
        InputError: If `model` is missing, corrupt or not a classifier.
    """

    def __init__(
        self,
        model: str | PathLike[str] | ModelRunner | None = None,
        *,
        threads: int | None = None,
        tiles: bool = True,
        check_quality: bool = True,
    ) -> None:
        if not isinstance(model, ModelRunner):
            model = LiteRTRunner(resolve_model_path(model, default=DEFAULT_CLASSIFIER), threads)
        if model.metadata.threshold is None:
            raise InputError(f"{model.metadata.name} is not a classifier; use firenet predict or Detector")
        self.runner = model
        self.tiles = tiles
        self.check_quality = check_quality
        self._threshold = model.metadata.threshold
        self._thread_count = threads

    def classify(self, rgb: ImageArray) -> Verdict:
        """Classify an image.

        Args:
            rgb: A uint8 array (H, W, 3) in RGB order. OpenCV's `imread` returns BGR.

        Raises:
            InputError: If `rgb` has another type or shape.
            UnusableImageError: If the image fails the quality check.
        """
        check_rgb(rgb, "classify")
        input_px = self.runner.metadata.input_px
        model_input = resize_image(rgb, input_px, input_px)
        if self.check_quality:
            check_image_quality(rgb, model_input)
        score = float(self.runner(model_input)[_FIRE_INDEX])
        if self.tiles and score < self._threshold:
            score = max([score, *self._score_small_objects(rgb)])
        return Verdict(score >= self._threshold, score)

    def classify_file(self, path: str | PathLike[str]) -> Verdict:
        """Classify the image file at `path`.

        Without tiles, a large JPEG is decoded at reduced resolution, which is faster than `read_picture`.
        """
        if self.tiles:
            return self.classify(read_visible_image(path))
        downscaled_image = read_visible_image(path, at_least_px=2 * self.runner.metadata.input_px)
        try:
            return self.classify(downscaled_image)
        except UnusableImageError:
            # A flame of a few pixels in a dark image is only visible at full resolution.
            return self.classify(read_image(path))

    @cached_property
    def _detector(self) -> Detector:
        return Detector(threads=self._thread_count, check_quality=False)

    def _score_small_objects(self, rgb: ImageArray) -> list[float]:
        """Return the scores of the preset segmenter's regions, or else of the tiles. A small image has neither."""
        input_px = self.runner.metadata.input_px
        # The public corpus has no full-resolution tiles of flights, so its classifiers flag one in most negatives.
        if self.runner.metadata.trained_on != PUBLIC_DATASET_DESCRIPTION:
            return [self._score_tile(tile.image) for tile in TileGrid(rgb, input_px).generate_tiles()]
        if count_tiles(max(rgb.shape[:2]), input_px) == 1:
            return []
        return [max(region.score, self._threshold) for region in self._detector.detect(rgb)]

    def _score_tile(self, tile_image: ImageArray) -> float:
        probability = float(self.runner(tile_image)[_FIRE_INDEX])
        return TILE_ODDS_FACTOR * probability / (TILE_ODDS_FACTOR * probability + 1 - probability)
