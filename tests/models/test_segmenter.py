import keras
import numpy as np
import pytest
from scipy.special import expit

from firenet_tf.config.loader import load_experiment
from firenet_tf.config.models import EncoderConfig, SegmenterConfig
from firenet_tf.models import build_segmenter
from firenet_tf.models.segmenter.decoder import apply_attention_gate

SHALLOW_ENCODER = EncoderConfig(blocks=(1, 1, 1, 1, 1, 1))


@pytest.fixture(scope="module")
def default_layer_names():
    return {layer.name for layer in build_segmenter(SegmenterConfig(encoder=SHALLOW_ENCODER)).layers}


@pytest.mark.parametrize(
    ("option", "layer_name"),
    [
        ("bidirectional_fpn", "pyramid_up0"),
        ("attention_gates", "decoder03_gate_psi"),
        ("nested_decoder", "decoder01_up"),
        ("detail_branch", "detail_patches"),
        ("separable_convs", "decoder03_depthwise"),
        ("downsample_input", "halve"),
    ],
)
def test_segmenter_omits_disabled_component(option, layer_name, default_layer_names):
    model = build_segmenter(SegmenterConfig(encoder=SHALLOW_ENCODER, **{option: False}))
    assert layer_name in default_layer_names
    assert layer_name not in {layer.name for layer in model.layers}
    assert model(np.zeros((1, 64, 64, 3))).shape == (1, 16, 16, 2)


def test_paper_segmenter_has_published_size():
    model = build_segmenter(load_experiment("seg_512_paper").model)
    assert 15e6 < model.count_params() < 20e6
    assert model.get_layer("pyramid0_conv").filters == 256


def test_attention_gate_matches_equation(rng):
    inputs = [keras.Input((3, 3, 4)), keras.Input((3, 3, 2))]
    model = keras.Model(inputs, apply_attention_gate(*inputs, "gate"))
    weights = [rng.normal(size=weight.shape) for weight in model.weights]
    model.set_weights(weights)
    joint_kernel, joint_bias, psi_kernel, psi_bias = weights
    skip = rng.normal(size=(1, 3, 3, 4))
    gate = rng.normal(size=(1, 3, 3, 2))

    hidden = np.maximum(skip @ joint_kernel[0, 0, :4] + gate @ joint_kernel[0, 0, 4:] + joint_bias, 0)
    expected = skip * expit(hidden @ psi_kernel[0, 0] + psi_bias)
    np.testing.assert_allclose(model([skip, gate]), expected, atol=1e-5)
