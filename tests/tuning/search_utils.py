"""A tuner for plain functions, and the objective functions that the oracle tests minimize."""

import math

import keras_tuner

PROJECT_NAME = "project"


class FunctionTuner(keras_tuner.Tuner):
    """Scores a trial with `objective_function(hyperparameters)`, and records each trial's values in `evaluated_values`.

    With `declare_space`, the function is also the hypermodel, so its hyperparameters exist before the first trial.
    """

    def __init__(self, oracle, objective_function, directory, declare_space=False, **tuner_options):
        self.objective_function = objective_function
        self.evaluated_values = []
        hypermodel = objective_function if declare_space else None
        super().__init__(oracle, hypermodel, directory=directory, project_name=PROJECT_NAME, **tuner_options)

    def run_trial(self, trial, **_):
        try:
            return self.objective_function(trial.hyperparameters)
        finally:
            self.evaluated_values.append(dict(trial.hyperparameters.values))


def run_search(oracle, objective_function, directory, **tuner_options):
    tuner = FunctionTuner(oracle, objective_function, directory, **tuner_options)
    tuner.search(verbose=0)
    return tuner


def quadratic_objective(hp):
    """The minimum is 0, at x = 3 and y = -2."""
    return (hp.Float("x", -5, 5) - 3) ** 2 + (hp.Float("y", -5, 5) + 2) ** 2


def mixed_space_objective(hp):
    """Declares every type of hyperparameter, including two conditional ones with one name. The minimum is 1."""
    cost = math.log10(hp.Float("learning_rate", 1e-5, 1e-1, sampling="log") / 1e-3) ** 2
    cost += abs(hp.Int("units", 32, 256, step=32) - 96) / 64
    cost += hp.Boolean("batch_norm")
    cost += hp.Fixed("constant", 0)
    cost += abs(hp.Float("dropout", 0.1, 0.7, step=0.2) - 0.3)
    hp.Int("irrelevant", 1, 1000, sampling="log")
    architecture = hp.Choice("architecture", ["cnn", "mlp", "rnn"])
    with hp.conditional_scope("architecture", ["mlp"]):
        mlp_depth = hp.Int("depth", 1, 4)
    with hp.conditional_scope("architecture", ["cnn"]):
        cnn_depth = hp.Int("depth", 10, 12)
    return cost + {"mlp": mlp_depth, "cnn": cnn_depth, "rnn": 5}[architecture]
