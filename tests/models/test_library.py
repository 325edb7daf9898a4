import re

import keras
import numpy as np
import pytest

from firenet_tf import Detector, InputError
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models import load_preset
from tests.helpers.flight_data import generate_ground_image
from tests.helpers.keras_models import build_red_channel_model
from tests.helpers.predict_runs import PROJECT_ROOT
from tests.helpers.stubs import run_cli


def test_documented_example_trains_with_compile_and_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.search(r"```python\n(.*?)```", (PROJECT_ROOT / "docs/keras.md").read_text(), re.DOTALL)[1]
    variables = {}
    exec(example.replace("input_px=256", "input_px=128").replace("steps_per_epoch=20", "steps_per_epoch=2"), variables)
    assert variables["history"].history["val_mean_dice"][0] > 0.2
    assert not np.array_equal(variables["model"].weights[-1], load_preset("seg_512").weights[-1])
    assert keras.saving.load_model("tuned.keras").loss.name == "segmentation_loss"


def test_saved_keras_model_is_detected_with_evaluated_and_exported(tmp_path, synthetic_dataset_directory):
    path = tmp_path / "red.keras"
    build_red_channel_model().save(path)
    image = generate_ground_image(320, 240, (160, 120, 30))
    data = "--data", synthetic_dataset_directory
    assert run_cli("evaluate", "--model", path, *data).exit_code == 0
    assert run_cli("export", path, *data, "--out", tmp_path / "exported").exit_code == 0
    assert ModelMetadata.read_from(tmp_path / "exported/model.keras").licence.startswith("That of its training data")
    for model in path, tmp_path / "exported":
        assert Detector(model, tiles=False).detect(image).mask("fire").sum() == pytest.approx(np.pi * 30**2, rel=0.5)


@pytest.mark.parametrize(("options", "expected"), [({"stride": 2}, "32, 32, 2"), ({"activation": None}, "sigmoid")])
def test_detector_rejects_a_keras_model_with_another_output(tmp_path, options, expected):
    build_red_channel_model(**options).save(tmp_path / "other.keras")
    with pytest.raises(InputError, match=expected):
        Detector(tmp_path / "other.keras")


def test_load_preset_names_the_choices():
    with pytest.raises(InputError, match="cls_250, seg_512"):
        load_preset("../seg_512")
