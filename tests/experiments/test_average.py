import numpy as np
import pytest

from experiments.average import average_weights, main
from firenet_tf import InputError
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models.loading import load_keras_model
from tests.helpers.training_runs import extract_format_v1_files


def test_average_weights_computes_elementwise_mean():
    kernel, bias = average_weights([[np.float32([1, 2]), np.float32([0])], [np.float32([3, 6]), np.float32([1])]])
    assert kernel.tolist() == [2, 4]
    assert bias.tolist() == [0.5]


@pytest.mark.parametrize("other_weights", [[np.zeros(3)], [np.zeros(2), np.zeros(2)]])
def test_average_weights_rejects_different_architectures(other_weights):
    with pytest.raises(InputError, match="different architectures"):
        average_weights([[np.zeros(2)], other_weights])


def test_main_exports_averaged_model(tmp_path):
    extract_format_v1_files(tmp_path)
    model_paths = [tmp_path / "first.keras", tmp_path / "second.keras"]
    model = load_keras_model(tmp_path / "model/model.keras")
    for path, bias in zip(model_paths, (-4, -6), strict=True):
        model.get_layer("logits").bias.assign(np.full(2, bias))
        model.save(path)
        ModelMetadata(name=path.stem, input_px=64).append_to(path)
    main(model_paths, str(tmp_path / "data"), tmp_path / "average")
    averaged_model = load_keras_model(tmp_path / "average/model.keras")
    assert averaged_model.get_layer("logits").bias.numpy().tolist() == [-5, -5]
    assert ModelMetadata.read_from(tmp_path / "average/model_int8.tflite").name == "second"
