import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from firenet_tf.evaluation.robustness import suite
from firenet_tf.presets import resolve_model_path
from tests.helpers.stubs import generate_flame_image, run_cli

INDEX_CSV = """image,mask,fire,smoke
fire.png,mask.png,mask,
fire.png,,no,no
night.png,,no,no
fire.png,,yes,
"""


@pytest.fixture
def data_directory(tmp_path):
    """A dataset without splits, in which one of the two negatives shows a fire."""
    image, class_ids = generate_flame_image()
    Image.fromarray(image).save(tmp_path / "fire.png")
    Image.fromarray(class_ids == 1).save(tmp_path / "mask.png")
    Image.fromarray(np.zeros_like(image)).save(tmp_path / "night.png")
    (tmp_path / "index.csv").write_text(INDEX_CSV)
    return tmp_path


@pytest.fixture
def small_robustness_suite(monkeypatch):
    monkeypatch.setattr(suite, "SCENE_COUNT", 3)
    monkeypatch.setattr(suite, "FULL_SIZE_PHOTO_COUNT", 1)


def run_evaluate_json(data, *options):
    """Return the exit code and the parsed output of `firenet evaluate --json`."""
    result = run_cli("evaluate", "--data", data, "--json", *options)
    return result.exit_code, json.loads(result.stdout)


def test_evaluate_scores_detector_regions_on_unsplit_data(data_directory, detector):
    image, class_ids = generate_flame_image()
    predicted_mask = detector.detect(image).mask("fire")
    target_mask = class_ids == 1
    expected_dice = 2 * (predicted_mask & target_mask).sum() / (predicted_mask.sum() + target_mask.sum())

    exit_code, metrics = run_evaluate_json(data_directory)

    assert exit_code == 0
    assert metrics["dice"] == {"fire": expected_dice, "smoke": None}
    assert metrics["split"] == "all"
    assert metrics["false_alarms"] == 0.5
    assert metrics["found"] == 1
    assert not metrics["generated"]


def test_evaluate_reports_and_excludes_unreadable_image(data_directory):
    (data_directory / "night.png").write_bytes(b"")
    exit_code, metrics = run_evaluate_json(data_directory)
    assert exit_code == 1
    assert metrics["clear_pictures"] == 1
    assert "night.png" in metrics["errors"][0]


def test_evaluate_marks_sample_as_generated():
    result = run_cli("evaluate", "--data", "sample", "--split", "val")
    assert "generated-fire" in result.stdout
    assert "are generated" in result.stderr


@pytest.mark.usefixtures("small_robustness_suite")
def test_evaluate_prints_every_optional_section(data_directory):
    result = run_cli("evaluate", "--data", data_directory, "--ap", "--flights", "--robustness")
    assert result.exit_code == 1
    assert "night.png is left out of the flights" in " ".join(result.stderr.split())
    assert "AP50" in result.stdout
    assert "false events per 100" in result.stdout
    assert "poor video" in result.stdout


def test_evaluate_imports_no_training_dependency(data_directory):
    command = [sys.executable, "-X", "importtime", "-m", "firenet_tf", "evaluate", "--data", data_directory]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "firenet_tf.evaluation.evaluators" in imported_modules
    assert not imported_modules & {"keras", "matplotlib", "tensorflow"}


@pytest.mark.usefixtures("small_robustness_suite")
def test_evaluate_robustness_continues_after_corrupt_photo(tmp_path, synthetic_dataset_directory):
    Image.new("RGB", (2000, 1500), (40, 70, 30)).save(tmp_path / "field.jpg")
    (tmp_path / "truncated.jpg").write_bytes(b"\xff\xd8")
    sheet_path = tmp_path / "worst.png"

    exit_code, metrics = run_evaluate_json(synthetic_dataset_directory, "--clear", tmp_path, "--worst", sheet_path)

    assert exit_code == 1
    assert len(metrics["errors"]) == 1
    assert metrics["split"] == "val"
    assert metrics["robustness"]["blur"]["generated"]
    photo_metrics = metrics["robustness"]["your clear photos"]
    assert photo_metrics["pictures"] == 1
    assert photo_metrics["false_alarms"] == 0
    assert not photo_metrics["generated"]
    with Image.open(sheet_path) as sheet:
        assert sheet.width > 1000


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--split", "holdout"), "test, train, val"),
        (("--left-out", "unknown"), "no group unknown"),
        (("--model", "cls_250", "--robustness"), "is a classifier"),
    ],
)
def test_evaluate_rejects_invalid_option(synthetic_dataset_directory, options, expected_message):
    result = run_cli("evaluate", "--data", synthetic_dataset_directory, *options)
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_evaluate_rejects_missing_directory(tmp_path):
    assert run_cli("evaluate", "--data", tmp_path / "missing").exit_code == 2


def test_evaluate_does_not_overwrite_file_with_error_sheet(tmp_path, synthetic_dataset_directory):
    existing_path = tmp_path / "existing.png"
    existing_path.write_text("original")
    result = run_cli("evaluate", "--data", synthetic_dataset_directory, "--worst", existing_path)
    assert result.exit_code == 2
    assert existing_path.read_text() == "original"


def test_evaluate_keras_file_matches_int8_file(data_directory):
    _, keras_metrics = run_evaluate_json(data_directory, "--model", resolve_model_path(None, "model.keras"))
    _, int8_metrics = run_evaluate_json(data_directory, "--model", resolve_model_path(None, "model_int8.tflite"))
    assert keras_metrics["dice"]["fire"] == pytest.approx(int8_metrics["dice"]["fire"], abs=0.03)
