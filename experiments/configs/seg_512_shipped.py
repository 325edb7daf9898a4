"""The fine-tuning before pruning: `seg_512` on the public corpus, with pseudo-labels and hard example mining.

    python experiments/label.py --data public --out runs/labels
    python experiments/run.py seg_512_shipped --data public --set augment.model_labels=runs/labels

Its run time and metrics are in saved_models/seg_512/README.md.
"""

from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment(
    "seg_512",
    [
        "minutes=62",
        "validations=5",
        "full_size_from=0.85",
        "loss.image_level_weight=0.15",
        "augment.hard_negatives=2.5",
        "augment.group_weights.smoke-tower=3.2",
        "augment.group_weights.both-urban=0.4",
        "augment.group_weights.unlabelled=0.4",
        "augment.group_weights.aerial-fire=2",
        "augment.group_weights.aerial-clear=2",
        "augment.group_weights.deepfire=0.8",
    ],
)
