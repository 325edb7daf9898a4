"""Trains the accuracy baseline, DeepLabV3+ on a pretrained MobileNetV3, and evaluates it with FireNet's metrics.

pip install . -r experiments/benchmarks/baseline_requirements.txt     # in a separate environment
python experiments/benchmarks/accuracy_peer.py --data public --minutes 62 > runs/peer.json

It uses the images and crop sizes of `seg_512`, similar group weights, and standard flip, scale and color augmentation.
The loss ignores unannotated classes, and thresholds are selected on val like FireNet's. The same command resumes it.
"""

import json
import math
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from segmentation_models_pytorch import DeepLabV3Plus
from torch.nn import functional

from firenet_tf import Detector
from firenet_tf.classes import LABELS
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.config.augmentation import AugmentationConfig
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.sampler import CropSampler
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR
from firenet_tf.evaluation.robustness.suite import COMPOSITE_CONDITIONS, evaluate_conditions
from firenet_tf.evaluation.threshold_selection import select_thresholds
from firenet_tf.metadata import ModelMetadata
from firenet_tf.utils.files import write_atomically
from firenet_tf.utils.typing import FloatArray, ImageArray

INPUT_SIZE_PX = 512
CROP_SIZE_PX = 320
FULL_RESOLUTION_START = 0.9
"""The fraction of the budget after which crops have the input size."""
BATCH_SIZE = 8
LEARNING_RATE = 6e-4
WARMUP_STEPS = 100
CHECKPOINT_INTERVAL_STEPS = 100
IMAGENET_MEAN = 255 * torch.tensor((0.485, 0.456, 0.406))
IMAGENET_STD = 255 * torch.tensor((0.229, 0.224, 0.225))
POSITIVE_GROUP_WEIGHTS = {"khan": 2, "smoke-web": 1.5, "smoke-tower": 3, "smoke-drone": 0.5, "both-urban": 0.4}
NEGATIVE_GROUP_WEIGHTS = dict.fromkeys(("aerial-clear", "sunrise", "clouds", "fog", "shine", "rain"), 1.6)
STANDARD_AUGMENTATION = AugmentationConfig(
    haze=0, blur=0, noise=0, compression=0, copy_paste=0, group_weights=POSITIVE_GROUP_WEIGHTS | NEGATIVE_GROUP_WEIGHTS
)


class DeepLabRunner:
    """A `ModelRunner` for the PyTorch baseline, so that `Detector` can run it."""

    def __init__(self) -> None:
        self.metadata = ModelMetadata(name="DeepLabV3+", input_px=INPUT_SIZE_PX)
        self.model = DeepLabV3Plus("tu-mobilenetv3_large_100", encoder_weights=True, classes=len(LABELS), upsampling=1)
        self.model.to(memory_format=torch.channels_last)

    def compute_logits(self, images: ImageArray) -> torch.Tensor:
        """Return the logits (N, H/4, W/4, classes) of the uint8 RGB `images` (N, H, W, 3)."""
        with torch.autocast("cpu"):
            normalized_images = (torch.from_numpy(images) - IMAGENET_MEAN) / IMAGENET_STD
            logits = self.model(normalized_images.permute(0, 3, 1, 2))
            return logits.float().permute(0, 2, 3, 1)

    def __call__(self, image: ImageArray) -> FloatArray:
        """Return the probabilities (H/4, W/4, classes) of `image` (H, W, 3)."""
        with torch.no_grad():
            logits = self.compute_logits(image[None].copy())[0]
            return logits.sigmoid().contiguous().numpy()


def compute_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return cross-entropy plus Dice loss for `logits` (N, H, W, classes). Negative `targets` are ignored."""
    is_annotated = targets >= 0
    target_masks = targets.relu()
    probabilities = logits.sigmoid() * is_annotated
    pixel_axes = (0, 1, 2)
    intersection = (probabilities * target_masks).sum(pixel_axes)
    total_area = (probabilities + target_masks).sum(pixel_axes)
    dice = (2 * intersection + 1) / (total_area + 1)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, target_masks, is_annotated)
    return cross_entropy + (1 - dice).mean()


def compute_learning_rate(step: int, progress: float) -> float:
    """Return a linear warm-up by `step`, times a cosine decay by `progress` from 0 to 1."""
    warmup_factor = min(1, (step + 1) / WARMUP_STEPS)
    return LEARNING_RATE * warmup_factor * (1 + math.cos(math.pi * progress)) / 2


def train_baseline(runner: DeepLabRunner, sampler: CropSampler, budget_s: float, checkpoint_path: Path) -> int:
    """Train for `budget_s` of CPU time, resuming from `checkpoint_path` if it exists. Return the number of steps."""
    optimizer = torch.optim.AdamW(runner.model.parameters(), LEARNING_RATE, fused=True)
    step = 0
    elapsed_s = 0.0
    if checkpoint_path.exists():
        model_state, optimizer_state, step, elapsed_s = torch.load(checkpoint_path, weights_only=True)
        runner.model.load_state_dict(model_state)
        optimizer.load_state_dict(optimizer_state)
    while elapsed_s < budget_s:
        start_s = time.process_time()
        progress = elapsed_s / budget_s
        crop_size_px = INPUT_SIZE_PX if progress >= FULL_RESOLUTION_START else CROP_SIZE_PX
        samples = [sampler.sample(step * BATCH_SIZE + offset, crop_size_px) for offset in range(BATCH_SIZE)]
        images, targets = map(np.stack, zip(*samples, strict=True))
        optimizer.param_groups[0]["lr"] = compute_learning_rate(step, progress)
        optimizer.zero_grad()
        compute_loss(runner.compute_logits(images), torch.from_numpy(targets)).backward()
        optimizer.step()
        step += 1
        elapsed_s += time.process_time() - start_s
        if step % CHECKPOINT_INTERVAL_STEPS == 0 or elapsed_s >= budget_s:
            with write_atomically(checkpoint_path) as temporary_path:
                torch.save([runner.model.state_dict(), optimizer.state_dict(), step, elapsed_s], temporary_path)
    runner.model.eval()
    return step


def main(
    data: options.Data,
    minutes: Annotated[float, typer.Option(min=0.01, help="The training budget, in CPU time on one core.")],
    corpus: options.Corpus = None,
    output_directory: Annotated[Path, typer.Option("--out")] = Path("runs/peer"),
) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    output_directory.mkdir(parents=True, exist_ok=True)
    with open_dataset(data, corpus) as dataset:
        runner = DeepLabRunner()
        sampler = CropSampler(dataset.get_split("train"), INPUT_SIZE_PX, STANDARD_AUGMENTATION, seed=0)
        step_count = train_baseline(runner, sampler, 60 * minutes, output_directory / "checkpoint.pt")
        val_examples = dataset.get_split("val")
        runner.metadata = runner.metadata.model_copy(update={"thresholds": select_thresholds(runner, val_examples)})
        metrics = {
            split: SEGMENTATION_EVALUATOR.evaluate(runner, dataset.get_split(split)) for split in ("val", "test")
        }
        detector = Detector(runner, check_quality=False)
        metrics["robustness"] = evaluate_conditions(detector, val_examples, ("poor video", *COMPOSITE_CONDITIONS))
    print(json.dumps({"steps": step_count, **metrics}, indent=1))


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
