"""Hyperparameter tuning tasks: scikit-learn models on its bundled data sets, with the training seed as noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from experiments.benchmarks.tuning_problems import Interval, Problem, SearchSpace, Values

VALIDATION_FRACTION = 0.4
ROUNDED_HYPERPARAMETERS = ("units", "batch_size", "n_components", "min_samples_leaf")
"""Integers with wide ranges, searched as floats. As integers, they would make `GPSampler` three times slower."""
EVALUATION_SEEDS = range(5)
"""The training seeds over which a search's best trial is averaged. No trial uses them."""


@dataclass(frozen=True)
class Task:
    """A model to tune on one data set. Each hyperparameter has the name of an argument of `build_model`."""

    dataset_name: str
    build_model: Callable[..., Any]
    space: SearchSpace

    def compute_loss(self, values: Values, training_seed: int) -> float:
        """Train once, and return the validation log loss, error rate (without probabilities) or mean squared error."""
        train_inputs, val_inputs, train_targets, val_targets = _load_split(self.dataset_name)
        options = {name: round(value) if name in ROUNDED_HYPERPARAMETERS else value for name, value in values.items()}
        model = self.build_model(**options, random_state=training_seed).fit(train_inputs, train_targets)
        if not is_classifier(model):
            return float(mean_squared_error(val_targets, model.predict(val_inputs)))
        if isinstance(model, BaggingClassifier):
            return 1 - float(model.score(val_inputs, val_targets))
        return float(log_loss(val_targets, model.predict_proba(val_inputs)))

    def compute_mean_loss(self, values: Values) -> float:
        """Return the mean of `compute_loss` over `EVALUATION_SEEDS`."""
        return fmean(self.compute_loss(values, training_seed) for training_seed in EVALUATION_SEEDS)

    def build_problem(self, seed: int) -> Problem:
        """Return the problem in which each trial trains with a new seed, drawn from `seed`."""
        rng = np.random.default_rng(seed)

        def compute_cost(values: Values) -> float:
            return self.compute_loss(values, int(rng.integers(EVALUATION_SEEDS.stop, 2**31)))

        return Problem(self.space, compute_cost, self.compute_mean_loss)


@cache
def _load_split(dataset_name: str) -> list[Any]:
    """Return the training and validation inputs, then the training and validation targets."""
    inputs, targets = getattr(datasets, f"load_{dataset_name}")(return_X_y=True)
    inputs = inputs / 16 if dataset_name == "digits" else scale(inputs)
    if dataset_name == "diabetes":
        return train_test_split(inputs, scale(targets), test_size=VALIDATION_FRACTION, random_state=0)
    return train_test_split(inputs, targets, test_size=VALIDATION_FRACTION, random_state=0, stratify=targets)


def build_mlp_classifier(units: int, **options: Any) -> MLPClassifier:
    return MLPClassifier((units,), max_iter=4, **options)


def build_mlp_regressor(units: int, layer_count: int, **options: Any) -> MLPRegressor:
    return MLPRegressor(hidden_layer_sizes=(units,) * layer_count, max_iter=10, **options)


def build_boosting_classifier(**options: Any) -> GradientBoostingClassifier:
    return GradientBoostingClassifier(n_estimators=12, **options)


def build_boosting_regressor(**options: Any) -> GradientBoostingRegressor:
    return GradientBoostingRegressor(n_estimators=20, **options)


def build_linear_classifier(**options: Any) -> SGDClassifier:
    return SGDClassifier("log_loss", penalty="elasticnet", max_iter=5, tol=None, **options)


def build_kernel_classifier(inverse_penalty: float, **options: Any) -> Any:
    return make_pipeline(Nystroem(**options), LogisticRegression(C=inverse_penalty, max_iter=30))


def build_forest_classifier(**options: Any) -> RandomForestClassifier:
    return RandomForestClassifier(n_estimators=8, **options)


def build_subsampled_svm(max_features: float, random_state: int, **options: Any) -> BaggingClassifier:
    """Return one support vector machine, trained on 250 random examples and a random subset of the features."""
    return BaggingClassifier(
        SVC(**options), 1, max_samples=250, max_features=max_features, bootstrap=False, random_state=random_state
    )


ACTIVATIONS = ["relu", "tanh", "logistic"]
BOOSTING_SPACE: SearchSpace = {
    "learning_rate": Interval(0.005, 1.0, is_log=True),
    "subsample": Interval(0.1, 1.0),
    "max_features": Interval(0.1, 1.0),
    "max_depth": Interval(1, 6, is_integer=True),
    "min_samples_leaf": Interval(1, 60, is_log=True),
}

DEVELOPMENT_TASKS = {
    "MLP, digits": Task(
        "digits",
        build_mlp_classifier,
        {
            "learning_rate_init": Interval(1e-4, 1.0, is_log=True),
            "alpha": Interval(1e-6, 10.0, is_log=True),
            "beta_1": Interval(0.0, 0.99),
            "units": Interval(8, 64, is_log=True),
            "batch_size": Interval(64, 512, is_log=True),
            "activation": ACTIVATIONS,
        },
    ),
    "boosting, diabetes": Task("diabetes", build_boosting_regressor, BOOSTING_SPACE),
    "SGD, breast cancer": Task(
        "breast_cancer",
        build_linear_classifier,
        {
            "eta0": Interval(1e-4, 10.0, is_log=True),
            "alpha": Interval(1e-6, 1.0, is_log=True),
            "l1_ratio": Interval(0.0, 1.0),
            "power_t": Interval(0.05, 1.0),
            "learning_rate": ["constant", "invscaling", "optimal"],
        },
    ),
    "Nyström, wine": Task(
        "wine",
        build_kernel_classifier,
        {
            "gamma": Interval(1e-4, 10.0, is_log=True),
            "inverse_penalty": Interval(1e-2, 1e4, is_log=True),
            "n_components": Interval(2, 60, is_log=True),
            "kernel": ["rbf", "laplacian", "poly"],
        },
    ),
}
"""The tasks on which the optimizers' constants may be chosen."""

HELD_OUT_TASKS = {
    "MLP, diabetes": Task(
        "diabetes",
        build_mlp_regressor,
        {
            "learning_rate_init": Interval(1e-4, 1.0, is_log=True),
            "alpha": Interval(1e-5, 100.0, is_log=True),
            "beta_1": Interval(0.0, 0.99),
            "units": Interval(4, 64, is_log=True),
            "layer_count": Interval(1, 3, is_integer=True),
            "batch_size": Interval(16, 256, is_log=True),
            "activation": ACTIVATIONS,
        },
    ),
    "boosting, breast cancer": Task("breast_cancer", build_boosting_classifier, BOOSTING_SPACE),
    "SVM, digits": Task(
        "digits",
        build_subsampled_svm,
        {
            "C": Interval(1e-2, 1e3, is_log=True),
            "gamma": Interval(1e-4, 10.0, is_log=True),
            "coef0": Interval(0.0, 2.0),
            "max_features": Interval(0.2, 1.0),
            "kernel": ["rbf", "poly", "sigmoid"],
        },
    ),
    "forest, wine": Task(
        "wine",
        build_forest_classifier,
        {
            "max_features": Interval(0.05, 1.0),
            "max_samples": Interval(0.1, 1.0),
            "ccp_alpha": Interval(1e-4, 0.3, is_log=True),
            "max_depth": Interval(1, 8, is_integer=True),
            "min_samples_leaf": Interval(1, 20, is_log=True),
            "criterion": ["gini", "entropy"],
        },
    ),
}
"""The tasks for reporting only. Choose nothing by their results."""
