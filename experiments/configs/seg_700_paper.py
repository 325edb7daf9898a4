"""`seg_512_paper` at an input of 700 px.

python experiments/run.py seg_700_paper --data public
"""

from firenet_tf.config.loader import load_experiment

EXPERIMENT = load_experiment("seg_512_paper", ["input_px=700"])
