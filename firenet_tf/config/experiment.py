"""The config of an experiment: model, augmentation, loss, schedule, budget and search space.

Stored searches hold a digest of their config, which depends on the defaults here. See `training/migration.py` before
renaming or reordering a setting, or changing its default.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.base import BaseConfig, Fraction
from firenet_tf.config.models import ClassifierConfig, SegmenterConfig

MIN_PHASE_STEPS = 10
MIN_PHASE_S = 10
MAX_CLASSIFIER_INPUT_PX = 512
"""The LSTM is unrolled, so its graph grows with the area of the input."""


class SegmentationLossConfig(BaseConfig):
    """Weights of the segmentation loss terms. The first three are those of the paper's equation 5."""

    fire_dice_weight: NonNegativeFloat = 0.6
    smoke_dice_weight: NonNegativeFloat = 0.4
    cross_entropy_weight: NonNegativeFloat = 1.0
    per_image_dice_fraction: Fraction = 0.5
    """The fraction of each Dice term that is computed per image, where small and large fires count equally."""
    image_level_weight: NonNegativeFloat = 0.1
    """Weight of the loss on each image's maximum probability, which decides whether it has a detection."""
    strays: NonNegativeFloat = 0.0
    """Weight of the false-positive peak loss, on the maximum probability far from the mask in a positive image."""


class ClassificationLossConfig(BaseConfig):
    """The classifier's class-balanced binary cross-entropy."""

    label_smoothing: float = Field(default=0.02, ge=0, lt=0.5)
    """The probability mass that each label gives to the other class."""


class ScheduleConfig(BaseConfig):
    """The optimizer and the learning-rate schedule.

    Points in the schedule are fractions of the budget, so that one schedule fits any number of steps or minutes.
    """

    optimizer: Literal["adamw", "sgd"] = "adamw"
    """SGD has momentum 0.9."""
    rate: PositiveFloat = 3e-3
    """The base learning rate."""
    encoder_rate: NonNegativeFloat = 0.3
    """The learning-rate multiplier of the encoder."""
    weight_decay: NonNegativeFloat = 0.02
    warmup_steps: NonNegativeInt = 100
    warmup_start_factor: Fraction = 0.05
    """The multiplier of the learning rate at the start of the linear warmup."""
    milestones: tuple[Fraction, ...] | None = None
    """The points at which the learning rate is divided by 10. None selects cosine decay."""
    freeze_bn_start: Fraction = 1.0
    """From this point on, batch normalization is frozen and the learning rate is `frozen_bn_learning_rate`."""
    frozen_bn_learning_rate: PositiveFloat = 1e-4


PAPER_SCHEDULE = ScheduleConfig(
    optimizer="sgd",
    rate=0.07,
    encoder_rate=1,
    weight_decay=1e-4,
    warmup_steps=200,
    warmup_start_factor=1 / 3,
    milestones=(0.55, 0.75),
    freeze_bn_start=0.9,
)
"""The paper gives the shape of this schedule, but not its base learning rate, milestones or length."""


