import json

import cv2
import numpy as np
import pytest

from firenet_tf import Detector, read_picture
from firenet_tf.data.instances import label_connected_components
from tests.helpers.stubs import build_tiny_overrides, run_cli
from tests.helpers.training_runs import format_set_options

IMAGE_INDICES = (2, 3, 5)
MIN_COMPONENT_AREA_PX = 600
"""Smaller components, such as slivers of smoke beside a flame, are narrower than one output pixel."""
OVERRIDES = {
    "steps": 140,
    "start_from": "scratch",
    "validations": 1,
    "model.bidirectional_fpn": "false",
    "augment.scale_range": "[1,1]",
    "augment.max_log_aspect_ratio": 0,
    "augment.horizontal_flip": 0,
    "augment.color_jitter": 0,
    "augment.haze": 0,
    "augment.blur": 0,
    "augment.noise": 0,
    "augment.compression": 0,
    "augment.copy_paste": 0,
}


@pytest.fixture(scope="module")
def data_directory(synthetic_dataset_directory, tmp_path_factory):
    """A dataset whose training and validation splits are the same three images."""
    directory = tmp_path_factory.mktemp("instances")
    rows = ["image,mask,split,fire,smoke"]
    for index in IMAGE_INDICES:
        class_map = cv2.imread(synthetic_dataset_directory / f"train_{index}.png", cv2.IMREAD_GRAYSCALE)
        for class_id in 1, 2:
            component_ids = label_connected_components(class_map == class_id)
            component_areas = np.bincount(component_ids.ravel())[component_ids]
            class_map[(component_ids > 0) & (component_areas < MIN_COMPONENT_AREA_PX)] = 0
        cv2.imwrite(directory / f"{index}.png", class_map)
        for split in "train", "val":
            rows.append(f"{synthetic_dataset_directory}/train_{index}.jpg,{index}.png,{split},mask,mask")
    (directory / "index.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture(scope="module")
def run_directory(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    options = format_set_options(build_tiny_overrides(**OVERRIDES))
    result = run_cli("train", "seg_512_instances", "--data", data_directory, "--out", directory, *options)
    assert result.exit_code == 0, result.stderr
    return directory


def test_instance_head_overfits_three_images(data_directory, run_directory):
    model_path = run_directory / "model_float32.tflite"
    result = run_cli("evaluate", "--data", data_directory, "--split=val", "--model", model_path, "--ap", "--json")
    metrics = json.loads(result.stdout)
    assert metrics["ap"]["AP50"] > 0.9
    assert metrics["ap"]["instances"] == "connected parts"
    assert metrics["mean_dice"] > 0.8


def test_int8_export_keeps_accuracy(run_directory):
    metrics = json.loads((run_directory / "figures.json").read_text())["val"]
    assert (run_directory / "model_int8.tflite").exists()
    assert metrics["model_int8.tflite"]["mean_dice"] > 0.8


def test_predict_reports_regions_of_both_classes(run_directory, synthetic_dataset_directory, tmp_path):
    result = run_cli(
        "predict", synthetic_dataset_directory / "train_2.jpg", "--model", run_directory, "--out", tmp_path
    )
    record = json.loads((tmp_path / "detections.jsonl").read_text())
    assert result.exit_code == 0
    assert {region["label"] for region in record["regions"]} == {"fire", "smoke"}


def test_detector_finds_fire_in_tiled_image(run_directory, synthetic_dataset_directory):
    large_image = cv2.resize(read_picture(synthetic_dataset_directory / "train_2.jpg"), (901, 703))
    assert Detector(run_directory / "model_float32.tflite").detect(large_image).mask("fire").any()
