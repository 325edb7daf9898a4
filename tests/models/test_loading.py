import io
import zipfile

import h5py
import keras
import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.config.loader import list_experiment_names, load_experiment
from firenet_tf.config.models import SegmenterConfig
from firenet_tf.models import VaeGan, build_segmenter
from firenet_tf.models.classifier.model import build_classifier, build_feature_model
from firenet_tf.models.loading import load_keras_model
from firenet_tf.models.mask_rcnn.head import InstanceHead
from firenet_tf.presets import KERAS_FILE, resolve_model_path

EXPERIMENT_NAMES_BY_CONFIG = {load_experiment(name).model: name for name in reversed(list_experiment_names())}
"""One experiment for each distinct architecture."""
KERNEL = np.full((4, 2), 1.25, np.float32)


@pytest.fixture
def model_path(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, use_bias=False)])
    model.set_weights([KERNEL])
    model.save(tmp_path / "model.keras")
    return tmp_path / "model.keras"


@pytest.mark.parametrize("config", EXPERIMENT_NAMES_BY_CONFIG, ids=EXPERIMENT_NAMES_BY_CONFIG.values())
def test_experiment_model_saves_and_reloads(tmp_path, rng, config):
    if config.encoder.blocks is None:  # One block per stage keeps the test fast.
        shallow_encoder = config.encoder.model_copy(update={"blocks": (1,) * len(config.encoder.depths)})
        config = config.model_copy(update={"encoder": shallow_encoder})
    is_classifier = not isinstance(config, SegmenterConfig)
    if is_classifier:
        model = build_classifier(build_feature_model(config), VaeGan())
        expected_shape = (2, 2)
    else:
        model = build_segmenter(config)
        expected_shape = (2, 16, 790) if config.instances else (2, 18, 32, 2)
    images = rng.uniform(0, 255, (2, 70, 128, 3))

    model.save(tmp_path / "model.keras")
    outputs = model(images)

    assert outputs.shape == expected_shape
    np.testing.assert_array_equal(load_keras_model(tmp_path / "model.keras")(images), outputs)
    has_squeeze_excite = any(".se." in layer.name for layer in model.layers)
    assert has_squeeze_excite == is_classifier
    assert all(layer.synchronized for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization))


@pytest.mark.parametrize(("preset", "expected_shape"), [("seg_512", (1, 32, 32, 2)), ("cls_250", (1, 2))])
def test_load_keras_model_opens_bundled_model(preset, expected_shape):
    model = load_keras_model(resolve_model_path(preset, KERAS_FILE))
    assert model(np.zeros((1, 128, 128, 3))).shape == expected_shape


def test_instance_head_keeps_stored_weight_keys(tmp_path):
    """No bundled model has an instance head, so only this test detects a rename that breaks users' files."""
    images = keras.Input((64, 64, 3), batch_size=1)
    head = InstanceHead(width=4, anchor_px=8, proposals=16, stride=4)
    keras.Model(images, head([keras.layers.AveragePooling2D(4)(images)], images)).save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        weights_file = io.BytesIO(archive.read("model.weights.h5"))
    with h5py.File(weights_file) as weights:
        assert {"proposer", "judge", "outliner"} <= set(weights["layers/instance_head"])


def test_load_keras_model_rejects_corrupt_weights(model_path):
    content = bytearray(model_path.read_bytes())
    content[content.index(KERNEL.tobytes())] ^= 1
    model_path.write_bytes(content)
    with pytest.raises(InputError, match=r"is corrupt: model\.weights\.h5 fails its CRC-32 check"):
        load_keras_model(model_path)


def test_load_keras_model_names_unregistered_layer_class(tmp_path):
    class UnregisteredLayer(keras.layers.Identity):
        pass

    images = keras.Input((4,))
    keras.Model(images, UnregisteredLayer()(images)).save(tmp_path / "model.keras")
    with pytest.raises(InputError, match="Could not locate class 'UnregisteredLayer'") as raised:
        load_keras_model(tmp_path / "model.keras")
    assert "class_name" not in str(raised.value)


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_load_keras_model_rejects_truncated_archive(model_path, kept_fraction):
    content = model_path.read_bytes()
    model_path.write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(InputError, match="truncated, corrupt or not a ZIP archive"):
        load_keras_model(model_path)


@pytest.mark.parametrize(
    ("file_name", "message"), [("model.h5", "not a .keras file"), ("absent.keras", "No such file")]
)
def test_load_keras_model_rejects_invalid_path(tmp_path, file_name, message):
    with pytest.raises(InputError, match=message):
        load_keras_model(tmp_path / file_name)
