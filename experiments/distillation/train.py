"""Fine-tunes the teacher, pseudo-labels the training images, and trains both stages of the cascade on them.

python -m experiments.distillation.train DIRECTORY

DIRECTORY holds the files of `experiments/distill.py pack`. The results go to its `trained` subdirectory.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from experiments.distillation import pseudo_labels, sampling
from experiments.distillation.dataset import Archive, ViewDataset, load_dataset
from experiments.distillation.records import (
    ARCHIVE_FILE,
    CLASSES,
    FIRST_STAGE_FILE,
    OUTPUT_DIRECTORY,
    SECOND_STAGE_FILE,
)
from experiments.distillation.student import Student
from experiments.distillation.teacher import BACKBONE, Teacher
from experiments.distillation.trainer import (
    DEVICE,
    Trainer,
    iterate_schedule,
    log,
    predict_probabilities,
    use_mixed_precision,
)


def validate(model: nn.Module, dataset: ViewDataset) -> str:
    """Return Dice by group on `val`, and the fractions of its negatives and positives with a peak over 0.8."""
    counts: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2))
    alarms = defaultdict(list)
    for indices in dataset.select_split("val").split(64):
        probabilities = predict_probabilities(model, dataset.images[indices])
        peaks = probabilities.amax((2, 3), keepdim=True)
        actual = (probabilities > 0.45) & (peaks > 0.7)
        expected = dataset.targets[indices] > 127
        sums = torch.stack([2 * (actual & expected).sum((2, 3)), actual.sum((2, 3)) + expected.sum((2, 3))], 2).cpu()
        for index, image_sums, peak in zip(indices.tolist(), sums, peaks.flatten(1).amax(1).tolist(), strict=True):
            record = dataset.views[index].record
            if masked := [channel for channel, label in enumerate(CLASSES) if record.has_mask(label)]:
                counts[record.group] += image_sums[masked].sum(0)
            else:
                kind = "false alarms" if record.is_negative else "found"
                alarms[kind].append(peak > 0.8)
    metrics = {group: float(overlap / size) for group, (overlap, size) in counts.items()}
    metrics |= {kind: fmean(flags) for kind, flags in alarms.items()}
    return ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())


def build_student_trainer(path: Path, batch: sampling.Batch, peak_weight: float) -> Trainer:
    student = Student(dict(np.load(path))).to(DEVICE)
    student.unfold_batch_norms(batch.images)
    student.to(memory_format=torch.channels_last)
    return Trainer(student, [(list(student.parameters()), 1.2e-3)], [student], peak_weight)


def train_teacher(
    teacher: Teacher, dataset: ViewDataset, sampler: sampling.BatchSampler, duration_s: float
) -> nn.Module:
    teacher.backbone.embeddings.requires_grad_(False)
    teacher.backbone.layernorm.requires_grad_(False)
    trainer = Trainer(teacher, teacher.group_parameters(5e-5, 1e-3), teacher.blocks, peak_weight=0.08)
    for progress, is_reported in iterate_schedule(duration_s):
        _, loss = trainer.train_step(sampler.sample_batch(), progress)
        if is_reported:
            log(f"teacher step {trainer.step_count}, loss {loss:.2f}; val: {validate(trainer.ema_model, dataset)}")
    return trainer.ema_model


def train_students(directory: Path, dataset: ViewDataset, sampler: sampling.BatchSampler, duration_s: float) -> None:
    """Train the first stage on augmented crops, and the second on the candidates that the first finds in them."""
    batch = sampler.sample_batch()
    candidate_count = 2 * len(batch.images)
    first_stage = build_student_trainer(directory / FIRST_STAGE_FILE, batch, peak_weight=0.15)
    log(f"initial first stage; val: {validate(first_stage.ema_model, dataset)}")
    with torch.no_grad():
        candidates = sampling.sample_candidates(batch, first_stage.ema_model(batch.images), candidate_count)
    second_stage = build_student_trainer(directory / SECOND_STAGE_FILE, candidates, peak_weight=0.5)
    for progress, is_reported in iterate_schedule(duration_s):
        batch = sampler.sample_batch()
        logits, first_loss = first_stage.train_step(batch, progress)
        sampler.update_hard_negatives(batch, logits)
        _, second_loss = second_stage.train_step(sampling.sample_candidates(batch, logits, candidate_count), progress)
        if is_reported:
            metrics = validate(first_stage.ema_model, dataset)
            log(f"student step {first_stage.step_count}, losses {first_loss:.2f}, {second_loss:.2f}; val: {metrics}")
            first_stage.ema_model.save_keras_weights(directory / OUTPUT_DIRECTORY / FIRST_STAGE_FILE)
            second_stage.ema_model.save_keras_weights(directory / OUTPUT_DIRECTORY / SECOND_STAGE_FILE)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--backbone", default=BACKBONE, help="A DINOv2 model's name or directory.")
    parser.add_argument("--teacher-seconds", type=float, default=270)
    parser.add_argument("--student-seconds", type=float, default=720)
    parser.add_argument("--teacher-batch-size", type=int, default=40)
    parser.add_argument("--student-batch-size", type=int, default=128)
    arguments = parser.parse_args(argv)
    output_directory = arguments.directory / OUTPUT_DIRECTORY
    output_directory.mkdir(exist_ok=True)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True

    dataset = load_dataset(Archive(arguments.directory / ARCHIVE_FILE), DEVICE)
    log(f"loaded {len(dataset.views):,} views on {DEVICE}")
    teacher = Teacher(arguments.backbone).to(DEVICE, memory_format=torch.channels_last).eval()
    with torch.no_grad(), use_mixed_precision():
        embeddings = torch.cat([teacher.embed_images(images.float()) for images in dataset.images.split(256)])
    leaked = sampling.find_leaked_views(dataset, embeddings)
    leaked_names = sorted({dataset.views[index].record.name for index in leaked.tolist()})
    (output_directory / "near_duplicates.txt").write_text("\n".join(leaked_names), encoding="utf-8")
    log(f"excluded {len(leaked)} near-duplicates of val and test")
    weights = sampling.compute_sampling_weights(dataset, embeddings, leaked)

    # The teacher needs fewer negatives than the students, and cannot learn from unlabeled views.
    teacher_weights = weights * weights.new_tensor([1 - 0.5 * view.record.is_negative for view in dataset.views])
    teacher_weights *= dataset.weights.amax((1, 2, 3)) > 0
    teacher_sampler = sampling.BatchSampler(dataset, teacher_weights, arguments.teacher_batch_size)
    trained_teacher = train_teacher(teacher, dataset, teacher_sampler, arguments.teacher_seconds)
    pseudo_labels.apply_pseudo_labels(trained_teacher, dataset)
    pseudo_labels.write_label_sheet(dataset, output_directory / "pseudo_labels.jpg")
    log("pseudo-labeled")
    del teacher, trained_teacher
    torch.cuda.empty_cache()

    student_sampler = sampling.BatchSampler(dataset, weights, arguments.student_batch_size)
    train_students(arguments.directory, dataset, student_sampler, arguments.student_seconds)


if __name__ == "__main__":
    main()
