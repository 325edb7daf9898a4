"""An infinite, reproducible sequence of augmented training crops."""

from bisect import bisect
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from firenet_tf.classes import LABELS
from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.augmentation.copy_paste import apply_copy_paste, extract_distractors, extract_patches
from firenet_tf.data.augmentation.distributions import sample_bernoulli
from firenet_tf.data.augmentation.geometric import Sample, sample_random_crop
from firenet_tf.data.augmentation.mosaic import apply_mosaic, sample_inset_size_px
from firenet_tf.data.augmentation.photometric import apply_photometric
from firenet_tf.data.augmentation.seasons import apply_season_shift
from firenet_tf.data.augmentation.smoke_removal import inpaint_random_background, remove_smoke
from firenet_tf.data.augmentation.spot_fires import add_spot_fires
from firenet_tf.data.augmentation.synthetic_smoke import add_synthetic_smoke
from firenet_tf.data.cache import cache_resized_examples
from firenet_tf.data.dataset import Example
from firenet_tf.data.instances import assign_instance_ids
from firenet_tf.data.pseudo_labels import PseudoLabel, PseudoLabels
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import read_image

INSET_CONFIG = AugmentationConfig(scale_range=(1, 1.4))
"""The geometry of a mosaic inset, which shows nearly all of its image."""
MAX_INSET_COUNT = 3
TILE_PROBABILITY = 0.5


class CropSampler:
    """Samples augmented crops. A sample depends only on `seed` and its index, so a resumed run gets the same data.

    Args:
        examples: The training examples.
        input_px: The model's input size, which defines a zoom of 1.
        config: The augmentation probabilities and sampling weights.
        seed: The random seed.
        instances: Whether targets have instance ID channels.
        tiles: Whether half of the crops of a large image are at the scale of the detector's tiles.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        input_px: int,
        config: AugmentationConfig,
        seed: int,
        instances: bool = False,
        tiles: bool = True,
    ) -> None:
        self._input_px = input_px
        self._config = config
        self._seed = seed
        self._with_instances = instances
        self._views = cache_resized_examples(examples, input_px, tiles, instances)
        self._pseudo_labels = _load_pseudo_labels(examples, config)

        weights = [
            _compute_sampling_weight(example, pseudo_label, config)
            for example, pseudo_label in zip(examples, self._pseudo_labels, strict=True)
        ]
        if not any(weights):
            raise InputError("there is nothing to train on: no labelled image in the train split has a weight above 0")
        self._cumulative_probabilities = np.cumsum(np.divide(weights, sum(weights)))

        enabled_examples = [views.full_image for views in compress(self._views, weights)]
        permutation = np.random.default_rng(seed).permutation(len(enabled_examples))
        patch_sources = [enabled_examples[index] for index in permutation]
        self._flames = extract_patches(patch_sources, "fire") if config.copy_paste or config.spot_fires else []
        plumes = extract_patches(patch_sources, "smoke") if config.copy_paste else []
        self._patches = self._flames + plumes
        self._distractors = extract_distractors(patch_sources) if config.spot_fires else []

    def sample(self, index: int, crop_px: int) -> Sample:
        """Return the sample at `index` in the sequence, with an image of (`crop_px`, `crop_px`, 3)."""
        rng = np.random.default_rng([self._seed, index])
        sample = self._sample_base_crop(self._input_px, crop_px, self._config, rng)
        self._augment_background(sample, rng)
        self._add_objects(sample, rng)
        if self._with_instances:
            for channel, label in enumerate(LABELS, len(LABELS)):
                sample.target[..., channel] = assign_instance_ids(sample.get_target(label), sample.target[..., channel])
        return Sample(apply_photometric(sample.image, self._config, rng), sample.target)

    def _sample_base_crop(
        self, input_px: int, crop_px: int, config: AugmentationConfig, rng: np.random.Generator
    ) -> Sample:
        """Return a crop of a random example, with geometric augmentation only."""
        index = bisect(self._cumulative_probabilities, rng.random() * self._cumulative_probabilities[-1])
        example, tiles = self._views[index]
        pseudo_label_path = self._pseudo_labels[index].path
        if tiles and example.annotation_types and rng.random() < TILE_PROBABILITY:
            example = tiles[int(rng.integers(len(tiles)))]
            pseudo_label_path = None  # It is aligned with the full image.
        image = read_image(example.image, input_px)
        pseudo_label = read_image(pseudo_label_path) if pseudo_label_path else None
        return sample_random_crop(
            example, image, example.read_masks(), input_px, crop_px, config, rng, self._with_instances, pseudo_label
        )

    def _augment_background(self, sample: Sample, rng: np.random.Generator) -> None:
        config = self._config
        if sample_bernoulli(config.seasons, rng):
            apply_season_shift(sample, rng)
        if sample_bernoulli(config.erase, rng):
            remove_smoke(sample, rng)
        elif config.erase:
            inpaint_random_background(sample, rng)
        # The instance IDs of two images would collide in a mosaic.
        if not self._with_instances and sample_bernoulli(config.inlays, rng):
            for _ in range(rng.integers(1, MAX_INSET_COUNT + 1)):
                inset_px = sample_inset_size_px(sample, rng)
                inset = self._sample_base_crop(inset_px, inset_px, INSET_CONFIG, rng)
                apply_mosaic(sample, inset, rng)

    def _add_objects(self, sample: Sample, rng: np.random.Generator) -> None:
        config = self._config
        if self._patches and sample_bernoulli(config.copy_paste, rng):
            apply_copy_paste(sample, self._patches, rng)
        if sample_bernoulli(config.plumes, rng):
            add_synthetic_smoke(sample, rng)
        if self._flames and sample_bernoulli(config.spot_fires, rng):
            add_spot_fires(sample, self._flames, self._distractors, rng)


def _load_pseudo_labels(examples: Sequence[Example], config: AugmentationConfig) -> list[PseudoLabel]:
    if not config.model_labels:
        return [PseudoLabel()] * len(examples)
    pseudo_labels = PseudoLabels(Path(config.model_labels))
    return [pseudo_labels.get_label(example.image) for example in examples]


def _compute_sampling_weight(example: Example, pseudo_label: PseudoLabel, config: AugmentationConfig) -> float:
    """Return the relative frequency of `example`. In pseudo-label training it is 0 if there is no label at all."""
    if config.model_labels and not example.annotation_types and not pseudo_label.path:
        return 0
    weight = config.group_weights.get(example.group, 1.0)
    return weight * config.hard_negatives if pseudo_label.is_hard_example else weight
