"""Binary fire labels for images and crops, and the class-balanced subset of the paper's protocol."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf
from keras import ops

from firenet_tf.config.experiment import SubsetConfig
from firenet_tf.data.augmentation.geometric import IMAGE_LEVEL_POSITIVE
from firenet_tf.data.dataset import NEGATIVE, Dataset, Example, Masks
from firenet_tf.data.splits import subsample
from firenet_tf.losses.classification import UNLABELED
from firenet_tf.training.splits import Splits

MIN_POSITIVE_AREA = 6
"""In target pixels, each 4×4 input pixels. A crop with a smaller, non-empty mask is unlabeled."""


def compute_crop_labels(targets: tf.Tensor) -> tf.Tensor:
    """Return a label (N,) of 1, 0 or `UNLABELED` for each of the sampler's `targets` (N, H, W, 2).

    A crop that excludes its image's smoke is negative, so that the model cannot learn that a lookout camera implies
    fire. A crop that only excludes the flames is unlabeled, because smoke is often not annotated.
    """
    mask_area = ops.sum(ops.relu(targets), (1, 2, 3))
    is_positive = (mask_area >= MIN_POSITIVE_AREA) | ops.any(targets == IMAGE_LEVEL_POSITIVE, (1, 2, 3))
    is_negative = (mask_area == 0) & ops.all(targets[..., 1] == 0, (1, 2))
    return ops.where(is_positive, 1.0, ops.where(is_negative, 0.0, UNLABELED))


def mark_negatives(examples: Sequence[Example]) -> list[Example]:
    """Return `examples`, with each one that has no positive annotation marked as negative for both classes."""
    return [
        example
        if example.has_positive_label()
        else replace(example, annotation_types=NEGATIVE, read_masks=Masks, read_instances=dict)
        for example in examples
    ]


def select_subset(splits: Splits, dataset: Dataset, config: SubsetConfig) -> Splits:
    """Subsample `splits` to the counts in `config`, or as close as the data allows.

    The remaining training examples lose their labels and fill the unlabeled split, those of `config.group` first.
    """
    has_group = any(example.group == config.group for example in dataset.examples)

    def sample_balanced(examples: Sequence[Example], count: int) -> list[Example]:
        candidates = [example for example in examples if example.group == config.group or not has_group]
        positives = [example for example in candidates if not example.is_negative]
        negatives = [example for example in candidates if example.is_negative]
        return subsample(positives, count // 2) + subsample(negatives, count // 2)

    train = sample_balanced(splits.train, config.labeled_count)
    train_paths = {example.image for example in train}
    remaining = [
        replace(example, annotation_types={}, read_masks=Masks, read_instances=dict)
        for example in splits.train
        if example.image not in train_paths
    ]
    remaining = [remaining[index] for index in np.random.default_rng(0).permutation(len(remaining))]
    remaining.sort(key=lambda example: example.group != config.group)
    return splits._replace(
        train=train,
        val=sample_balanced(splits.val, 2 * len(splits.val)),  # Keeps every validation example of the group.
        test=sample_balanced(splits.test, config.test_count),
        unlabeled=(splits.unlabeled + remaining)[: config.unlabeled_count],
    )
