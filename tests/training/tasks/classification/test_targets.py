from pathlib import Path

import numpy as np
import pytest

from firenet_tf.config.loader import load_experiment
from firenet_tf.data.augmentation.geometric import IGNORE_VALUE, IMAGE_LEVEL_POSITIVE
from firenet_tf.data.dataset import Dataset
from firenet_tf.data.formats.csv_index import read_csv_index
from firenet_tf.data.public.download import PUBLIC_INDEX
from firenet_tf.losses.classification import UNLABELED
from firenet_tf.training.splits import Splits
from firenet_tf.training.tasks.classification.targets import compute_crop_labels, select_subset


@pytest.mark.parametrize(
    ("fire_target", "smoke_target", "expected_label"),
    [
        (1, IGNORE_VALUE, 1),
        (IGNORE_VALUE, 1, 1),
        (IMAGE_LEVEL_POSITIVE, IGNORE_VALUE, 1),
        (0, 0, 0),
        (IGNORE_VALUE, 0, 0),
        (0, IGNORE_VALUE, UNLABELED),
        (0.25, 0, UNLABELED),  # An area of 4 target pixels.
    ],
)
def test_compute_crop_labels_follows_known_targets(fire_target, smoke_target, expected_label):
    targets = np.broadcast_to(np.float32([fire_target, smoke_target]), (1, 4, 4, 2))
    assert compute_crop_labels(targets)[0] == expected_label


def test_select_subset_gives_paper_counts_on_public_corpus():
    dataset = Dataset("index", read_csv_index(Path(), PUBLIC_INDEX))
    unlabeled = [example for example in dataset.examples if not example.annotation_types]
    splits = Splits(dataset.get_split("train"), dataset.get_split("val"), dataset.get_split("test"), unlabeled, [])
    subset = select_subset(splits, dataset, load_experiment("cls_250_paper").subset)
    assert (len(subset.train), len(subset.test), len(subset.unlabeled)) == (700, 300, 2000)
    assert sum(example.is_negative for example in subset.train) == 350
    assert not any(example.annotation_types for example in subset.unlabeled)
    assert {example.split for example in subset.unlabeled} == {"train"}
    assert not {example.image for example in subset.train} & {example.image for example in subset.unlabeled}
