import json
import os
import shutil
import subprocess
import sys

import numpy as np

from firenet_tf.imaging.io import read_image
from tests.helpers.dataset_layouts import generate_scenes, write_file, write_masks, write_yolo
from tests.helpers.stubs import run_cli


def test_check_prints_json_report(tmp_path):
    write_masks(tmp_path / "data", generate_scenes())
    result = run_cli("data", "check", tmp_path / "data", "--out", tmp_path, "--json")
    assert result.exit_code == 0
    counts = {"outlined": 3, "only present": 0, "absent": 1, "unknown": 0}
    assert json.loads(result.stdout) == {
        "data": "data",
        "format": "mask folder",
        "contact_sheet": str(tmp_path / "contact_sheet.jpg"),
        "splits": {"no split": {"pictures": 4, "fire": counts, "smoke": counts}},
        "negatives_without_label_file": {},
        "problems": [],
        "remarks": [],
    }


def test_check_draws_contours_without_overwriting_contact_sheet(tmp_path):
    write_masks(tmp_path / "data", generate_scenes())
    (tmp_path / "contact_sheet.jpg").write_text("existing")
    run_cli("data", "check", tmp_path / "data", "--out", tmp_path)
    assert (tmp_path / "contact_sheet.jpg").read_text() == "existing"
    red, green, blue = read_image(tmp_path / "contact_sheet.1.jpg").astype(int).transpose(2, 0, 1)
    is_magenta = np.minimum(red, blue) - green > 30
    assert is_magenta.any()


def test_check_lists_errors_by_file(tmp_path):
    write_masks(tmp_path, generate_scenes(5), image_template="images/train/{}.jpg", mask_template="masks/train/{}.png")
    (tmp_path / "masks/train/p0.png").rename(tmp_path / "masks/train/unpaired.png")
    write_file(tmp_path / "masks/train/p1.png", np.zeros((9, 9), np.uint8))
    write_file(tmp_path / "masks/train/p2.png", np.full((288, 384), 7, np.uint8))
    write_file(tmp_path / "images/val/copy.jpg", read_image(tmp_path / "images/train/p3.jpg") // 2)
    (tmp_path / "masks/val").mkdir()
    shutil.copy(tmp_path / "masks/train/p3.png", tmp_path / "masks/val/copy.png")
    result = run_cli("data", "check", tmp_path, "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert "p0.jpg needs one mask" in result.stdout
    assert "p1.jpg is 384×288 but its mask is 9×9" in result.stdout
    assert "p2.png has the unknown value 7" in result.stdout
    assert "copy.jpg in val is a near-duplicate" in result.stdout
    assert "unpaired.png has no image" in result.stdout
    assert "Problems: 4. Remarks: 1." in result.stdout


def test_check_counts_missing_label_files_in_legacy_encoding(tmp_path):
    first_scene, second_scene = generate_scenes(2)
    write_yolo(tmp_path, [first_scene._replace(name="森林"), second_scene], "names: [smoke, fire]", "train/{}")
    (tmp_path / "train/labels/森林.txt").unlink()
    arguments = ["data", "check", tmp_path, "--out", tmp_path / "out", "--data-format", "yolo"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output([sys.executable, "-m", "firenet_tf", *arguments], env=environment, text=True)
    assert r"\u68ee\u6797.jpg has no label file" in output
    assert "NO LABEL FILE: 1 of 2 images (train: 1)" in output
