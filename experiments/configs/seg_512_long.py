r"""One round of fine-tuning after pruning the weights of `seg_512_shipped`.

    python experiments/run.py seg_512_long --data public --set start_from=runs/pruned.keras \
        --set augment.model_labels=runs/labels

The rounds, their run time and the metrics are in saved_models/seg_512/README.md.
"""

from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment(
    "seg_512_shipped",
    [
        "frozen_stages=1",
        "minutes=30",
        "full_size_from=1",
        "validations=3",
        "schedule.rate=0.0016",
        "schedule.weight_decay=0.05",
        "loss.image_level_weight=0.2",
        "loss.strays=0.02",
        "augment.tilt_deg=15",
        "augment.seasons=0.25",
        "augment.smear=0.2",
        "augment.compression=0.2",
        "augment.blur=0.2",
        "augment.group_weights.smoke-tower=4",
        "augment.group_weights.khan=2.5",
    ],
)
