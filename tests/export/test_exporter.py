import keras
import numpy as np
import pytest
from PIL import Image

from firenet_tf import Detector
from firenet_tf.config.experiment import SegmenterExperiment
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.export import exporter
from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.quantization import quantize_model
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models.loading import load_keras_model
from firenet_tf.presets import KERAS_FILE, resolve_model_path
from firenet_tf.training.run_directory import write_settings
from tests.helpers.keras_models import build_red_channel_model
from tests.helpers.stubs import run_cli

INPUT_PX = 256


def test_export_model_rejects_inaccurate_int8_file(tmp_path, synthetic_dataset_directory, monkeypatch):
    model_path = resolve_model_path("seg_512", KERAS_FILE)
    all_negative_model = load_keras_model(model_path)
    all_negative_model.get_layer("logits").bias.assign([-50, -50])

    def quantize_all_negative_model(_flatbuffer, calibration_images, _float_layers):
        return quantize_model(convert_to_litert(all_negative_model, INPUT_PX), calibration_images)

    monkeypatch.setattr(exporter, "quantize_model", quantize_all_negative_model)
    examples = read_csv_index(synthetic_dataset_directory)[:8]
    metadata = ModelMetadata(name="test", input_px=INPUT_PX)

    result = exporter.export_model(load_keras_model(model_path), metadata, examples, examples, tmp_path)

    assert {path.name for path in tmp_path.iterdir()} == {"model.keras", "model_float16.tflite", "model_float32.tflite"}
    assert list(result.rejections) == ["model_int8.tflite"]
    assert "below the Keras model's, and the limit is 0.01" in result.rejections["model_int8.tflite"]


@pytest.mark.parametrize("file_name", ["model_int8.tflite", "model.onnx"])
def test_export_command_does_not_overwrite_existing_file(tmp_path, file_name):
    build_red_channel_model().save(tmp_path / "red.keras")
    existing_path = tmp_path / file_name
    existing_path.write_text("previous export")
    result = run_cli("export", tmp_path / "red.keras", "--onnx", "--out", tmp_path)
    assert result.exit_code == 2
    assert "already exists" in result.stderr
    assert existing_path.read_text() == "previous export"


def test_export_command_reads_dataset_in_format_of_run(tmp_path, fire_image):
    data_directory = tmp_path / "data"
    for split in "train", "val":
        for class_name, image in ("fire", fire_image), ("no_fire", fire_image[..., ::-1]):
            (data_directory / split / class_name).mkdir(parents=True)
            Image.fromarray(image).save(data_directory / split / class_name / "image.png")
    (data_directory / "index.csv").write_text("not an index, but detection takes it for one")
    build_red_channel_model().save(tmp_path / "model.keras")
    write_settings(tmp_path, SegmenterExperiment(), [], str(data_directory), "class-directories")

    assert "has no header" in run_cli("export", tmp_path, "--data", data_directory).stderr
    assert run_cli("export", tmp_path).exit_code == 0


def test_export_command_selects_thresholds_again_on_flight_data(tmp_path, fire_image):
    for split in "train", "val":
        for class_name, image in ("fire", fire_image), ("no_fire", fire_image[..., ::-1]):
            (tmp_path / "data" / split / class_name).mkdir(parents=True)
            Image.fromarray(image).save(tmp_path / "data" / split / class_name / "image.png")
    roof = np.zeros((256, 256, 3), np.uint8)
    roof[64:160, 64:160, 0] = 170  # The model's probability is 0.88.
    (tmp_path / "flight/no_fire").mkdir(parents=True)
    Image.fromarray(roof).save(tmp_path / "flight/no_fire/roof.png")
    (tmp_path / "flight/no_fire/truncated.jpg").write_bytes(b"\xff\xd8")
    build_red_channel_model().save(tmp_path / "red.keras")
    data = ("--data", tmp_path / "data")
    assert run_cli("export", tmp_path / "red.keras", *data, "--out", tmp_path / "first").exit_code == 0

    result = run_cli(
        "export", tmp_path / "first", *data, "--flight-data", tmp_path / "flight", "--out", tmp_path / "second"
    )

    assert result.exit_code == 1
    assert "truncated.jpg" in result.stderr
    assert "(was 0.80)" in result.stdout
    first, second = (Detector(tmp_path / name, check_quality=False) for name in ("first", "second"))
    assert first.detect(roof)
    assert not second.detect(roof)
    assert second.detect(fire_image)


def test_export_model_reports_ops_that_no_format_has(tmp_path, synthetic_dataset_directory):
    model = build_red_channel_model()
    model = keras.Model(model.input, keras.ops.sigmoid(keras.ops.erfinv(model.output / 2)))
    examples = read_csv_index(synthetic_dataset_directory)[:2]
    metadata = ModelMetadata(name="test", input_px=64)

    result = exporter.export_model(model, metadata, examples, examples, tmp_path, include_onnx=True)

    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]
    assert result.rejections["model_int8.tflite"].endswith("LiteRT cannot convert the model: it lacks the ops Erfinv")
    assert result.rejections["model.onnx"].endswith("tf2onnx cannot convert the ops Erfinv")
