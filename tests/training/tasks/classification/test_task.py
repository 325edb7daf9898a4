import json
import shutil

import keras
import pytest
from ai_edge_litert.interpreter import Interpreter

from firenet_tf import Classifier
from firenet_tf.config.loader import load_experiment
from firenet_tf.training.distribution import Distribution
from firenet_tf.training.runner import train_model
from tests.helpers.stubs import run_cli
from tests.helpers.training_runs import create_task, format_set_options

OVERRIDES = [
    "steps=12",
    "batch_size=8",
    "input_px=96",
    "frozen_stages=6",
    "validations=1",
    "max_feature_vectors=128",
    "bfloat16=false",
    "firefly_trials=8",
    "waterwheel_trials=2",
    "vae_gan_steps=100",
]


@pytest.fixture(scope="module")
def data_directory(synthetic_dataset_directory, tmp_path_factory):
    """Generated images in one directory per class, without splits."""
    root = tmp_path_factory.mktemp("classes")
    for name in "Fire", "No_Fire", "unlabelled":
        (root / name).mkdir()
    for index in range(64):
        shutil.copy(synthetic_dataset_directory / f"train_{index}.jpg", root / ("Fire" if index % 4 else "No_Fire"))
    shutil.copy(synthetic_dataset_directory / "unlabelled_0.jpg", root / "unlabelled")
    return root


@pytest.fixture(scope="module")
def run_directory(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    result = run_cli("train", "cls_250", "--data", data_directory, "--out", directory, *format_set_options(OVERRIDES))
    assert result.exit_code == 0, result.stderr
    assert "Starting from cls_250" in result.stderr
    return directory


def read_trial_files(run_directory):
    return [path.read_bytes() for path in sorted(run_directory.glob("vae_gan_search/*/trial_*/trial.json"))]


def test_run_reports_every_stage(run_directory):
    summary = json.loads((run_directory / "figures.json").read_text())
    report = (run_directory / "report.html").read_text()
    assert summary["figures"]["accuracy"] > 0.9
    assert len(summary["stages"]) == 6
    assert summary["stages"]["with MFFA"]["val_loss"] <= summary["stages"]["LSTM"]["val_loss"] + 1e-6
    assert "VAE-GAN reconstruct" in report
    assert "built-in method" not in report
    assert len(read_trial_files(run_directory)) == 2


def test_run_writes_usable_models(run_directory, fire_image):
    assert Classifier(run_directory).classify(fire_image).fire
    assert keras.saving.load_model(run_directory / "model.keras")(fire_image[None, :96, :96]).shape == (1, 2)
    assert int(keras.saving.load_model(run_directory / "vae_gan.keras").optimizer.iterations) == 100


def test_exported_lstm_is_unrolled(run_directory):
    op_names = {op["op_name"] for op in Interpreter(str(run_directory / "model_int8.tflite"))._get_ops_details()}
    assert "TANH" in op_names
    assert not [name for name in op_names if name.startswith(("Flex", "SHAPE", "CUSTOM", "WHILE"))]


def test_run_interrupted_after_search_repeats_no_steps_or_trials(run_directory, data_directory, tmp_path, capsys):
    directory = shutil.copytree(run_directory, tmp_path / "run")
    (directory / "report.html").unlink()
    task = create_task(load_experiment("cls_250", [*OVERRIDES, "start_from=cls_250"]), data_directory)
    train_model(task, directory, Distribution())
    task.finalize_model(directory)
    assert "Resuming from step 12" in capsys.readouterr().err
    assert read_trial_files(directory) == read_trial_files(run_directory)
    expected_metrics = json.loads((run_directory / "figures.json").read_text())["stages"]
    assert json.loads(json.dumps(task.stage_metrics)) == expected_metrics


def test_train_rejects_single_class_data(data_directory, tmp_path):
    shutil.copytree(data_directory / "Fire", tmp_path / "data/fire")
    result = run_cli("train", "cls_250", "--data", tmp_path / "data", "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert "no image without fire" in result.stderr


def test_tune_uses_classifier_objectives(data_directory, tmp_path):
    overrides = [*OVERRIDES, "steps=2", "input_px=64", "start_from=scratch", "model.encoder.blocks=[1,1,1,1,1,1]"]
    command = ["tune", "cls_250", "--trials=1", "--data", data_directory, "--out", tmp_path]
    assert "choose from accuracy" in run_cli(*command, "--objective=dice").stderr
    assert run_cli(*command, *format_set_options(overrides)).exit_code == 0
    assert set(json.loads((tmp_path / "front.json").read_text())[0]["results"]) == {"val_accuracy"}
