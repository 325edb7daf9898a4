from itertools import groupby
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firenet_tf.data.dataset import NEGATIVE, Example
from firenet_tf.data.deduplication import compute_dct_descriptor
from firenet_tf.data.splits import split_train_val
from tests.data.helpers import generate_texture


def split_images(images, negative_count=0):
    """Return the indices of the train and val images, and the message. The first images are the negatives."""
    examples = [
        Example(Path(f"frame{index}.jpg"), "all", None, NEGATIVE if index < negative_count else {"fire": "yes"})
        for index in range(len(images))
    ]
    train, val, message = split_train_val(examples, np.stack([compute_dct_descriptor(image) for image in images]))
    return list(map(examples.index, train)), list(map(examples.index, val)), message


@given(st.lists(st.integers(0, 30), min_size=40, max_size=120).filter(lambda scene_ids: len(set(scene_ids)) > 15))
def test_split_keeps_duplicates_together(scene_ids):
    train, val, _ = split_images([generate_texture(np.random.default_rng(scene_id)) for scene_id in scene_ids])
    assert val
    assert sorted(train + val) == list(range(len(scene_ids)))
    assert {scene_ids[index] for index in train}.isdisjoint(scene_ids[index] for index in val)


def test_split_takes_stratified_contiguous_blocks(rng):
    _, val, _ = split_images([generate_texture(rng) for _ in range(120)], negative_count=30)
    assert len(val) == 120 // 5
    assert sum(index < 30 for index in val) == 30 // 5
    block_count = sum(is_val for is_val, _ in groupby(index in val for index in range(120)))
    assert block_count == 2 * 3


def test_split_divides_single_scene_with_gap(rng):
    panorama = generate_texture(rng, width=400)
    train, val, message = split_images([panorama[:, x : x + 128] for x in range(100)])
    assert val == list(range(80, 100))
    assert 60 < max(train) < 79
    assert "one scene" in message
