"""Prunes the first stage, and recovers its accuracy by distillation on two CPU cores.

python -m experiments.distillation.prune_first_stage DIRECTORY

DIRECTORY holds the files of `experiments/distill.py pack`. The result goes to its `trained` subdirectory. Each call
is one round, and continues from the previous round's result.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from experiments.distillation.compression import distill_pruned_network, prune_network
from experiments.distillation.dataset import Archive, list_views
from experiments.distillation.records import ARCHIVE_FILE, FIRST_STAGE_FILE, OUTPUT_DIRECTORY
from experiments.distillation.sampling import GROUP_FRACTIONS, augment_views
from experiments.distillation.student import Student
from experiments.distillation.targets import DistillationBatch, label_images

AUGMENTATION_BATCH_SIZE = 64
"""Augmentation assigns its effects to fractions of a batch, and the rarest need this many images."""
BATCH_SIZE = 4
"""The new images in each step. As many are replayed."""
SAMPLING_FRACTIONS = GROUP_FRACTIONS | {
    "khan": 9, "smoke-web": 12, "smoke-tower": 14, "tower-boxes": 8, "tower-unlabelled": 6, "tower-clear": 6,
    "clouds": 4, "fog": 6, "cloud-types": 7, "deepfire": 9, "shine": 1.2,
}  # fmt: skip
"""Masks correct the original network, and a pruned one confuses faint smoke with cloud and fog the most."""
LABEL_WEIGHT = 0.6
"""Where a mask or a negative label exists, its weight in the target. The original network supplies the rest."""


class DistillationStream(IterableDataset[DistillationBatch]):
    """An endless stream of augmented training views, labeled by `original` and corrected by the annotations."""

    def __init__(self, archive: Archive, original: Student) -> None:
        self._archive = archive
        self._original = original
        group_sizes = Counter(record.group for record in archive.records if record.split == "train")
        self._weights = [
            SAMPLING_FRACTIONS.get(record.group, 1) / group_sizes[record.group] if record.split == "train" else 0
            for record in archive.records
        ]

    def __iter__(self) -> Iterator[DistillationBatch]:
        records = self._archive.records
        while True:
            indices = random.choices(range(len(records)), self._weights, k=AUGMENTATION_BATCH_SIZE)
            views = [
                self._archive.decode_views(index, [random.choice(list_views(records[index]))]) for index in indices
            ]
            images, labels = augment_views(*map(torch.cat, zip(*views, strict=True)))
            for rows in torch.randperm(len(images)).split(BATCH_SIZE):
                yield label_images(self._original, images[rows], labels[rows], LABEL_WEIGHT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seconds", type=float, default=4800)
    parser.add_argument("--seed", type=int, default=0, help="The random seed. Use a new value in each round.")
    arguments = parser.parse_args()
    output_directory = arguments.directory / OUTPUT_DIRECTORY
    output_directory.mkdir(exist_ok=True)
    output_path = output_directory / FIRST_STAGE_FILE
    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)  # The other core prepares the batches.
    arrays = dict(np.load(arguments.directory / FIRST_STAGE_FILE))
    original = Student(arrays).eval().to(memory_format=torch.channels_last)
    stream = DistillationStream(Archive(arguments.directory / ARCHIVE_FILE), original)
    loader = DataLoader(stream, batch_size=None, num_workers=1, prefetch_factor=28, multiprocessing_context="fork")
    batches = iter(loader)
    pruned_arrays = {**arrays, **np.load(output_path)} if output_path.exists() else prune_network(arrays, batches)
    distill_pruned_network(pruned_arrays, batches, arguments.seconds, output_path)


if __name__ == "__main__":
    main()
