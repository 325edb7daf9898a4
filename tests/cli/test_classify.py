import json

import numpy as np
from PIL import ExifTags, Image

from firenet_tf import Classifier
from tests.helpers.stubs import run_cli


def parse_records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_classify_prints_verdict_or_error_for_each_photo(synthetic_dataset_directory, tmp_path):
    positive_path = synthetic_dataset_directory / "test_1.jpg"
    negative_path = synthetic_dataset_directory / "test_0.jpg"
    truncated_path = tmp_path / "truncated.jpg"
    truncated_path.write_bytes(positive_path.read_bytes()[:3000])
    result = run_cli("classify", positive_path, truncated_path, tmp_path / "missing.jpg", negative_path)
    positive, truncated, missing, negative = parse_records(result)
    assert result.exit_code == 1
    assert "1 with fire or smoke, 1 with nothing found, 2 NOT EXAMINED" in result.stderr
    assert positive["fire"] is True
    assert 0.5 <= positive["score"] <= 1
    assert negative["fire"] is False
    assert negative["score"] < 0.5
    assert set(positive) == {"source", "fire", "score"}
    assert set(truncated) == {"source", "error"}
    assert set(missing) == {"source", "error"}


def test_classify_applies_exif_orientation(fire_image, tmp_path):
    Image.fromarray(fire_image).save(tmp_path / "original.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(fire_image)).save(tmp_path / "rotated.png", exif=exif)
    expected_score = round(Classifier().classify(fire_image).score, 4)
    assert [record["score"] for record in parse_records(run_cli("classify", tmp_path))] == [expected_score] * 2


def test_evaluate_accepts_classifier():
    metrics = json.loads(run_cli("evaluate", "--data", "sample", "--model", "cls_250", "--json").stdout)
    assert metrics["accuracy"] > 0.8
    assert sum(metrics["confusion"].values()) == 32
