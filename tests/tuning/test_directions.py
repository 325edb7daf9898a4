import inspect

import keras
import keras_tuner
import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.metrics import Dice, IoU
from firenet_tf.tuning import FireflyOracle

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
TARGETS = np.array([[0, 1], [1, 0], [0, 1], [1, 0]], "float32")
REQUIRED_ARGUMENTS = {"num_classes": 2, "target_class_ids": [0, 1], "recall": 0.9, "precision": 0.9}
REQUIRED_ARGUMENTS |= {"sensitivity": 0.9, "specificity": 0.9}
AGGREGATORS = ("Metric", "Mean", "Sum", "MeanMetricWrapper")


def get_direction(name):
    return FireflyOracle(name).objective.direction


def test_direction_matches_the_declared_direction_of_every_keras_metric():
    directions = {}
    for class_name, metric_class in inspect.getmembers(keras.metrics, inspect.isclass):
        if class_name not in (*AGGREGATORS, "CosineSimilarity"):
            parameters = inspect.signature(metric_class).parameters
            metric = metric_class(**{name: value for name, value in REQUIRED_ARGUMENTS.items() if name in parameters})
            directions[metric.name] = (get_direction(f"val_{metric.name}"), getattr(metric, "_direction", None))
    declared = {name: pair for name, pair in directions.items() if pair[1]}
    assert len(declared) > 20
    assert {name: pair for name, pair in declared.items() if pair not in (("max", "up"), ("min", "down"))} == {}


def test_direction_of_a_keras_loss_is_never_max():
    for name, _ in inspect.getmembers(keras.losses, inspect.isfunction):
        try:
            direction = get_direction(f"val_{name}")
        except InputError:
            continue
        assert direction == "min", name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (f"val_{Dice().name}", "max"),
        (f"val_{Dice('smoke').name}", "max"),
        (f"val_{IoU('fire').name}", "max"),
        ("val_binary_io_u", "max"),
        ("val_dice_coefficient", "max"),
        ("val_auc_1", "max"),
        ("val_r2_score", "max"),
        ("val_dice_loss", "min"),
        ("val_false_positives", "min"),
        ("val_mae", "min"),
    ],
)
def test_direction_is_inferred_from_unambiguous_name(name, expected):
    assert get_direction(name) == expected


@pytest.mark.parametrize(
    "name",
    ["dice", "val_dice", "val_mask_dice", "val_dice_1", "val_cosine_similarity", "iou_error", "not_found", "score"],
)
def test_ambiguous_objective_name_raises_error_that_asks_for_direction(name):
    with pytest.raises(InputError, match=rf"keras_tuner.Objective\('{name}', 'min'\)"):
        FireflyOracle(["val_loss", name])


def test_search_on_keras_dice_with_explicit_direction_selects_the_best_mask(tmp_path):
    def build_model(hp):
        inputs = keras.Input((2,))
        model = keras.Model(inputs, inputs * hp.Choice("confidence", [0.1, 1.0]))
        model.compile(loss="mse", metrics=[keras.losses.dice], run_eagerly=True)
        return model

    class EvaluatingTuner(keras_tuner.Tuner):
        def run_trial(self, trial):
            return build_model(trial.hyperparameters).evaluate(TARGETS, TARGETS, return_dict=True, verbose=0)

    tuner = EvaluatingTuner(FireflyOracle(keras_tuner.Objective("dice", "min"), 2), build_model, directory=tmp_path)
    tuner.search()
    assert tuner.get_best_hyperparameters()[0]["confidence"] == 1