class SearchRange(BaseConfig):
    """An inclusive range of a hyperparameter. The values are integers if both bounds are."""

    low: int | float
    high: int | float
    log: bool = False
    """Whether to sample on a logarithmic scale."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


SearchChoices = Annotated[list[bool] | list[int] | list[float] | list[str], Field(min_length=1)]
SearchSpace = dict[str, SearchRange | SearchChoices]
SEGMENTER_SEARCH_SPACE: SearchSpace = {
    "schedule.rate": SearchRange(low=3e-4, high=2e-2, log=True),
    "schedule.encoder_rate": SearchRange(low=0.03, high=1.0, log=True),
    "schedule.weight_decay": SearchRange(low=1e-3, high=0.3, log=True),
    "loss.per_image_dice_fraction": SearchRange(low=0.0, high=1.0),
    "loss.image_level_weight": SearchRange(low=0.0, high=0.4),
    "augment.copy_paste": SearchRange(low=0.0, high=0.6),
}
CLASSIFIER_SEARCH_SPACE: SearchSpace = {
    **{key: domain for key, domain in SEGMENTER_SEARCH_SPACE.items() if not key.startswith("loss.")},
    "model.dropout": SearchRange(low=0.0, high=0.5),
}


class ExperimentConfig(BaseConfig):
    """The settings common to all tasks. Subclasses give `model` and `loss` their types."""

    model: Any
    augment: AugmentationConfig = AugmentationConfig()
    loss: Any
    schedule: ScheduleConfig = ScheduleConfig()
    input_px: int = Field(default=512, ge=64, le=2048)
    """Height and width of the exported model's input."""
    start_from: str = "auto"
    """The initial weights: `auto`, `imagenet`, `scratch`, a run directory, a `.keras` file or a preset name."""
    frozen_stages: int = Field(default=0, ge=0, le=7)
    """The number of leading encoder stages that keep their initial weights."""
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    """Training stops at `steps` or `minutes`, whichever comes first. If both are None, it stops after `epochs`."""
    epochs: PositiveFloat = 40
    batch_size: int = Field(default=16, ge=1, le=1024)
    """The global batch size, over all devices."""
    crop_px: int = Field(default=320, ge=64)
    """Height and width of training crops, capped at `input_px`."""
    full_size_from: Fraction = 0.9
    """From this fraction of the budget on, crops have the size `input_px`, as at inference."""
    bfloat16: bool = True
    """Mixed precision: bfloat16 on a CPU with native support, and float16 on a GPU."""
    validations: PositiveInt = 8
    """The number of evenly spaced validation passes."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    search: SearchSpace = SEGMENTER_SEARCH_SPACE
    """The search space of `firenet tune`, by dotted key."""
    max_validation_images: PositiveInt | None = None
    """A limit on the size of the validation split, for models that are slow to evaluate."""

    def get_crop_size(self, progress: float) -> int:
        """Return the crop size in pixels when the fraction `progress` of the budget is spent.

        A new size recompiles the training step, which costs about 50 steps, so a very short final phase is skipped.
        """
        phase_fraction = 1 - self.full_size_from
        phase_steps = phase_fraction * (self.steps or math.inf)
        phase_s = phase_fraction * 60 * (self.minutes or math.inf)
        is_skipped = self.full_size_from > 0 and (phase_steps < MIN_PHASE_STEPS or phase_s < MIN_PHASE_S)
        if progress >= self.full_size_from and not is_skipped:
            return self.input_px
        return min(self.crop_px, self.input_px)


class SegmenterExperiment(ExperimentConfig):
    """A semantic or instance segmentation experiment."""

    model: SegmenterConfig = SegmenterConfig()
    loss: SegmentationLossConfig = SegmentationLossConfig()


class SubsetConfig(BaseConfig):
    """A fixed-size subset of the data. Its labeled splits are class-balanced."""

    group: str
    """The dataset group that supplies the labeled images. It is ignored if the dataset has no such group."""
    labeled_count: PositiveInt
    test_count: PositiveInt
    unlabeled_count: NonNegativeInt


class ClassifierExperiment(ExperimentConfig):
    """A classification experiment. The budget covers gradient training of the encoder and the LSTM only."""

    model: ClassifierConfig = ClassifierConfig()
    augment: AugmentationConfig = AugmentationConfig(scale_range=(0.85, 1.7), copy_paste=0.08)
    loss: ClassificationLossConfig = ClassificationLossConfig()
    schedule: ScheduleConfig = ScheduleConfig(rate=2e-3, encoder_rate=0.075, warmup_steps=50)
    input_px: int = Field(default=250, ge=64, le=MAX_CLASSIFIER_INPUT_PX)
    crop_px: int = Field(default=MAX_CLASSIFIER_INPUT_PX, ge=64)
    epochs: PositiveFloat = 8
    batch_size: int = Field(default=32, ge=1, le=1024)
    validations: PositiveInt = 4
    search: SearchSpace = CLASSIFIER_SEARCH_SPACE
    firefly_trials: PositiveInt = 200
    """Trials of the firefly search over the LSTM's weights."""
    waterwheel_trials: PositiveInt = 16
    """Trials of the waterwheel search over the VAE-GAN's hyperparameters."""
    vae_gan_steps: PositiveInt = 800
    """Training steps of each VAE-GAN."""
    max_feature_vectors: PositiveInt = 4500
    """A limit on the training crops for the VAE-GAN. Validation and unlabeled crops get a quarter of it each."""
    subset: SubsetConfig | None = None
