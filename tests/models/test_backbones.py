import keras
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from firenet_tf import InputError
from firenet_tf.config.models import EncoderConfig
from firenet_tf.data.synthetic import generate_scene
from firenet_tf.models.backbones import apply_encoder
from firenet_tf.models.backbones.timm_weights import build_pretrained_encoder, download_state_dict
from firenet_tf.models.backbones.weight_transfer import transfer_weights


@pytest.fixture(scope="module")
def pretrained_efficientnet():
    try:
        return build_pretrained_encoder("b0", download_state_dict("b0"))
    except InputError:
        pytest.skip("the Hugging Face Hub is unreachable")


@pytest.fixture
def reference_images():
    """The input (1, 64, 64, 3) for which the expected values were computed with timm."""
    y, x = np.mgrid[:64, :64]
    return np.stack([4 * x, 4 * y, x * y % 256], axis=-1)[None].astype(np.float32)


def test_encoder_outputs_strides_4_8_16_32():
    feature_maps = apply_encoder(keras.Input((256, 256, 3)), EncoderConfig(blocks=(1, 1, 1, 1, 1, 1)))
    shapes = [feature_map.shape[1:] for feature_map in feature_maps]
    assert shapes == [(64, 64, 32), (32, 32, 48), (16, 16, 112), (8, 8, 192)]


def test_pretrained_efficientnet_matches_timm(pretrained_efficientnet, reference_images):
    features = pretrained_efficientnet(reference_images)[-1]
    # The last block of timm 1.1.0, with the stem padded with black as it is here.
    expected = [1.205, -13.733, -5.378, 2.123, 7.811, -7.964]
    np.testing.assert_allclose(features[0, 1, 0, :6], expected, atol=5e-3)


def test_pretrained_resnet_matches_timm(reference_images):
    try:  # ResNet-50 is a smaller download, and differs from ResNet-101 only in its depths.
        state_dict = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    except OSError:
        pytest.skip("the Hugging Face Hub is unreachable")
    resnet = build_pretrained_encoder("resnet101", state_dict, depths=(3, 4, 6, 3))
    channel_maxima = np.max(resnet(reference_images)[-1], axis=(0, 1, 2))
    np.testing.assert_allclose(channel_maxima[[1815, 2014, 926, 93]], [19.711, 13.205, 12.089, 12.019], atol=5e-3)


def test_transfer_weights_preserves_features_without_squeeze_excite(pretrained_efficientnet, rng):
    images = np.stack([generate_scene(rng, True)[0][::3, ::4] for _ in range(72)])
    held_out_images = images[:8].astype(np.float32)
    inputs = keras.Input((None, None, 3))
    model = keras.Model(inputs, apply_encoder(inputs, EncoderConfig(blocks=(1, 2, 2, 3, 5, 1), bn_folded_stages=2)))

    transfer_weights(pretrained_efficientnet, model, images[8:])

    actual = model(held_out_images)[2].numpy()
    expected = pretrained_efficientnet(held_out_images)[2].numpy()
    assert np.mean((actual - expected) ** 2) < 0.3 * expected.var(axis=(0, 1, 2)).mean()
