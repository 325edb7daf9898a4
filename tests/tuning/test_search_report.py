import math
from itertools import count

import numpy as np
import pytest
from playwright.sync_api import expect

from firenet_tf.tuning import FireflyOracle, report_progress
from firenet_tf.tuning.oracles import plots
from firenet_tf.tuning.oracles.columns import Column, compute_significant_effects
from tests.helpers.report_browser import LAPTOP_WIDTH, PHONE_WIDTH, launch_browser, open_page
from tests.helpers.report_layout import assert_page_is_legible, find_label_collisions
from tests.tuning.search_utils import FunctionTuner, run_search

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
LONG_NAME = "augmentation.copy_paste.probability_of_a_second_instance"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


def test_open_report_follows_search_from_first_trial(browser, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("firenet_tf.tuning.oracles.report.REFRESH_INTERVAL_S", 1)
    path = tmp_path / "search.html"
    scores = [0.5, math.nan, 0.25]
    trial_indices = count()

    with open_page(browser) as page:

        def observing_objective(hp):
            hp.Float("x", 0, 1)
            trial_index = next(trial_indices)
            if trial_index == 0:
                page.goto(path.as_uri())
            expect(page.locator("#progress")).to_contain_text(f"{trial_index} of 3 trials done", timeout=30_000)
            return scores[trial_index]

        tuner = FunctionTuner(FireflyOracle("loss", 3, seed=0), observing_objective, tmp_path)
        with report_progress(tuner.oracle, path):
            tuner.search(verbose=0)

        expect(page.locator("meta[http-equiv=refresh]")).to_have_count(0, timeout=30_000)
        expect(page.locator("#progress")).to_have_text("3 of 3 trials done, 1 failed")
        expect(page.locator("h2").first).to_have_text("Best trial: 2")
    assert capsys.readouterr().err.splitlines() == [
        "Trial 0: loss 0.5. 1 of 3 done; best is trial 0: loss 0.5",
        "Trial 1: failed. 2 of 3 done; best is trial 0: loss 0.5",
        "Trial 2: loss 0.25. 3 of 3 done; best is trial 2: loss 0.25",
    ]


def test_report_stops_refreshing_after_interrupt(tmp_path):
    def interrupting_objective(_):
        raise KeyboardInterrupt

    tuner = FunctionTuner(FireflyOracle(max_trials=None), interrupting_objective, tmp_path)
    with pytest.raises(KeyboardInterrupt), report_progress(tuner.oracle, tmp_path / "search.html"):
        tuner.search(verbose=0)
    html = (tmp_path / "search.html").read_text()
    assert "0 trials done" in html
    assert "http-equiv" not in html


def test_report_shows_whole_best_settings_on_first_screen(browser, tmp_path):
    def long_name_objective(hp):
        hp.Choice("backbone", ["efficientnet_v2_b0_imagenet_21k", "mobilenet_v3_large_minimalistic"])
        return hp.Float(LONG_NAME, 0, 1) + hp.Float("schedule.rate", 1e-4, 1e-2, sampling="log")

    tuner = run_search(FireflyOracle(max_trials=5, seed=0), long_name_objective, tmp_path)
    tuner.oracle.write_report(tmp_path / "search.html")
    best_values = min(tuner.evaluated_values, key=lambda values: values[LONG_NAME] + values["schedule.rate"])

    with open_page(browser) as page:
        page.goto((tmp_path / "search.html").as_uri())
        for width_px in LAPTOP_WIDTH, PHONE_WIDTH:
            assert_page_is_legible(page, width_px)
            expect(page.locator("#best-settings")).to_be_in_viewport(ratio=1)
        names = page.locator("#best-settings dt").all_inner_texts()
        values = page.locator("#best-settings dd").all_inner_texts()
        settings = dict(zip(names, values, strict=True))
        assert settings.pop("backbone") == best_values.pop("backbone")
        assert {name: float(text) for name, text in settings.items()} == pytest.approx(best_values, rel=1e-5)
        expect(page.locator("#effects")).to_contain_text("this search has 5")
        expect(page.locator("body")).not_to_contain_text(": effect size")


def test_report_gives_effect_size_of_relevant_hyperparameter(tmp_path):
    tuner = run_search(FireflyOracle(max_trials=24, seed=0), lambda hp: hp.Float("x", 0, 1), tmp_path)
    tuner.oracle.write_report(tmp_path / "search.html")
    assert "x: effect size " in (tmp_path / "search.html").read_text()


def test_significant_effects_include_only_relevant_parameter(rng):
    relevant_values, irrelevant_values = rng.random((2, 200))
    parameters = [Column("relevant", relevant_values), Column("irrelevant", irrelevant_values)]
    effects = compute_significant_effects(parameters, Column("cost", (relevant_values - 0.5) ** 2))
    assert list(effects) == ["relevant"]
    assert effects["relevant"] > 0.7


def test_significant_effects_exclude_parameter_with_few_active_trials():
    costs = list(range(40))
    parameters = [Column("rare", costs[:19] + [None] * 21), Column("constant", [1] * 40)]
    assert compute_significant_effects(parameters, Column("cost", costs)) == {}


def test_significant_effects_are_rare_on_pure_noise(rng):
    def has_effect():
        cost_values, *parameter_values = rng.random((7, 20))
        parameters = [Column(str(index), values) for index, values in enumerate(parameter_values)]
        return bool(compute_significant_effects(parameters, Column("cost", cost_values)))

    assert sum(has_effect() for _ in range(60)) <= 6


CATEGORIES = [f"efficientnet_v2_variant_{index}" for index in range(30)]
COLUMNS = [
    Column("schedule.rate", np.geomspace(1.1e-4, 9e-4, 6).tolist(), is_log_scale=True),
    Column("weight_decay", np.geomspace(1e-9, 1e3, 6).tolist(), is_log_scale=True),
    Column(LONG_NAME, np.linspace(0.1234561, 0.1234569, 6).tolist()),
    Column("units", [100_000, 250_000, None, None, 900_000, 100_000]),
    Column("constant", [0.5] * 6),
    Column("backbone", [*CATEGORIES[::6], None], categories=CATEGORIES),
]
OBJECTIVE = Column("val_mean_absolute_percentage_error", [-0.00012345, 0.0002, 0.0003, 0.0001, 0.0004, 0.00025])


@pytest.mark.parametrize("parameter", COLUMNS, ids=lambda column: column.name)
def test_parameter_plot_has_no_overlapping_labels(parameter, monkeypatch):
    assert find_label_collisions(plots.plot_parameter(parameter, OBJECTIVE), monkeypatch) == []


def test_parallel_coordinates_have_no_overlapping_labels(monkeypatch):
    assert find_label_collisions(plots.plot_parallel_coordinates(COLUMNS, [OBJECTIVE]), monkeypatch) == []
