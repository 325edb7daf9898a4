"""Plots accuracy against latency for the pretrained segmenter at several input sizes, and for the baselines.

python experiments/benchmarks/tradeoff.py --data public --peer runs/peer.json --plot runs/tradeoff.png
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from matplotlib.figure import Figure

from experiments.benchmarks.speed import DEFAULT_BASELINE_ENVIRONMENT, BaselineEnvironment, compare_latency, load_images
from firenet_tf import Detector
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.data.dataset import Example
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR
from firenet_tf.export.conversion import convert_to_litert
from firenet_tf.export.exporter import CALIBRATION_IMAGE_COUNT, load_resized_images, load_runner_from_bytes
from firenet_tf.export.quantization import quantize_model
from firenet_tf.models.loading import load_keras_model
from firenet_tf.presets import KERAS_FILE, resolve_model_path

EXTRA_INPUT_SIZES_PX = (384, 640)
TRAINED_BASELINE = "DeepLabV3+"
UNTRAINED_BASELINES = ("YOLO26n-sem", "YOLO26n-seg")
THREAD_COUNT = 2
ROUND_COUNT = 15


def build_detectors(train_examples: Sequence[Example]) -> dict[str, Detector]:
    """Return the default detector, and its weights at each extra input size, quantized on `train_examples`."""
    default_detector = Detector(threads=THREAD_COUNT)
    detectors = {"FireNet, default": default_detector}
    model = load_keras_model(resolve_model_path(None, KERAS_FILE))
    for size_px in EXTRA_INPUT_SIZES_PX:
        calibration_images = load_resized_images(size_px, subsample(train_examples, CALIBRATION_IMAGE_COUNT))
        flatbuffer = quantize_model(convert_to_litert(model, size_px), calibration_images)
        metadata = default_detector.runner.metadata.model_copy(update={"input_px": size_px})
        detectors[f"FireNet at {size_px} px"] = Detector(load_runner_from_bytes(flatbuffer, metadata))
    return detectors


def get_best_latency_ms(durations_s: Mapping[str, Sequence[float]], model_name: str) -> float:
    """Return the median latency of `model_name` in its fastest runtime."""
    return min(1000 * median(durations) for name, durations in durations_s.items() if name.startswith(model_name))


def plot_tradeoff(dice_by_model: Mapping[str, float], durations_s: Mapping[str, Sequence[float]]) -> Figure:
    """Plot a point for each model in `dice_by_model`, and a vertical line for each untrained baseline."""
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, mean_dice in dice_by_model.items():
        marker = "s" if name == TRAINED_BASELINE else "o"
        axes.plot(get_best_latency_ms(durations_s, name), mean_dice, marker, label=name)
    for name in UNTRAINED_BASELINES:
        latency_ms = get_best_latency_ms(durations_s, name)
        axes.axvline(latency_ms, color="gray", linestyle=":")
        transform = axes.get_xaxis_transform()
        axes.text(latency_ms, 0.03, f"{name}, untrained", transform=transform, rotation=90, ha="right", size=8)
    axes.set(xlabel="median ms; for a baseline, its forward pass in its fastest runtime", ylabel="mean Dice on test")
    axes.legend(fontsize=8, framealpha=1)
    axes.margins(0.25, 0.2)
    axes.set_xlim(left=0)
    return figure


def main(
    data: options.Data,
    baseline_metrics_path: Annotated[Path, typer.Option("--peer", help="The JSON output of accuracy_peer.py.")],
    plot_path: Annotated[Path, typer.Option("--plot", help="The image file to write.")],
    corpus: options.Corpus = None,
    baseline_environment: BaselineEnvironment = DEFAULT_BASELINE_ENVIRONMENT,
) -> None:
    dice_by_model = {TRAINED_BASELINE: json.loads(baseline_metrics_path.read_bytes())["test"]["mean_dice"]}
    with open_dataset(data, corpus) as dataset:
        test_examples = dataset.get_split("test")
        detectors = build_detectors(dataset.get_split("train"))
        for name, detector in detectors.items():
            metrics = SEGMENTATION_EVALUATOR.evaluate(detector.runner, test_examples, detector.tiles)
            print(f"{name}: {SEGMENTATION_EVALUATOR.format_summary(metrics)}")
            dice_by_model[name] = metrics["mean_dice"]
        images = load_images(test_examples)
    cases = {name: (detector, images) for name, detector in detectors.items()}
    durations_s = compare_latency(cases, THREAD_COUNT, ROUND_COUNT, baseline_environment)
    plot_tradeoff(dice_by_model, durations_s).savefig(plot_path, dpi=130)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
