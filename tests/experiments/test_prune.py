import keras
import numpy as np
import pytest

from experiments import prune
from firenet_tf import InputError
from firenet_tf.config.models import EncoderConfig, SegmenterConfig
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models import build_segmenter
from firenet_tf.models.loading import load_keras_model
from tests.helpers.training_runs import extract_format_v1_files


@pytest.fixture
def model():
    """Two convolutions. The last two of the first one's four channels are multiples of the other two."""
    keras.utils.set_random_seed(0)
    producer = keras.layers.Conv2D(4, 1, activation="relu")
    consumer = keras.layers.Conv2D(2, 3)
    model = keras.Sequential([keras.Input((8, 8, 2)), producer, consumer])
    producer.set_weights([np.reshape([[1, 0, 2, 0], [0, 1, 0, 3]], (1, 1, 2, 4)), np.array([0.5, 0.1, 1.0, 0.3])])
    return model


def count_nonzero_channels(layer):
    return int(np.any(layer.kernel.numpy(), axis=(0, 1, 2)).sum())


def test_prune_channels_removes_redundant_channels_without_changing_output(model, rng):
    producer, consumer = model.layers
    inputs = rng.normal(size=(4, 8, 8, 2)).astype(np.float32)
    expected = model(inputs).numpy()
    lost_fraction = prune.prune_channels(producer, consumer, producer(inputs).numpy().reshape(-1, 4), 2)
    assert count_nonzero_channels(producer) == 2
    assert np.count_nonzero(producer.bias) == 2
    assert lost_fraction == pytest.approx(0, abs=1e-6)
    assert model(inputs).numpy() == pytest.approx(expected, abs=1e-4)


def test_prune_channels_preserves_mean_output(model, rng):
    producer, consumer = model.layers
    pixels = rng.normal(size=(50, 1, 1, 2)).astype(np.float32)
    inputs = np.tile(pixels, (1, 8, 8, 1))
    expected_mean = model(inputs).numpy().mean((0, 1, 2))
    assert prune.prune_channels(producer, consumer, producer(pixels).numpy().reshape(-1, 4), 1) > 0.01
    assert model(inputs).numpy().mean((0, 1, 2)) == pytest.approx(expected_mean, abs=1e-4)


def test_equalize_layers_matches_kernel_scales_without_changing_output(model, rng):
    producer, consumer = model.layers
    inputs = rng.normal(size=(4, 8, 8, 2)).astype(np.float32)
    expected = model(inputs).numpy()
    prune.equalize_layers(producer, consumer)
    assert producer.kernel.numpy().std() == pytest.approx(consumer.kernel.numpy().std(), rel=1e-4)
    assert model(inputs).numpy() == pytest.approx(expected, abs=1e-4)


def test_main_writes_pruned_model_with_metadata(synthetic_dataset_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(prune, "CALIBRATION_IMAGE_COUNT", 8)
    keras.utils.set_random_seed(0)
    encoder = EncoderConfig(blocks=(1, 2, 2, 1, 1, 1), relu_stages=3, bn_folded_stages=6)
    build_segmenter(SegmenterConfig(encoder=encoder, nested_decoder=False)).save(tmp_path / "base.keras")
    ModelMetadata(name="base", input_px=256).append_to(tmp_path / "base.keras")
    prune.main(tmp_path / "base.keras", str(synthetic_dataset_directory), tmp_path / "pruned.keras")
    pruned_model = load_keras_model(tmp_path / "pruned.keras")
    layers = map(pruned_model.get_layer, ["conv_stem", "blocks.1.1.conv_exp", "blocks.2.1.conv_exp"])
    assert [count_nonzero_channels(layer) for layer in layers] == [16, 64, 128]
    assert ModelMetadata.read_from(tmp_path / "pruned.keras").name == "base"
    with pytest.raises(InputError, match=r"new \.keras file"):
        prune.main(tmp_path / "base.keras", str(synthetic_dataset_directory), tmp_path / "pruned.keras")


def test_main_rejects_other_architecture(tmp_path):
    extract_format_v1_files(tmp_path)
    with pytest.raises(InputError, match="encoder stages of seg_512"):
        prune.main(tmp_path / "model", str(tmp_path / "data"), tmp_path / "pruned.keras")
