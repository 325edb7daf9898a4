import re

import keras
import keras_hub
import numpy as np
import pytest
from keras import layers

from firenet_tf import InputError
from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.onnx_model import OnnxRunner, convert_to_onnx
from firenet_tf.inference.runtime import LiteRTSession
from firenet_tf.losses import SegmentationLoss
from firenet_tf.metadata import ModelMetadata
from firenet_tf.models import SegmenterConfig, build_segmenter
from firenet_tf.models.backbones import apply_custom_backbone
from firenet_tf.models.loading import load_keras_model
from tests.helpers.predict_runs import PROJECT_ROOT

SMALL_CONFIG = SegmenterConfig(
    nested_decoder=False, bidirectional_fpn=False, attention_gates=False, detail_branch=False, separable_convs=False
)


def build_feature_maps(size_px=None, padding="same"):
    """Return an input and five maps. The one at the stride 2ⁿ has n channels."""
    feature_maps = [keras.Input((size_px, size_px, 3))]
    for filters in range(1, 6):
        feature_maps.append(layers.Conv2D(filters, 3, strides=2, padding=padding)(feature_maps[-1]))
    return feature_maps


def build_functional_backbone(**options):
    images, *feature_maps = build_feature_maps(**options)
    return keras.Model(images, [*reversed(feature_maps), layers.GlobalAveragePooling2D()(feature_maps[-1])])


def build_backbone_with_pyramid_attribute():
    images, *feature_maps = build_feature_maps()
    backbone = keras.Model(images, feature_maps[-1])
    backbone.pyramid_outputs = {f"P{level}": output for level, output in enumerate(feature_maps, 1)}
    return backbone


@keras.saving.register_keras_serializable("tests")
class SubclassedBackbone(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.convolutions = [layers.Conv2D(filters, 2, strides=2) for filters in range(1, 6)]

    def call(self, x):
        outputs = {}
        for index, convolution in enumerate(self.convolutions):
            x = convolution(x)
            outputs[f"stage{index}"] = x
        return outputs


def build_resnet():
    return keras_hub.models.ResNetBackbone([64], [7], [64, 8, 8, 8], [1] * 4, [1, 2, 2, 2], "basic_block")


def build_mix_transformer():
    """Its input size is fixed, and its inner layers cannot be deserialized."""
    return keras_hub.models.MiTBackbone(
        layerwise_depths=[1] * 4,
        num_layers=4,
        layerwise_num_heads=[1] * 4,
        layerwise_sr_ratios=[2, 1, 1, 1],
        max_drop_path_rate=0.1,
        layerwise_patch_sizes=[7, 3, 3, 3],
        layerwise_strides=[4, 2, 2, 2],
        image_shape=(96, 96, 3),
        hidden_dims=[4] * 4,
    )


@pytest.mark.filterwarnings("ignore:`build\\(\\)` was called")
@pytest.mark.parametrize(
    "build_backbone",
    [
        build_functional_backbone,
        build_backbone_with_pyramid_attribute,
        SubclassedBackbone,
        pytest.param(lambda: build_functional_backbone(size_px=96), id="fixed_size"),
        pytest.param(lambda: build_functional_backbone(padding="valid"), id="valid_padding"),
    ],
)
def test_apply_custom_backbone_selects_maps_by_stride_and_reloads(build_backbone, rng, tmp_path):
    inputs = keras.Input((None, None, 3))
    model = keras.Model(inputs, apply_custom_backbone(inputs, build_backbone()))
    images = rng.uniform(size=(1, 64, 128, 3))
    outputs = model(images)
    model.save(tmp_path / "model.keras")

    assert [output.shape[1:] for output in outputs] == [(16, 32, 2), (8, 16, 3), (4, 8, 4), (2, 4, 5)]
    np.testing.assert_array_equal(load_keras_model(tmp_path / "model.keras")(images)[-1], outputs[-1])


def test_build_segmenter_rejects_backbone_without_pyramid():
    images, *feature_maps = build_feature_maps()
    with pytest.raises(InputError, match=r"strides \(4, 8, 16, 32\), but it has only \[16, 32\]"):
        build_segmenter(SMALL_CONFIG, backbone=keras.Model(images, feature_maps[-2:]))


def test_build_segmenter_rejects_grayscale_backbone():
    with pytest.raises(InputError, match=r"one input of shape \(N, H, W, 3\)"):
        build_segmenter(SMALL_CONFIG, backbone=keras.Sequential([keras.Input((None, None, 1)), layers.Identity()]))


@pytest.mark.filterwarnings("ignore:`build\\(\\)` was called")
def test_segmenter_with_keras_hub_backbone_trains_reloads_and_exports(rng, tmp_path):
    keras.utils.set_random_seed(0)
    backbone = build_mix_transformer()
    model = build_segmenter(SMALL_CONFIG, backbone=backbone)
    initial_kernel = backbone.weights[0].numpy()
    images = rng.integers(0, 256, (2, 64, 64, 3), np.uint8)
    model.compile("sgd", SegmentationLoss(), run_eagerly=True)
    model.train_on_batch(images, np.ones((2, 16, 16, 2)))
    model.save(tmp_path / "model.keras")
    expected = model(images)[0]

    loaded = load_keras_model(tmp_path / "model.keras")

    assert not np.array_equal(backbone.weights[0], initial_kernel)
    np.testing.assert_array_equal(loaded(images)[0], expected)
    metadata = ModelMetadata(name="test", input_px=64)
    for runner in LiteRTSession(convert_to_litert(loaded, 64)), OnnxRunner(convert_to_onnx(loaded, metadata), metadata):
        np.testing.assert_allclose(runner(images[0]), expected, atol=1e-4)


def test_documented_keras_hub_example_normalizes_and_reloads(rng, tmp_path, monkeypatch):
    backbone = build_resnet()
    converter = keras_hub.layers.ResNetImageConverter(image_size=(224, 224), scale=[0.01] * 3, offset=[-1, -2, -3])
    monkeypatch.setattr(keras_hub.models.Backbone, "from_preset", lambda _name: backbone)
    monkeypatch.setattr(keras_hub.layers.ImageConverter, "from_preset", lambda _name: converter)
    examples = re.findall(r"```python\n(.*?)```", (PROJECT_ROOT / "docs/keras.md").read_text(), re.DOTALL)
    variables = {}
    exec(next(example for example in examples if "keras_hub" in example), variables)
    images = rng.uniform(0, 255, (1, 64, 64, 3)).astype(np.float32)
    variables["model"].save(tmp_path / "model.keras")

    loaded = load_keras_model(tmp_path / "model.keras")

    expected = backbone(images * 0.01 - np.float32([1, 2, 3]))
    np.testing.assert_allclose(loaded.get_layer("backbone")(images)[-1], expected, atol=1e-4)
    np.testing.assert_array_equal(loaded(images), variables["model"](images))
