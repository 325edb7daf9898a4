"""`seg_512_paper` with the EfficientNet-B4 encoder.

python experiments/run.py seg_512_paper_b4 --data public
"""

from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment("seg_512_paper", ["model.encoder.name=b4"])
