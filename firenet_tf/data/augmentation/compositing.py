"""In-place compositing of objects into a training sample and its target."""

import numpy as np

from firenet_tf.classes import Label
from firenet_tf.data.augmentation.geometric import Sample, downsample_mask
from firenet_tf.metadata import OUTPUT_STRIDE
from firenet_tf.utils.typing import FloatArray, ImageArray


def sample_window(sample: Sample, rows: int, columns: int, rng: np.random.Generator) -> Sample:
    """Return a writable view of `rows` × `columns` target pixels, at a random position in the square `sample`."""
    target_size = len(sample.image) // OUTPUT_STRIDE
    top = rng.integers(target_size - rows + 1)
    left = rng.integers(target_size - columns + 1)
    bottom = top + rows
    right = left + columns
    image = sample.image[top * OUTPUT_STRIDE : bottom * OUTPUT_STRIDE, left * OUTPUT_STRIDE : right * OUTPUT_STRIDE]
    return Sample(image, sample.target[top:bottom, left:right])


def alpha_blend(background: ImageArray, foreground: ImageArray | FloatArray, alpha: FloatArray) -> None:
    """Blend `foreground`, an image or one color, into `background` (H, W, 3) in place. `alpha` (H, W) is 0 to 1."""
    background[:] = background + alpha[..., None] * (np.asarray(foreground, np.float32) - background)


def update_target(window: Sample, label: Label, alpha: ImageArray) -> None:
    """Add an object of class `label` to the target of `window`. `alpha` is uint8, of the size of `window.image`.

    An ignored target pixel stays ignored unless the object covers over half of it.
    """
    coverage = downsample_mask(np.ascontiguousarray(alpha))
    target = window.get_target(label)
    sharpened_coverage = np.clip(2 * coverage - 0.4, 0, 1)
    np.copyto(target, np.maximum(target, sharpened_coverage), where=(target >= 0) | (coverage > 0.5))
