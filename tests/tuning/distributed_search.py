"""The chief or a worker of a distributed search: `python -m tests.tuning.distributed_search DIRECTORY`.

A worker prints "ready" once connected, starts when its stdin is closed, and prints "running" in each trial.
"""

import os
import sys
import time

import keras_tuner

from firenet_tf.tuning import FireflyOracle
from tests.tuning.search_utils import FunctionTuner, quadratic_objective

TRIAL_COUNT = 40
HANGING_WORKER_ID = "hanging_worker"


def conditional_objective(hp):
    variant = hp.Choice("variant", ["a", "b"])
    with hp.conditional_scope("variant", ["b"]):
        penalty = hp.Int("penalty", 0, 3)
    print("running", flush=True)
    time.sleep(600 if os.environ["KERASTUNER_TUNER_ID"] == HANGING_WORKER_ID else 0.05)
    return quadratic_objective(hp) + (1 if variant == "a" else penalty)


def main():
    initial_space = keras_tuner.HyperParameters()
    quadratic_objective(initial_space)  # The other hyperparameters are first declared inside the trials.
    oracle = FireflyOracle(max_trials=TRIAL_COUNT, seed=0, hyperparameters=initial_space, patience_s=4)
    tuner = FunctionTuner(oracle, conditional_objective, sys.argv[1])
    if os.environ["KERASTUNER_TUNER_ID"] != "chief":
        tuner.oracle.get_space()
        print("ready", flush=True)
        sys.stdin.read()
    tuner.search(verbose=0)


if __name__ == "__main__":
    main()
