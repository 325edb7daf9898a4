from pathlib import Path

import cv2
import numpy as np

from firenet_tf.data.deduplication import cluster_duplicates, compute_dct_descriptor
from tests.data.helpers import generate_texture


def compute_cluster_ids(images_by_name):
    descriptors = np.stack([compute_dct_descriptor(image) for image in images_by_name.values()])
    return cluster_duplicates(descriptors, list(map(Path, images_by_name))).tolist()


def test_cluster_duplicates_links_transformed_copies(rng):
    original = generate_texture(rng)
    images = {
        "original": original,
        "unrelated": generate_texture(rng),
        "resized_and_darkened": cv2.resize(original, (400, 300)) // 2,
        "shifted": np.roll(original, 1, 1),
        "flipped": original[:, ::-1],
    }
    assert compute_cluster_ids(images) == [0, 1, 0, 0, 0]


def test_cluster_duplicates_links_roboflow_copies_by_name(rng):
    images = {name: generate_texture(rng) for name in ("y_jpg.rf.0a.jpg", "x_jpg.rf.1f.jpg", "x_jpg.rf.2e.jpg")}
    assert compute_cluster_ids(images) == [0, 1, 1]
