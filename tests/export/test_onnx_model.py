import json
import re
import sys

import keras
import numpy as np
import onnx
import pytest
from PIL import Image

from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.export import onnx_model
from firenet_tf.export.conversion import ConversionError, convert_to_litert
from firenet_tf.export.exporter import export_model
from firenet_tf.export.onnx_model import OnnxRunner, convert_to_onnx
from firenet_tf.metadata import ModelMetadata, Thresholds
from firenet_tf.models import LstmExtractor, VaeGan
from firenet_tf.models.mask_rcnn.head import InstanceHead
from tests.helpers.flight_data import generate_ground_image
from tests.helpers.keras_models import build_red_channel_model
from tests.helpers.predict_runs import PROJECT_ROOT
from tests.helpers.stubs import run_cli

METADATA = ModelMetadata(name="test", input_px=64)


def apply_classifier_head(features, _images):
    vectors, _ = LstmExtractor(depth=1, units=3)(keras.layers.MaxPooling2D(4)(features))
    return VaeGan({"width": 4})(vectors)


def apply_instance_head(features, images):
    return InstanceHead(width=4, anchor_px=8, proposals=16, stride=8)([features], images)


def apply_grouped_convolution(features, _images):
    return keras.layers.Conv2D(4, 3, groups=2)(features)


def test_export_command_writes_onnx_file_that_documented_example_runs(
    tmp_path, synthetic_dataset_directory, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    build_red_channel_model().save("red.keras")
    Image.fromarray(generate_ground_image(320, 320, (160, 160, 80))).save("photo.jpg")

    result = run_cli("export", "red.keras", "--onnx", "--data", synthetic_dataset_directory, "--out", "exported")

    assert result.exit_code == 0
    summaries = dict(line.split(" on val: ") for line in result.stdout.splitlines())
    assert summaries["exported/model.onnx"] == summaries["exported/model.keras"]
    onnx.checker.check_model("exported/model.onnx", full_check=True)
    examples = re.findall(r"```python\n(.*?)```", (PROJECT_ROOT / "docs/keras.md").read_text(), re.DOTALL)
    variables = {}
    exec(next(example for example in examples if "onnxruntime" in example), variables)
    assert variables["fire_mask"].mean() == pytest.approx(np.pi / 16, rel=0.3)
    litert_metadata = ModelMetadata.read_from(tmp_path / "exported/model_int8.tflite")
    assert variables["metadata"] == json.loads(litert_metadata.model_dump_json()) | {"sha256": None}


@pytest.mark.parametrize("apply_head", [apply_classifier_head, apply_instance_head, apply_grouped_convolution])
def test_convert_to_onnx_preserves_output(apply_head, rng):
    keras.utils.set_random_seed(0)
    images = keras.Input((64, 64, 3), batch_size=1)
    model = keras.Model(images, apply_head(keras.layers.Conv2D(4, 8, strides=8)(images / 64), images))
    image = rng.integers(0, 256, (64, 64, 3), np.uint8)
    actual = OnnxRunner(convert_to_onnx(model, METADATA), METADATA)(image)
    np.testing.assert_allclose(actual, model(image[None])[0], atol=1e-4)


def test_export_model_rejects_inaccurate_onnx_file(tmp_path, synthetic_dataset_directory, monkeypatch):
    all_negative_model = build_red_channel_model()
    all_negative_model.layers[-1].bias.assign([-50, -50])
    monkeypatch.setattr(onnx_model, "convert_to_onnx", lambda *_: convert_to_onnx(all_negative_model, METADATA))
    examples = read_csv_index(synthetic_dataset_directory)[:8]

    result = export_model(build_red_channel_model(), METADATA, examples, examples, tmp_path, include_onnx=True)

    assert "below the Keras model's, and the limit is 0.01" in result.rejections["model.onnx"]
    assert not (tmp_path / "model.onnx").exists()


def test_export_model_scores_onnx_file_without_second_stage(tmp_path, synthetic_dataset_directory):
    rejecting_model = build_red_channel_model()
    rejecting_model.layers[-1].bias.assign([-50, -50])
    thresholds = dict.fromkeys(("fire", "smoke"), Thresholds(second_stage_weight=1))
    cascade = {"second_stage": convert_to_litert(rejecting_model, 64), "thresholds": thresholds}
    examples = read_csv_index(synthetic_dataset_directory)[:8]

    result = export_model(
        build_red_channel_model(),
        METADATA.model_copy(update=cascade),
        examples,
        examples,
        tmp_path,
        keep_thresholds=True,
        include_onnx=True,
    )

    metrics = result.validation_metrics
    assert "model.onnx" not in result.rejections
    assert metrics["model.onnx"]["dice"]["fire"] > metrics["model.keras"]["dice"]["fire"] + 0.1


def test_onnx_runner_rejects_invalid_graph():
    invalid_model = onnx.load_from_string(convert_to_onnx(build_red_channel_model(), METADATA))
    invalid_model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.STRING
    with pytest.raises(ConversionError, match="ONNX Runtime cannot load it"):
        OnnxRunner(invalid_model.SerializeToString(), METADATA)


def test_export_command_names_missing_onnx_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    result = run_cli("export", "seg_512", "--onnx", "--out", tmp_path / "exported")
    assert result.exit_code == 2
    assert 'pip install ".[onnx]"' in result.stderr
    assert not (tmp_path / "exported").exists()
