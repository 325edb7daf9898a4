import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from firenet_tf import read_picture
from tests.helpers.predict_runs import run_predict
from tests.helpers.stubs import run_cli


def write_png(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, "PNG")
    return path


def test_predict_writes_the_regions_of_the_detector(tmp_path, fire_image, detector):
    photo = write_png(tmp_path / "forêt [red] 1" / "FEU.PNG", fire_image)
    run = run_predict(tmp_path, photo.parent)
    (line,) = run.lines
    assert run.exit_code == 0
    assert str(photo) in run.stdout
    assert (line["source"], line["modality"], line["width"], line["height"]) == (str(photo), "visible", 384, 288)
    assert (line["frame"], line["time_s"], line["camera"]) == (None, None, None)
    fire_masks = [region["mask"] for region in line["regions"] if region["label"] == "fire"]
    assert np.array_equal(coco_mask.decode(coco_mask.merge(fire_masks)), detector.detect(fire_image).mask("fire"))
    for region in line["regions"]:
        assert region["box"] == coco_mask.toBbox(region["mask"]).tolist()
        assert region["area_px"] == coco_mask.area(region["mask"])
    overlay = read_picture(run.directory / line["overlay"]).astype(int)
    assert overlay.shape == fire_image.shape
    assert (np.abs(overlay - fire_image).max(2) > 80).sum() > 100


def test_predict_reports_unreadable_photos_and_examines_the_rest(tmp_path, fire_image):
    (tmp_path / "a.jpg").write_bytes(b"\xff\xd8\xff\xe0 cut")
    write_png(tmp_path / "b.png", fire_image)
    run = run_predict(tmp_path, tmp_path / "a.jpg", tmp_path / "b.png", tmp_path / "c.png")
    truncated, examined, missing = run.lines
    assert run.exit_code == 1
    assert "2 NOT EXAMINED" in run.stdout
    assert "a.jpg" in run.stderr
    assert set(truncated) == set(missing) == {"source", "error"}
    assert "regions" in examined


def test_predict_overwrites_nothing_for_equal_names_or_a_second_run(tmp_path, fire_image):
    for divisor, name in enumerate(["x/a.png", "y/a.png", "y/A.jpg"], 1):
        write_png(tmp_path / name, fire_image // divisor)
    first = run_predict(tmp_path, tmp_path)
    overlays = {line["overlay"]: (first.directory / line["overlay"]).read_bytes() for line in first.lines}
    assert first.exit_code == 0
    assert len({name.lower() for name in overlays}) == len(set(overlays.values())) == 3

    second = run_predict(tmp_path, tmp_path)
    rotated_text = (second.directory / "detections.1.jsonl").read_text()
    assert second.exit_code == 0
    assert [json.loads(line) for line in rotated_text.splitlines()] == first.lines
    assert [line["source"] for line in second.lines] == [line["source"] for line in first.lines]
    assert not {line["overlay"] for line in second.lines} & set(overlays)
    assert {name: (second.directory / name).read_bytes() for name in overlays} == overlays


@pytest.mark.parametrize(
    "options", [["--model", "absent"], ["--threads", "0"], ["--hotspot-threshold", "nan"], ["--nonsense"]]
)
def test_predict_exits_with_2_and_writes_nothing_for_invalid_options(tmp_path, fire_image, options):
    photo = write_png(tmp_path / "a.png", fire_image)
    assert run_cli("predict", photo, "--out", tmp_path / "out", *options).exit_code == 2
    assert not (tmp_path / "out").exists()
