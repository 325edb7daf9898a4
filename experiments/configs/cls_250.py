"""The bundled classifier: an LSTM and a VAE-GAN on EfficientNetV2-B0, without its last three blocks.

    python experiments/run.py cls_250 --data public

Its run time and metrics are in saved_models/cls_250/README.md.
"""

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.experiment import ClassifierExperiment
from firenet_tf.config.models import ClassifierConfig, EncoderConfig

EXPERIMENT = ClassifierExperiment(
    model=ClassifierConfig(encoder=EncoderConfig(blocks=(1, 2, 2, 3, 5, 5), bn_folded_stages=6, squeeze_excite=True)),
    frozen_stages=4,
    augment=AugmentationConfig(
        scale_range=(0.85, 1.7),
        copy_paste=0.08,
        erase=0.45,
        group_weights={
            "deepfire": 2,
            "both-urban": 0.5,
            "smoke-drone": 0.5,
            "aerial-clear": 1.5,
            **dict.fromkeys(("sunrise", "clouds", "fog", "shine", "rain"), 2.5),
            "aerial-fire": 0,  # Excluded even from the unlabeled data, as an out-of-distribution test set.
        },
    ),
)
