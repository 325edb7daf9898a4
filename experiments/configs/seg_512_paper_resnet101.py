"""`seg_512_paper` with the ResNet-101 encoder.

python experiments/run.py seg_512_paper_resnet101 --data public
"""

from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment("seg_512_paper", ["model.encoder.name=resnet101"])
