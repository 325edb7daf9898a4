import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import pytest
from ai_edge_litert.interpreter import Interpreter
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from firenet_tf import Detector
from firenet_tf.metadata import ModelMetadata
from tests.helpers.stubs import build_tiny_overrides, run_cli
from tests.helpers.training_runs import format_set_options

RUN_SCRIPT = Path(__file__).parents[2] / "experiments/run.py"


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    """A run of `experiments/run.py` from scratch on the generated sample."""
    working_directory = tmp_path_factory.mktemp("run")
    options = format_set_options(build_tiny_overrides(steps=150, max_validation_images=16))
    process = subprocess.run(
        [sys.executable, RUN_SCRIPT, "seg_512", *options], cwd=working_directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    directory = working_directory / "runs/seg_512"
    return SimpleNamespace(
        directory=directory,
        stdout=process.stdout,
        summary=json.loads((directory / "figures.json").read_text()),
        report=(directory / "report.html").read_text(),
    )


def test_run_learns(completed_run):
    assert completed_run.summary["steps"] == 150
    assert completed_run.summary["figures"]["mean_dice"] > 0.6


def test_run_states_that_data_is_generated(completed_run):
    assert completed_run.summary["generated"]
    assert "generated" in completed_run.stdout
    assert "are generated" in completed_run.report


def test_report_is_self_contained(completed_run):
    links = re.findall(r'(?:src|href)="([^"]{0,20})', completed_run.report)
    assert len(links) > 10
    assert all(link.startswith("data:") for link in links)


def test_evaluate_reproduces_reported_metrics(completed_run, synthetic_dataset_directory):
    result = run_cli("evaluate", "--data", synthetic_dataset_directory, "--model", completed_run.directory, "--json")
    assert json.loads(result.stdout)["groups"] == completed_run.summary["figures"]["groups"]


def test_keras_file_accepts_any_image_size(completed_run):
    assert keras.saving.load_model(completed_run.directory / "model.keras").output_shape == (None, None, None, 2)


@pytest.mark.parametrize("file_name", ["model_float32.tflite", "model_int8.tflite"])
def test_litert_file_detects_fire_with_static_builtin_ops(completed_run, fire_image, file_name):
    path = completed_run.directory / file_name
    op_names = {op["op_name"] for op in Interpreter(str(path))._get_ops_details()}
    assert Detector(path).detect(fire_image).mask("fire").any()
    assert "CONV_2D" in op_names
    assert not [name for name in op_names if name.startswith(("Flex", "SHAPE", "CUSTOM"))]


def test_tensorboard_reads_logs(completed_run):
    tags = EventAccumulator(str(completed_run.directory / "logs")).Reload().Tags()["tensors"]
    assert {"loss", "val_mean_dice"} <= set(tags)


def test_export_command_copies_metadata_and_does_not_overwrite(completed_run, tmp_path):
    assert run_cli("export", completed_run.directory, "--out", tmp_path).exit_code == 0
    expected = ModelMetadata.read_from(completed_run.directory / "model.keras")
    exported = [ModelMetadata.read_from(tmp_path / f"model_{dtype}.tflite") for dtype in ("float32", "float16", "int8")]
    assert expected.version
    assert [metadata.model_copy(update={"sha256": expected.sha256}) for metadata in exported] == [expected] * 3
    assert len({metadata.sha256 for metadata in exported}) == 3
    assert run_cli("export", completed_run.directory, "--out", tmp_path).exit_code == 2


def test_fine_tuning_reports_metrics_before_and_after(completed_run, synthetic_dataset_directory, tmp_path):
    overrides = build_tiny_overrides(
        steps=1, start_from=completed_run.directory, frozen_stages=6, validations=1, max_validation_images=8
    )
    arguments = ["--data", synthetic_dataset_directory, "--out", tmp_path, *format_set_options(overrides)]
    result = run_cli("train", "seg_512", "--data-format", "csv", *arguments)
    assert json.loads((tmp_path / "settings.json").read_text())["data_format"] == "csv"
    summary = json.loads((tmp_path / "figures.json").read_text())
    assert summary["before"]["mean_dice"] > 0.6
    assert summary["val"]["model.keras"]["mean_dice"] > 0.6
    assert "Before, on val" in result.stdout
    assert "Before and after" in (tmp_path / "report.html").read_text()
