import html
import math
from itertools import count

import keras
import keras_tuner
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from firenet_tf import InputError
from firenet_tf.tuning import FireflyOracle, WaterwheelOracle
from tests.tuning.search_utils import PROJECT_NAME, mixed_space_objective, quadratic_objective, run_search

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(params=[FireflyOracle, WaterwheelOracle])
def oracle_class(request):
    return request.param


def test_oracle_proposes_valid_values_for_every_hyperparameter_type(oracle_class, tmp_path):
    tuner = run_search(oracle_class(max_trials=70, seed=0), mixed_space_objective, tmp_path)
    valid_depths = {"mlp": range(1, 5), "cnn": range(10, 13), "rnn": [None]}
    assert len(tuner.evaluated_values) == 70
    for values in tuner.evaluated_values:
        assert 1e-5 <= values["learning_rate"] <= 1e-1
        assert values["units"] in range(32, 257, 32)
        assert values["constant"] == 0
        assert type(values["batch_norm"]) is bool
        assert values["irrelevant"] in range(1, 1001)
        assert values.get("depth") in valid_depths[values["architecture"]]
    assert tuner.oracle.get_best_trials()[0].score < 1.6


def test_oracle_is_deterministic_with_seed_zero(oracle_class, tmp_path):
    def get_proposals(seed, directory_name):
        oracle = oracle_class(max_trials=15, seed=seed)
        return run_search(oracle, mixed_space_objective, tmp_path / directory_name).evaluated_values

    proposals = get_proposals(0, "first")
    assert get_proposals(0, "same_seed") == proposals
    assert get_proposals(1, "other_seed") != proposals


def test_oracle_exhausts_finite_space_without_duplicates(oracle_class, tmp_path):
    def discrete_objective(hp):
        size = hp.Int("size", 1, 12)
        variant = hp.Choice("variant", ["plain", "deep"])
        with hp.conditional_scope("variant", ["deep"]):
            depth = hp.Int("depth", 1, 3) or 0
        return size + depth + len(variant)

    proposals = run_search(oracle_class(max_trials=200, seed=0), discrete_objective, tmp_path).evaluated_values
    assert len(proposals) == 12 * (1 + 3)
    assert len({frozenset(values.items()) for values in proposals}) == len(proposals)


def test_oracle_tunes_hyperparameter_declared_in_late_trial(oracle_class, tmp_path):
    call_indices = count()

    def growing_objective(hp):
        cost = quadratic_objective(hp)
        z = hp.Float("z", 0, 10) if next(call_indices) >= 20 else 0
        return cost + (z - 7) ** 2

    tuner = run_search(oracle_class(max_trials=60, seed=0), growing_objective, tmp_path)
    assert tuner.get_best_hyperparameters()[0]["z"] == pytest.approx(7, abs=0.7)


def test_oracle_tunes_keras_model_and_reloads_best(oracle_class, tmp_path, rng):
    def build_model(hp):
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        learning_rate = hp.Float("learning_rate", 1e-3, 0.3, sampling="log")
        model.compile(keras.optimizers.SGD(learning_rate), "mse", metrics=["mae"])
        return model

    x = rng.normal(size=(64, 2))
    y = x.sum(axis=1)
    tuner = keras_tuner.Tuner(oracle_class(["val_loss", "val_mae"], 3, seed=0), build_model, directory=tmp_path)
    tuner.search(x, y, epochs=2, validation_data=(x, y), verbose=0)

    loss, mae = tuner.get_best_models()[0].evaluate(x, y, verbose=0)
    assert tuner.oracle.pareto_front()[0]["results"] == pytest.approx({"val_loss": loss, "val_mae": mae}, rel=1e-4)


def test_oracle_maximizes_dice(oracle_class, tmp_path):
    tuner = run_search(
        oracle_class("val_mean_dice", 25, seed=0), lambda hp: {"val_mean_dice": hp.Float("x", 0, 1)}, tmp_path
    )
    assert tuner.oracle.get_best_trials()[0].score > 0.97


def test_search_continues_after_exceptions_and_non_finite_scores(oracle_class, tmp_path):
    call_indices = count()

    def flaky_objective(hp):
        cost = quadratic_objective(hp)
        call_index = next(call_indices)
        if call_index in (0, 1, 2, 3, 20):
            raise MemoryError("out of memory")
        return {4: math.nan, 21: -math.inf}.get(call_index, cost)

    trials = run_search(oracle_class(max_trials=50, seed=0), flaky_objective, tmp_path).oracle.get_best_trials(50)
    assert [trial.status for trial in trials].count("FAILED") == 7
    assert 0 <= trials[0].score < 0.1


def test_retry_score_excludes_nan_of_earlier_attempt(oracle_class, tmp_path):
    scores = iter([math.nan, 2.0])
    tuner = run_search(oracle_class(max_trials=1, max_retries_per_trial=1), lambda hp: next(scores), tmp_path)
    assert tuner.oracle.get_best_trials()[0].score == 2


def test_search_stops_after_consecutive_failures_and_can_resume(oracle_class, tmp_path):
    with pytest.raises(InputError, match=r"10 trials in a row failed[\s\S]*ZeroDivision"):
        run_search(oracle_class(max_trials=14), lambda hp: quadratic_objective(hp) / 0, tmp_path)
    resumed = run_search(oracle_class(max_trials=14), quadratic_objective, tmp_path)
    assert len(resumed.evaluated_values) == 4


def run_multi_objective_search(oracle_class, directory):
    """Evaluate eight points, of which one fails. Names, values and the error contain HTML and mathtext markup."""

    def trade_off_objective(hp):
        size = hp.Int("size", 1, 4)
        has_overhead = hp.Choice("<i>overhead $_$", ["no", "$\\yes$"]) != "no"
        if size == 4 and has_overhead:
            raise ValueError("<script>too large</script>")
        return {"mean_dice": size / 4, "latency": 100 * size + has_overhead}

    oracle = oracle_class(["mean_dice", keras_tuner.Objective("latency", "min")], 20, seed=0)
    return run_search(oracle, trade_off_objective, directory).oracle


def test_pareto_front_lists_non_dominated_trials(oracle_class, tmp_path):
    front = run_multi_objective_search(oracle_class, tmp_path).pareto_front()
    expected = [{"mean_dice": size / 4, "latency": 100 * size} for size in (4, 3, 2, 1)]
    assert [trial["results"] for trial in front] == expected


def test_report_embeds_plots_and_escapes_user_text(tmp_path):
    run_multi_objective_search(FireflyOracle, tmp_path).write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == 6
    assert "8 of 20 trials done</b>, 1 failed" in page
    assert "<script>" not in page
    assert "<i>" not in page
    assert "<script>too large" in html.unescape(page)


def test_oracle_logs_trials_to_tensorboard(oracle_class, tmp_path):
    tuner = run_search(oracle_class(max_trials=3, seed=0), quadratic_objective, tmp_path)
    events = EventAccumulator(str(tmp_path / PROJECT_NAME / "tensorboard" / "2")).Reload()
    session_info = parse_session_start_info_plugin_data(events.PluginTagToContent("hparams")[SESSION_START_INFO_TAG])
    assert session_info.hparams["x"].number_value == tuner.evaluated_values[2]["x"]
    (logged_score,) = events.Tensors("default_objective")[0].tensor_proto.float_val
    assert logged_score == pytest.approx(tuner.oracle.trials["2"].score)
