"""The paper's protocol on the public corpus: 700 labeled forest images, 300 test images and 2,000 unlabeled ones.

    python experiments/run.py cls_250_paper --data public

The ImageNet encoder is frozen, and no other labels are used. docs/benchmarks.md has the metrics.
"""

from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.config.experiment import SubsetConfig
from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment("cls_250").model_copy(
    update={
        "subset": SubsetConfig(group="deepfire", labeled_count=700, test_count=300, unlabeled_count=2000),
        "start_from": "imagenet",
        "augment": AugmentationConfig(scale_range=(0.85, 1.2), copy_paste=0),
        "frozen_stages": 6,
        "epochs": 12,
    }
)
