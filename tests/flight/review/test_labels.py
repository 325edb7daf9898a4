import json

import pytest

from firenet_tf.flight.review.decisions import save_decision
from tests.helpers import flight_data
from tests.helpers.predict_runs import generate_frame, read_collection, write_clip
from tests.helpers.stubs import run_cli

pytestmark = pytest.mark.usefixtures("stub_detector")


def predict_and_decide(directory, choose_verdict):
    run_cli("predict", directory, "--out", directory / "out", "--fps", 10)
    for feature in read_collection(directory / "out")["features"]:
        save_decision(directory / "out", feature["properties"], {"review": choose_verdict(feature["properties"])})


def export_boxes(directory):
    """Return the command's result, and the x and y of the center of each exported box by file name."""
    result = run_cli("review", directory / "out", "--export-labels", directory / "labels")
    coco = json.loads((directory / "labels/annotations.json").read_text())
    centers = {image["id"]: [] for image in coco["images"]}
    for annotation in coco["annotations"]:
        x, y, width, height = annotation["bbox"]
        centers[annotation["image_id"]].append(pytest.approx((x + width / 2, y + height / 2), abs=3))
    return result, {image["file_name"]: centers[image["id"]] for image in coco["images"]}


def test_export_labels_takes_only_fully_decided_photos(tmp_path):
    verdicts = {"clear": ("dismissed",) * 2, "mixed": ("confirmed", "dismissed"), "open": ("dismissed", None)}
    for index, name in enumerate(verdicts):
        flight_data.write_photo(tmp_path / f"{name}.jpg", generate_frame(0, (60, 120), (260, 120)), 1000 * index)
    predict_and_decide(
        tmp_path, lambda event: verdicts[event["source"].split("/")[-1][:-4]][event["lon"] > flight_data.LON]
    )
    result, centers = export_boxes(tmp_path)
    assert centers == {"clear.jpg": [], "mixed.jpg": [(60, 120)]}
    assert "Left out: 1 image" in result.output
    assert run_cli("data", "check", tmp_path / "labels", "--out", tmp_path / "check").exit_code == 0
    assert "is not empty" in run_cli("review", tmp_path / "out", "--export-labels", tmp_path / "labels").output


def test_export_labels_thins_video_and_reports_a_missing_source(tmp_path):
    write_clip(tmp_path / "a.mp4", 45, fire_indices=range(45))
    flight_data.write_photo(tmp_path / "b.jpg", generate_frame(0, (60, 60)))
    predict_and_decide(tmp_path, lambda _: "confirmed")
    (tmp_path / "b.jpg").unlink()
    result, centers = export_boxes(tmp_path)
    assert list(centers.values()) == [[(160, 120)]] * 2
    assert result.exit_code == 1
    assert "b.jpg" in result.output
