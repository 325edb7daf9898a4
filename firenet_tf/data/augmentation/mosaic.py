"""Mosaic augmentation: downscaled images inset in a sample, which simulate distant fires and distant distractors."""

import numpy as np

from firenet_tf.data.augmentation.compositing import sample_window
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE, IMAGE_LEVEL_POSITIVE, Sample
from firenet_tf.metadata import OUTPUT_STRIDE

INSET_SIZE_RANGE = (0.2, 0.55)
"""The side of an inset, as a fraction of the sample's side."""


def sample_inset_size_px(sample: Sample, rng: np.random.Generator) -> int:
    """Return a random side for an inset in `sample`. It is a multiple of `OUTPUT_STRIDE`."""
    return OUTPUT_STRIDE * round(rng.uniform(*INSET_SIZE_RANGE) * len(sample.image) / OUTPUT_STRIDE)


def apply_mosaic(sample: Sample, inset: Sample, rng: np.random.Generator) -> None:
    """Copy the image and target of the square `inset` to a random position in `sample`, in place."""
    # The inset may occlude the object that an image-level label refers to.
    sample.target[sample.target == IMAGE_LEVEL_POSITIVE] = IGNORE_VALUE
    window = sample_window(sample, len(inset.target), len(inset.target), rng)
    window.image[:] = inset.image
    window.target[:] = inset.target
