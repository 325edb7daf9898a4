import json

import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.data.formats.detection import detect_and_read_dataset
from tests.data.helpers import FIRE_MASK, write_png
from tests.helpers.dataset_layouts import (
    CLASS_NAMES,
    LOSSLESS_WRITERS,
    POLYGON_WRITERS,
    generate_scenes,
    write_file,
    write_masks,
)
from tests.helpers.stubs import run_cli

WRITERS = LOSSLESS_WRITERS | POLYGON_WRITERS
EXPECTED_SPLITS = {"roboflow_masks": "val", "roboflow_coco": "val", "roboflow_yolo": "val", "ultralytics": "test"}


@pytest.mark.parametrize("layout", WRITERS)
def test_detect_and_read_dataset_recovers_masks(tmp_path, layout):
    scenes = generate_scenes()
    WRITERS[layout](tmp_path, scenes)
    split, examples = detect_and_read_dataset(tmp_path).select_evaluation_split(None)
    assert split == EXPECTED_SPLITS.get(layout, "all")
    assert [example.image.stem for example in examples] == [scene.name for scene in scenes]
    min_iou = 1 if layout in LOSSLESS_WRITERS else 0.9
    for value, label in CLASS_NAMES.items():
        actual = np.stack([example.read()[1][label] for example in examples])
        expected = np.stack([scene.class_map == value for scene in scenes])
        assert (actual & expected).sum() / (actual | expected).sum() >= min_iou


def test_predicted_coco_export_is_readable_dataset(tmp_path):
    write_masks(tmp_path, generate_scenes())
    prediction = run_cli("predict", tmp_path / "images", "--out", tmp_path / "out", "--coco")
    assert prediction.exit_code == 0
    evaluation = run_cli("evaluate", "--data", tmp_path / "out/coco", "--json")
    assert evaluation.exit_code == 0, evaluation.stderr
    metrics = json.loads(evaluation.stdout)
    assert metrics["pictures"] == 4
    assert min(metrics["dice"].values()) > 0.97


def test_data_format_overrides_detection(tmp_path):
    for layout in ("coco", "ultralytics"):
        WRITERS[layout](tmp_path, generate_scenes(2))
    (tmp_path / "images/p0.jpg").unlink()
    assert "--data-format yolo reads" in detect_and_read_dataset(tmp_path).warnings[0]
    assert detect_and_read_dataset(tmp_path, "yolo").format_name == "YOLO"


@pytest.mark.parametrize("data_format", ["masks", "coco", "yolo", "labelme", "voc", "csv"])
def test_data_format_rejects_directory_in_other_format(tmp_path, data_format):
    write_png(tmp_path / "fire/a.png", FIRE_MASK)
    with pytest.raises(InputError, match=f"--data-format is {data_format}, but"):
        detect_and_read_dataset(tmp_path, data_format)


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("annotations.xml", "<annotations><version>1.1</version></annotations>", "CVAT's own XML"),
        ("annotations/default.json", {"items": [{"annotations": [{"label_id": 0}]}]}, "Datumaro"),
        ("project-1.json", [{"annotations": [{"result": [{"from_name": "label"}]}]}], "Label Studio's own JSON"),
        ("project-1-min.json", [{"image": "fire_1.png", "annotation_id": 1}], "Label Studio's own JSON"),
        ("project-1.csv", "annotation_id,choice,image", "Label Studio's CSV"),
        ("task-1-annotation-1-by-1-tag-fire-0.npy", "", "brush mask"),
        ("label_colors.txt", "255 0 0 fire", "CamVid"),
        ("_classes.csv", "filename, fire, smoke", "multi-label CSV"),
        ("_annotations.csv", "filename,width,height,class", "table of boxes"),
    ],
)
def test_detection_names_unsupported_export(tmp_path, file_name, content, message):
    write_png(tmp_path / "images/fire_1.png", FIRE_MASK)  # Its name alone would make it a positive.
    write_file(tmp_path / file_name, content)
    with pytest.raises(InputError, match=f"{message}.*export as COCO"):
        detect_and_read_dataset(tmp_path)


@pytest.mark.parametrize("split", ["val", "banana"])
def test_select_evaluation_split_rejects_name_without_splits(tmp_path, split):
    write_png(tmp_path / "fire/a.png", FIRE_MASK)
    with pytest.raises(InputError, match=f"has no split {split}; give --split all"):
        detect_and_read_dataset(tmp_path).select_evaluation_split(split)
