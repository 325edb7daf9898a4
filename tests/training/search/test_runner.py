import json
import re
import shlex

import pytest

from firenet_tf.config.loader import load_experiment
from tests.helpers.stubs import run_cli
from tests.helpers.training_runs import build_minimal_overrides, format_set_options

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SEARCH_SPACE = '{"schedule.rate": {"low": 0.001, "high": 0.01, "log": true}, "model.decoder_channels": [8, 16]}'


def run_tune(output_directory, *arguments, **overrides):
    options = format_set_options(build_minimal_overrides(**{"steps": 2, "search": SEARCH_SPACE} | overrides))
    return run_cli("tune", "seg_512", "--oracle=waterwheel", "--out", output_directory, *options, *arguments)


def test_tune_resumes_and_writes_settings_for_train(tmp_path):
    objectives = ["--objective=dice", "--objective=latency"]
    first_result = run_tune(tmp_path, "--trials=1", *objectives)
    assert first_result.exit_code == 0
    assert re.search(r"Trial 0: val_mean_dice [\d.e-]+, latency_ms [\d.]+\. 1 of 1 done", first_result.stderr)
    result = run_tune(tmp_path, "--trials=1", *objectives)  # test_migration.py extends a search with a new trial.
    assert result.exit_code == 0
    assert "Trial " not in result.stderr

    best_trial = json.loads((tmp_path / "front.json").read_text())[0]
    assert set(best_trial["results"]) == {"val_mean_dice", "latency_ms"}
    assert best_trial["results"]["latency_ms"] > 0
    train_command = shlex.split(result.stdout.rpartition("Train with it: ")[2])
    assert train_command == ["firenet", "train", "seg_512", "--data", "sample", "--settings", f"{tmp_path}/best.json"]
    experiment = load_experiment("seg_512", settings_file=tmp_path / "best.json")
    assert experiment.schedule.rate == best_trial["values"]["schedule.rate"]
    assert experiment.model.decoder_channels in (8, 16)
    assert experiment.input_px == 64
    assert experiment.steps is None
    assert "are generated" in (tmp_path / "search.html").read_text()

    mismatched_result = run_tune(tmp_path, "--trials=3", *objectives, batch_size=2)
    assert mismatched_result.exit_code == 2
    assert "config_digest" in mismatched_result.stderr


def test_tune_rejects_invalid_space_before_writing(tmp_path, synthetic_dataset_directory):
    result = run_tune(tmp_path / "search", "--data", synthetic_dataset_directory, search='{"schedule.rat": [1]}')
    assert result.exit_code == 2
    assert "no such setting" in result.stderr
    assert not (tmp_path / "search").exists()


def test_tune_records_diverged_trial_as_failed(tmp_path, synthetic_dataset_directory, monkeypatch):
    monkeypatch.setattr("firenet_tf.training.trainer.Trainer.make_train_function", lambda *_: lambda *_: float("nan"))
    result = run_tune(tmp_path, "--data", synthetic_dataset_directory, "--trials=1")
    assert result.exit_code == 1
    assert "diverged" in json.loads((tmp_path / "trial_0/trial.json").read_text())["message"]
    assert "every trial failed" in result.stderr
    assert "Traceback" not in result.stderr
