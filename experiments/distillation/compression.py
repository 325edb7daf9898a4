"""Prunes a stage of the cascade, and recovers its accuracy by distillation from the unpruned network."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from experiments.distillation.losses import compute_loss
from experiments.distillation.pruning import find_kept_channels, gather_weights, scatter_weights, select_kept_channels
from experiments.distillation.refitting import refit_convolutions
from experiments.distillation.replay import ReplayBuffer, compute_peak_errors
from experiments.distillation.student import Student, WeightArrays
from experiments.distillation.targets import DistillationBatch
from experiments.distillation.trainer import iterate_schedule, log

KEPT_CHANNEL_COUNTS = {
    "conv_stem": 16,
    "blocks.1.?.conv_exp": 48,
    "blocks.2.?.conv_exp": 96,
    "blocks.3.?.conv_pw": 160,
    "blocks.4.?.conv_pw": 224,
    "blocks.5.?.conv_pw": 256,
    "pyramid_*": 16,
    "pyramid?_conv": 16,
    "decoder??_up": 16,
    "decoder??_merge": 16,
    "decoder??_gate_joint": 8,
}
"""By the glob pattern of a convolution's name. Error grows fastest with the channels removed from the first stages."""
CALIBRATION_BATCH_COUNT = 64
BATCH_NORM_BATCH_COUNT = 8
LOGIT_LOSS_WEIGHT = 0.1
PEAK_LOSS_WEIGHT = 0.1
RELATIVE_LEARNING_RATE = 0.0016
"""Each tensor's peak learning rate, as a fraction of its root mean square."""
WARMUP_STEPS = 60
MAX_GRADIENT_NORM = 10.0
EMA_DECAY = 0.995


def prune_network(arrays: WeightArrays, batches: Iterator[DistillationBatch]) -> WeightArrays:
    """Return the network of `arrays`, pruned and refitted on `batches`, with zeros for the removed channels."""
    original = Student(arrays).eval().to(memory_format=torch.channels_last)
    calibration_images = [batch.images for batch in islice(batches, CALIBRATION_BATCH_COUNT)]
    kept = select_kept_channels(original, KEPT_CHANNEL_COUNTS, calibration_images)
    student = Student(gather_weights(arrays, kept)).eval().to(memory_format=torch.channels_last)
    refit_convolutions(student, original, kept, calibration_images)
    return arrays | scatter_weights(student.get_keras_weights(), arrays, kept)


def distill_pruned_network(
    arrays: WeightArrays, batches: Iterator[DistillationBatch], duration_s: float, path: Path
) -> None:
    """Train the non-zero channels of `arrays` for `duration_s`, and write the network to `path` in the same shapes."""
    kept = find_kept_channels(arrays)
    student = Student(gather_weights(arrays, kept)).eval().to(memory_format=torch.channels_last)
    student.unfold_batch_norms(torch.cat([batch.images for batch in islice(batches, BATCH_NORM_BATCH_COUNT)]))
    log(f"training {sum(parameter.numel() for parameter in student.parameters()):,} parameters")
    for trained_arrays in distill_student(student, ReplayBuffer(batches), duration_s):
        np.savez(path, **scatter_weights(trained_arrays, arrays, kept))


def distill_student(student: Student, replay_buffer: ReplayBuffer, duration_s: float) -> Iterator[WeightArrays]:
    """Train `student` with SOAP (Vyas et al. 2024) and frozen batch statistics, and yield its averaged weights."""
    average: Any = AveragedModel(student.eval(), multi_avg_fn=get_ema_multi_avg_fn(EMA_DECAY))
    parameter_groups = [
        {"params": [parameter], "scale": float(parameter.detach().square().mean().sqrt())}
        for parameter in student.parameters()
    ]
    optimizer = SOAP(parameter_groups, weight_decay=0, precondition_frequency=25, eps=1e-10)
    losses = []
    for step, (progress, is_reported) in enumerate(iterate_schedule(duration_s)):
        for group in optimizer.param_groups:
            group["lr"] = RELATIVE_LEARNING_RATE * group["scale"] * min(step / WARMUP_STEPS, 1 - progress)
        batch = replay_buffer.sample_batch()
        logits = student(batch.images)
        replay_buffer.update_priorities(compute_peak_errors(logits.detach(), batch.labels))
        loss = compute_loss(logits, batch.labels, PEAK_LOSS_WEIGHT)
        loss += LOGIT_LOSS_WEIGHT * functional.smooth_l1_loss(logits, batch.logits)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(student.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        average.update_parameters(student)
        losses.append(loss.item())
        if is_reported:
            log(f"step {step}, loss {fmean(losses):.3f}")
            losses.clear()
            yield average.module.get_keras_weights()
