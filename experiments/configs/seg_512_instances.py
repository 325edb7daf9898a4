"""The paper's Mask R-CNN head on the encoder and FPN of `seg_512`. The encoder is frozen at the bundled weights.

    python experiments/run.py seg_512_instances --data public

docs/benchmarks.md compares it with the connected components of `seg_512`'s masks.
"""

from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment(
    "seg_512",
    [
        "model.instances={}",
        "frozen_stages=6",
        "epochs=4",
        "validations=2",
        "augment.copy_paste=0.1",
        "augment.harsh=0",
        "augment.spot_fires=0",
        "augment.plumes=0",
        "augment.inlays=0",
        "loss.strays=0",
    ],
)
