"""`seg_512` with the paper's loss and schedule: SGD, step decay, and frozen batch normalization at the end.

    python experiments/run.py seg_512_paper_schedule --data public

docs/benchmarks.md compares it with the default.
"""

from firenet_tf.config.experiment import PAPER_SCHEDULE, SegmentationLossConfig
from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment("seg_512").model_copy(
    update={"schedule": PAPER_SCHEDULE, "loss": SegmentationLossConfig(per_image_dice_fraction=0, image_level_weight=0)}
)
