"""Trains only the second stage, on a CPU, on crops around the candidates of a fixed int8 first stage.

python -m experiments.distillation.train_second_stage DIRECTORY

Each call is one round: it mines more crops, and continues from the previous round's weights on all the crops so far.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from experiments.distillation import sampling
from experiments.distillation.compression import distill_pruned_network, prune_network
from experiments.distillation.dataset import Archive, load_dataset
from experiments.distillation.records import ARCHIVE_FILE, OUTPUT_DIRECTORY, SECOND_STAGE_FILE
from experiments.distillation.student import Student, WeightArrays
from experiments.distillation.targets import label_images
from experiments.distillation.trainer import Trainer, iterate_schedule, log
from firenet_tf.inference.runtime import LiteRTRunner
from firenet_tf.presets import resolve_model_path

MINING_BATCH_SIZE = 64
CROPS_PER_IMAGE = 4
FIRE_MASK_WEIGHT = 2.2
"""Without a teacher only masks teach flames, so images with a fire mask are drawn more often."""
BATCH_SIZE = 32
LABEL_WEIGHT = 0.3
"""After pruning, the weight of the annotations in a target. The unpruned network supplies the rest."""
FROZEN_LAYERS = ("conv_stem", "blocks.0", "blocks.1", "blocks.2")


def mine_crops(archive_path: Path, first_stage: LiteRTRunner, batch_count: int) -> tuple[Tensor, Tensor]:
    """Return the uint8 images and labels of the crops from `batch_count` augmented batches."""
    dataset = load_dataset(Archive(archive_path), "cpu")
    records = [view.record for view in dataset.views]
    group_sizes = Counter(record.group for record in records)
    weights = torch.tensor([sampling.GROUP_FRACTIONS[record.group] / group_sizes[record.group] for record in records])
    weights[dataset.select([record.has_mask("fire") for record in records])] *= FIRE_MASK_WEIGHT
    sampler = sampling.BatchSampler(dataset, weights, MINING_BATCH_SIZE)
    images, labels = [], []
    for _ in range(batch_count):
        batch = sampler.sample_batch()
        probabilities = np.stack([first_stage(image.permute(1, 2, 0).numpy()) for image in batch.images])
        logits = torch.from_numpy(probabilities).permute(0, 3, 1, 2).logit(0.002)
        sampler.update_hard_negatives(batch, logits)
        crops = sampling.sample_candidates(batch, logits, CROPS_PER_IMAGE * MINING_BATCH_SIZE)
        images.append(crops.images.round().byte())
        labels.append((255 * crops.labels).round().byte())
    return torch.cat(images), torch.cat(labels)


def sample_crops(images: Tensor, labels: Tensor, batch_size: int) -> Iterator[sampling.Batch]:
    """Yield random batches of the uint8 crops without end. Every other batch is flipped."""
    for flipped_axes in cycle(([], [3])):
        indices = torch.randint(len(images), (batch_size,))
        yield sampling.Batch(
            indices, images[indices].flip(flipped_axes).float(), labels[indices].flip(flipped_axes) / 255
        )


def prune_on_crops(arrays: WeightArrays, batches: Iterator[sampling.Batch], duration_s: float, path: Path) -> None:
    original = Student(arrays).eval().to(memory_format=torch.channels_last)
    labeled_batches = (label_images(original, batch.images, batch.labels, LABEL_WEIGHT) for batch in batches)
    distill_pruned_network(prune_network(arrays, labeled_batches), labeled_batches, duration_s, path)


def train_on_crops(student: Student, batches: Iterator[sampling.Batch], duration_s: float, output_path: Path) -> None:
    for node, layer in zip(student.nodes, student.layers, strict=True):
        layer.requires_grad_(not node["name"].startswith(FROZEN_LAYERS))
    parameters = [parameter for parameter in student.parameters() if parameter.requires_grad]
    trainer = Trainer(student.to(memory_format=torch.channels_last), [(parameters, 1e-3)], [], peak_weight=0.5)
    for progress, is_reported in iterate_schedule(duration_s):
        _, loss = trainer.train_step(next(batches), progress)
        if is_reported:
            log(f"step {trainer.step_count}, loss {loss:.2f}")
            trainer.ema_model.save_keras_weights(output_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--first-stage", help="The model whose candidates are mined. By default, the shipped one.")
    parser.add_argument("--mining-batches", type=int, default=90)
    parser.add_argument("--seconds", type=float, default=2400)
    parser.add_argument("--pruning-seconds", type=float, default=0, help="If not 0, prune and distill the result.")
    arguments = parser.parse_args()
    output_directory = arguments.directory / OUTPUT_DIRECTORY
    output_directory.mkdir(exist_ok=True)
    round_index = len(list(output_directory.glob("crops*.pt")))
    random.seed(round_index)
    torch.manual_seed(round_index)
    torch.set_flush_denormal(True)
    if arguments.mining_batches:
        first_stage = LiteRTRunner(resolve_model_path(arguments.first_stage))
        crops = mine_crops(arguments.directory / ARCHIVE_FILE, first_stage, arguments.mining_batches)
        torch.save(crops, output_directory / f"crops{round_index}.pt")
    images, labels = map(torch.cat, zip(*map(torch.load, sorted(output_directory.glob("crops*.pt"))), strict=True))
    log(f"{len(images):,} crops")
    output_path = output_directory / SECOND_STAGE_FILE
    previous_weights = np.load(output_path) if output_path.exists() else {}
    initial_arrays = dict(np.load(arguments.directory / SECOND_STAGE_FILE))
    batches = sample_crops(images, labels, BATCH_SIZE)
    train_on_crops(Student({**initial_arrays, **previous_weights}), batches, arguments.seconds, output_path)
    if arguments.pruning_seconds:
        batches = sample_crops(images, labels, BATCH_SIZE // 2)  # Replay doubles each batch.
        prune_on_crops({**initial_arrays, **np.load(output_path)}, batches, arguments.pruning_seconds, output_path)


if __name__ == "__main__":
    main()
