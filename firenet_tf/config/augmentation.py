"""The config of crop sampling and data augmentation."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from firenet_tf.config.base import BaseConfig, Probability


class AugmentationConfig(BaseConfig):
    """Augmentations of training crops. Each `Probability` is that of applying the augmentation to one crop.

    Photometric augmentations apply equally to positives and negatives, so that none correlates with the label.
    """

    scale_range: tuple[PositiveFloat, PositiveFloat] = (0.5, 2.0)
    """Minimum and maximum zoom, where 1 is the scale of the image at inference."""
    max_log_aspect_ratio: float = Field(default=0.2, ge=0, le=1)
    """Natural logarithm of the maximum factor by which one axis is stretched and the other compressed."""
    horizontal_flip: Probability = 0.5
    color_jitter: Probability = 0.8
    haze: Probability = 0.15
    blur: Probability = 0.25
    noise: Probability = 0.1
    compression: Probability = 0.3
    """JPEG compression."""
    copy_paste: Probability = 0.3
    """Copy-Paste of small flames and faint smoke from other training images."""
    erase: Probability = 0.0
    """Smoke removal: a narrow plume is covered with the adjacent background, which gives a negative crop."""
    harsh: Probability = 0.0
    """Camera artifacts: exposure errors, color casts, motion blur, sharpening and chroma smearing."""
    spot_fires: Probability = 0.0
    """Flames of a few pixels, with distractors (roofs, glints, leaves) of the same size and color."""
    plumes: Probability = 0.0
    """Faint synthetic smoke."""
    inlays: Probability = 0.0
    """Mosaic: strongly downscaled images are inset into the crop."""
    model_labels: str | None = None
    """A directory of pseudo-labels and hard examples, as written by `experiments/label.py`."""
    hard_negatives: PositiveFloat = 1.0
    """Sampling weight of the hard examples in `model_labels`, which are false positives and false negatives."""
    tilt_deg: float = Field(default=0.0, ge=0, le=180)
    """Maximum rotation. Half of the crops are rotated."""
    seasons: Probability = 0.0
    """Autumn colors or snow, in negative crops only."""
    smear: Probability = 0.0
    """Low-bitrate video compression, which smooths sky and forest into patches that resemble smoke."""
    group_weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """Sampling weight of the images of each dataset group. An unlisted group has weight 1."""
