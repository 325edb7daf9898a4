import pytest
from keras_tuner.engine.hyperparameters import Boolean, Choice, Fixed, Float, Int

from firenet_tf import InputError
from firenet_tf.config.experiment import SegmenterExperiment
from firenet_tf.training.search.space import build_search_space


def test_build_search_space_infers_hyperparameter_types():
    search = {
        "batch_size": {"low": 2, "high": 8},
        "schedule.rate": {"low": 0.1, "high": 1},
        "model.attention_gates": [False, True],
        "frozen_stages": [0, 1],
    }
    space = build_search_space(SegmenterExperiment(search=search), [], optimizes_latency=True).space
    assert [type(hyperparameter) for hyperparameter in space] == [Int, Float, Boolean, Choice, Fixed]


def test_build_search_space_adds_input_size_to_default_space_for_latency():
    space = build_search_space(SegmenterExperiment(), [], optimizes_latency=True).space
    (input_size,) = (hyperparameter for hyperparameter in space if hyperparameter.name == "input_px")
    assert input_size.values == [320, 384, 448, 512]


@pytest.mark.parametrize(
    ("search", "expected_message"), [({"augment.copy_paste": {"low": 0, "high": 2}}, "less than"), ({}, "empty")]
)
def test_build_search_space_rejects_invalid_space(search, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_search_space(SegmenterExperiment(search=search), [], optimizes_latency=False)
