"""The bundled segmenter: every component of the paper's network, with few enough channels for a laptop or a phone.

    python experiments/run.py seg_512 --data public

Its run time and metrics are in saved_models/seg_512/README.md.
"""

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.experiment import SegmentationLossConfig, SegmenterExperiment
from firenet_tf.config.models import EncoderConfig, SegmenterConfig

EXPERIMENT = SegmenterExperiment(
    model=SegmenterConfig(encoder=EncoderConfig(blocks=(1, 2, 2, 3, 5, 3), relu_stages=3, bn_folded_stages=3)),
    frozen_stages=3,
    loss=SegmentationLossConfig(strays=0.05),
    augment=AugmentationConfig(
        harsh=0.25,
        spot_fires=0.2,
        plumes=0.12,
        inlays=0.2,
        # Oversample human-drawn masks and hard negatives; undersample noisy and redundant groups.
        group_weights={
            "khan": 2,
            "smoke-web": 1.5,
            "smoke-tower": 2.2,
            "smoke-drone": 0.5,
            "both-urban": 0.6,
            "deepfire": 0.7,
            "aerial-clear": 1.3,
            **dict.fromkeys(("sunrise", "clouds", "fog", "shine", "rain"), 1.6),
        },
    ),
)
