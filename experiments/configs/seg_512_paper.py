"""The segmenter at the paper's size, with its loss and recipe. It needs a GPU to converge.

    python experiments/run.py seg_512_paper --data public --set batch_size=16 --set schedule.rate=0.07

The batch size and learning rate below suit a laptop. docs/benchmarks.md has the metrics after training on two cores.
"""

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.experiment import PAPER_SCHEDULE, SegmentationLossConfig, SegmenterExperiment
from firenet_tf.config.models import EncoderConfig, SegmenterConfig

EXPERIMENT = SegmenterExperiment(
    model=SegmenterConfig(
        encoder=EncoderConfig(name="s"),
        downsample_input=False,
        fpn_channels=256,
        decoder_channels=128,
        detail_channels=64,
        negative_slope=0.01,
    ),
    # Geometric augmentation only.
    augment=AugmentationConfig(color_jitter=0, haze=0, blur=0, noise=0, compression=0, copy_paste=0),
    loss=SegmentationLossConfig(per_image_dice_fraction=0, image_level_weight=0),
    schedule=PAPER_SCHEDULE.model_copy(update={"rate": 0.0175}),
    epochs=100,  # Batch normalization is frozen for the last 10.
    batch_size=4,
    crop_px=2048,  # Capped at `input_px`, so the variants at every input size train on full-size crops.
    validations=4,
    max_validation_images=160,
)
