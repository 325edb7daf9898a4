from dataclasses import replace

import numpy as np
import pytest

from firenet_tf import InputError
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE
from firenet_tf.data.dataset import NEGATIVE, Example, Masks
from firenet_tf.data.pseudo_labels import HARD_EXAMPLES_FILE, PseudoLabels, hash_image
from firenet_tf.data.sampler import CropSampler
from tests.data.helpers import build_identity_config, write_png


@pytest.fixture
def gray_example(tmp_path):
    write_png(tmp_path / "gray.png", np.full((64, 64, 3), 99))
    return Example(tmp_path / "gray.png", "", "train", {})


@pytest.fixture
def black_example(tmp_path):
    write_png(tmp_path / "black.png", np.zeros((64, 64, 3)))
    return Example(tmp_path / "black.png", "", "train", NEGATIVE)


@pytest.fixture
def config(tmp_path, gray_example, black_example):
    """The gray image has smoke everywhere, and fire: certain at the left, uncertain at the center. Black is hard."""
    probabilities = np.full((16, 16, 3), (0, 255, 0))
    probabilities[:, :4, 0] = 255
    probabilities[:, 6:10, 0] = 120
    directory = tmp_path / "labels"
    write_png(directory / f"{hash_image(gray_example.image)}.png", probabilities)
    (directory / HARD_EXAMPLES_FILE).write_text(hash_image(black_example.image))
    return build_identity_config(model_labels=str(directory), hard_negatives=4)


def test_pseudo_labels_fill_confident_pixels(gray_example, config):
    sample = CropSampler([gray_example], 64, config, seed=0).sample(0, 64)
    assert sample.get_target("fire")[0, [1, 8, 14]].tolist() == [1, IGNORE_VALUE, 0]
    assert (sample.get_target("smoke") == 1).all()


@pytest.mark.parametrize(
    ("annotation_type", "masks"), [("mask", Masks(smoke=np.zeros((64, 64), bool))), ("no", Masks())]
)
def test_pseudo_labels_do_not_override_annotations(gray_example, config, annotation_type, masks):
    example = replace(gray_example, annotation_types={"smoke": annotation_type}, read_masks=lambda: masks)
    sample = CropSampler([example], 64, config, seed=0).sample(0, 64)
    assert sample.get_target("fire")[0, [1, 8, 14]].tolist() == [1, IGNORE_VALUE, 0]
    assert (sample.get_target("smoke") == 0).all()


def test_hard_example_is_sampled_by_its_weight(gray_example, black_example, config):
    sampler = CropSampler([gray_example, black_example], 64, config, seed=0)
    black_fraction = np.mean([not sampler.sample(index, 64).image.any() for index in range(300)])
    assert black_fraction == pytest.approx(4 / 5, abs=0.07)


def test_pseudo_labels_reject_incomplete_directory(tmp_path):
    with pytest.raises(InputError, match=r"has no hard\.txt"):
        PseudoLabels(tmp_path)
