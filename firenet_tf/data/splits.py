"""Subsets of examples: a validation split without leakage, and deterministic subsampling."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from firenet_tf.data.dataset import Example
from firenet_tf.data.deduplication import DUPLICATE_THRESHOLD, cluster_duplicates, compute_similarity_rows
from firenet_tf.utils.typing import BoolArray, FloatArray

VALIDATION_FRACTION = 0.2
BLOCK_COUNT = 3
"""The validation split consists of this many contiguous blocks per stratum."""
MAX_CLUSTER_FRACTION = 0.6
"""A cluster with a larger fraction of the images is divided, since the other split would be too small."""
MAX_DROPPED_FRACTION = 0.25
"""The maximum fraction of the training images that is dropped for being near-duplicates of validation images."""


def split_train_val(examples: Sequence[Example], descriptors: FloatArray) -> tuple[list[Example], list[Example], str]:
    """Split `examples`, whose DCT `descriptors` are (N, D). Return train, val, and a message for the user.

    The split is stratified by `is_negative`, and keeps clusters of near-duplicates together. Validation images are
    contiguous in file name order, since video frames stay correlated long after they stop being near-duplicates.
    """
    order = sorted(range(len(examples)), key=lambda index: _get_natural_sort_key(str(examples[index].image)))
    examples = [examples[index] for index in order]
    descriptors = descriptors[order]

    cluster_ids = cluster_duplicates(descriptors, [example.image for example in examples])
    is_in_dominant_cluster = np.bincount(cluster_ids)[cluster_ids] > MAX_CLUSTER_FRACTION * len(examples)
    has_dominant_cluster = is_in_dominant_cluster.any()
    cluster_ids = np.where(is_in_dominant_cluster, np.arange(len(examples)), cluster_ids)

    strata: dict[bool, dict[int, list[int]]] = {False: defaultdict(list), True: defaultdict(list)}
    for index, cluster_id in enumerate(cluster_ids):
        strata[examples[cluster_id].is_negative][cluster_id].append(index)
    block_count = 1 if has_dominant_cluster else BLOCK_COUNT
    is_val = np.zeros(len(examples), bool)
    for clusters in strata.values():
        is_val[_select_validation_indices(list(clusters.values()), block_count)] = True
    is_train = ~is_val

    val_count = is_val.sum()
    if has_dominant_cluster and val_count:
        message = f"There is no val split, and most images are one scene, so its last {val_count:,} are held out"
        is_leaked = _find_near_duplicates(descriptors, descriptors[is_val]) & is_train
        if is_leaked.sum() > MAX_DROPPED_FRACTION * is_train.sum():
            message += (
                ". They are near-duplicates of the training images, so the metrics will be optimistic; "
                "give a val split from another flight"
            )
        else:
            is_train &= ~is_leaked
            message += f", and {is_leaked.sum():,} near-duplicates of them are excluded from training"
    else:
        message = f"There is no val split, so {val_count:,} images are held out, with near-duplicates kept together"
    return list(compress(examples, is_train)), list(compress(examples, is_val)), message


def subsample(examples: Sequence[Example], max_count: int) -> list[Example]:
    """Return a fixed pseudo-random subset of at most `max_count` of `examples`, in their original order."""
    indices = np.random.default_rng(0).permutation(len(examples))[:max_count]
    return [examples[index] for index in sorted(indices)]


def _select_validation_indices(clusters: list[list[int]], block_count: int) -> list[int]:
    """Divide `clusters` into `block_count` sections, and return the example indices of the last clusters of each."""
    example_count = sum(map(len, clusters))
    selected: list[int] = []
    sections = np.array_split(np.arange(len(clusters)), block_count)
    for section_number, cluster_indices in enumerate(sections, 1):
        cumulative_quota = VALIDATION_FRACTION * example_count * section_number / block_count
        for cluster_index in cluster_indices[::-1]:
            cluster = clusters[cluster_index]
            if len(selected) + len(cluster) / 2 <= cumulative_quota:
                selected += cluster
    if not selected and len(clusters) > 1:
        return min(reversed(clusters), key=len)
    return selected


def _find_near_duplicates(queries: FloatArray, references: FloatArray) -> BoolArray:
    """Return (N,): whether each of the descriptors `queries` (N, D) has a near-duplicate in `references` (M, D)."""
    return np.array([row.max() >= DUPLICATE_THRESHOLD for row in compute_similarity_rows(queries, references)])


def _get_natural_sort_key(name: str) -> list[str]:
    """Return a key that sorts `frame9` before `frame10`."""
    return [token.zfill(20) if token.isdecimal() else token for token in re.split(r"(\d+)", name)]
