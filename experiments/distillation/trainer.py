"""Optimization and batched inference for one model."""

import copy
import math
import time
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.distillation.dataset import LABEL_SIZE
from experiments.distillation.geometric import CROP_SIZE
from experiments.distillation.losses import compute_loss
from experiments.distillation.sampling import Batch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WARMUP_STEPS = 150
WEIGHT_DECAY = 0.04
MAX_GRADIENT_NORM = 2.0
AVERAGING_INTERVAL = 8
COMPILATION_STEPS = 3
REPORT_COUNT = 6
START_TIME = time.monotonic()


def log(message: str) -> None:
    print(f"{time.monotonic() - START_TIME:5.0f} s  {message}", flush=True)


def iterate_schedule(duration_s: float) -> Iterator[tuple[float, bool]]:
    """Yield each step's progress (0 to 1) through `duration_s`, and whether to report after it."""
    for _ in range(COMPILATION_STEPS):
        yield 0, False
    start_time = time.monotonic()
    progress = 0.0
    while progress < 1:
        report_index = int(progress * REPORT_COUNT)
        progress = min((time.monotonic() - start_time) / duration_s, 1)
        yield progress, int(progress * REPORT_COUNT) > report_index


def use_mixed_precision() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")


@torch.no_grad()
def predict_probabilities(model: nn.Module, images: Tensor, input_size: int = CROP_SIZE) -> Tensor:
    """Return N×2×LABEL_SIZE×LABEL_SIZE probabilities for uint8 `images`."""
    with use_mixed_precision():
        logits = model(functional.interpolate(images.float(), input_size, mode="bilinear", antialias=True))
    return functional.interpolate(logits.float().sigmoid(), LABEL_SIZE, mode="bilinear")


class Trainer:
    """Trains `model` with AdamW and a cosine schedule, and keeps a moving average of its weights in `ema_model`."""

    def __init__(
        self,
        model: nn.Module,
        parameter_groups: Sequence[tuple[Sequence[nn.Parameter], float]],
        compiled_modules: Sequence[nn.Module],
        peak_weight: float,
    ) -> None:
        """`parameter_groups` pairs parameters with their learning rate. `compiled_modules` are compiled on a GPU."""
        self.ema_model = copy.deepcopy(model).eval()
        self.step_count = 0
        self._model = model.train()
        self._peak_weight = peak_weight
        self._optimizer = torch.optim.AdamW(
            [
                {
                    "params": [parameter for parameter in parameters if (parameter.ndim > 1) == is_decayed],
                    "peak_lr": learning_rate,
                    "weight_decay": WEIGHT_DECAY * is_decayed,
                }
                for parameters, learning_rate in parameter_groups
                for is_decayed in (True, False)
            ],
            betas=(0.9, 0.99),
            fused=True,
        )
        self._parameters = [parameter for parameters, _ in parameter_groups for parameter in parameters]
        self._state, self._average_state = (
            [value for value in module.state_dict().values() if value.is_floating_point()]
            for module in (model, self.ema_model)
        )
        if DEVICE == "cuda":
            for module in compiled_modules:
                module.compile(dynamic=False)

    def train_step(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """Take one step at `progress` (0 to 1) through the schedule. Return the detached logits and loss."""
        self.step_count += 1
        factor = min(self.step_count / WARMUP_STEPS, 1) * (0.51 + 0.49 * math.cos(math.pi * progress))
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor
        with use_mixed_precision():
            logits = self._model(batch.images.contiguous(memory_format=torch.channels_last))
        loss = compute_loss(logits, batch.labels, self._peak_weight)
        self._optimizer.zero_grad()
        loss.backward()
        gradient_norm = nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self._optimizer.found_inf = (~gradient_norm.isfinite()).float()  # The fused optimizer then skips the step.
        self._optimizer.step()
        if self.step_count % AVERAGING_INTERVAL == 0:
            # The average spans about the last tenth of the steps.
            torch._foreach_lerp_(self._average_state, self._state, min(10 * AVERAGING_INTERVAL / self.step_count, 1))
        return logits.detach(), loss.detach()
