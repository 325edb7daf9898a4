"""Near-duplicate detection by DCT descriptors: copies, mirror images and adjacent video frames."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from firenet_tf.imaging.resize import resize_image
from firenet_tf.utils.typing import FloatArray, ImageArray

THUMBNAIL_PX = 64
DCT_SIZE = 14
"""A descriptor has the lowest `DCT_SIZE` × `DCT_SIZE` frequencies."""
DUPLICATE_THRESHOLD = 0.62
"""The minimum similarity of near-duplicates. In the public dataset, no pair from different sources exceeds 0.6."""
BATCH_SIZE = 512
"""The rows of the similarity matrix that are in memory at once."""

_Y_FREQUENCIES, _X_FREQUENCIES = np.mgrid[:DCT_SIZE, :DCT_SIZE]
# Low frequencies get low weights, and horizontal bands lower still: many unrelated images share sky above ground.
_WEIGHTS = (np.hypot(_Y_FREQUENCIES, _X_FREQUENCIES) * np.where(_X_FREQUENCIES, 1, 0.25)).astype(np.float32)
# A horizontal flip negates the coefficients of odd horizontal frequencies.
_FLIP_SIGNS = ((-1.0) ** _X_FREQUENCIES).astype(np.float32).ravel()
_ROBOFLOW_STEM = re.compile(r"(?P<original>.+)\.rf\.\w+")


def compute_dct_descriptor(image: ImageArray) -> FloatArray:
    """Return a unit vector (`DCT_SIZE`²,) for `image` (H, W, 3) that is robust to size, compression and exposure."""
    gray = cv2.cvtColor(resize_image(image, THUMBNAIL_PX, THUMBNAIL_PX), cv2.COLOR_RGB2GRAY).astype(np.float32)
    coefficients = (cv2.dct(gray)[:DCT_SIZE, :DCT_SIZE] * _WEIGHTS).ravel()
    coefficients = np.sign(coefficients) * np.sqrt(np.abs(coefficients))
    return coefficients / (np.linalg.norm(coefficients) + 1e-6)


def compute_similarity_rows(queries: FloatArray, references: FloatArray) -> Iterator[FloatArray]:
    """Yield the cosine similarities (M,) of each of the descriptors `queries` (N, D) to `references` (M, D).

    Each is the maximum over the query and its horizontal flip.
    """
    for start in range(0, len(queries), BATCH_SIZE):
        batch = queries[start : start + BATCH_SIZE]
        yield from np.maximum(batch @ references.T, (batch * _FLIP_SIGNS) @ references.T)


def cluster_duplicates(descriptors: FloatArray, image_paths: Sequence[Path]) -> NDArray[np.intp]:
    """Cluster near-duplicates by single linkage. Return (N,): for each image, the lowest index in its cluster."""
    first_indices: dict[str, int] = {}
    original_names = map(_get_original_name, image_paths)
    cluster_ids = np.array([first_indices.setdefault(name, index) for index, name in enumerate(original_names)])
    for index, similarities in enumerate(compute_similarity_rows(descriptors, descriptors)):
        linked_ids = np.union1d(cluster_ids[similarities >= DUPLICATE_THRESHOLD], cluster_ids[index])
        if len(linked_ids) > 1:
            cluster_ids[np.isin(cluster_ids, linked_ids)] = linked_ids[0]
    return cluster_ids


def _get_original_name(path: Path) -> str:
    """Return ORIGINAL for an augmented copy that Roboflow named ORIGINAL.rf.HASH, and otherwise the full path."""
    match = _ROBOFLOW_STEM.fullmatch(path.stem)
    return match["original"] if match else str(path)
