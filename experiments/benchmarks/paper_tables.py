"""The segmentation paper's tables and plots: ablations, mask AP, Dice by resolution, speed and temporal consistency.

python experiments/benchmarks/paper_tables.py --data public --video flight.mp4 --also runs/seg_512_instances

It trains each ablation that is not yet in --out, and writes tables.md and tables.png there. Keep the machine idle.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from matplotlib.figure import Figure

from experiments.benchmarks.ablations import (
    DEFAULT_STEPS,
    AblationResults,
    SeedCount,
    Steps,
    format_ablation_table,
    run_ablations,
)
from experiments.benchmarks.utils import Timer, format_markdown_table
from firenet_tf import Detector, read_picture
from firenet_tf.cli import options
from firenet_tf.cli.errors import handle_cli_errors
from firenet_tf.data.dataset import Dataset, Example
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.coco_ap import AP_METRICS, evaluate_average_precision, lower_score_threshold
from firenet_tf.evaluation.evaluators import SEGMENTATION_EVALUATOR
from firenet_tf.evaluation.formatting import format_metric, format_percent
from firenet_tf.evaluation.resolution import RESOLUTIONS_PX, compute_dice_by_resolution
from firenet_tf.evaluation.temporal_consistency import compute_temporal_consistency
from firenet_tf.imaging.resize import resize_image
from firenet_tf.video.reader import open_video

TIMED_IMAGE_COUNT = 60
TIMED_PASS_COUNT = 2


class ModelResult(NamedTuple):
    budget: str
    mean_dice: float | None
    average_precision: Mapping[str, Any]
    val_ap: float | None
    dice_by_resolution: Mapping[int, Mapping[str, float]]
    frames_per_second: float
    consistency_by_video: Mapping[str, Mapping[str, float | None]]


def measure_latency_ms(detector: Detector, examples: Sequence[Example]) -> float:
    """Return the median latency of `detector` on images of `examples` that already have its input size."""
    size_px = detector.runner.metadata.input_px
    paths = [example.image for example in subsample(examples, TIMED_IMAGE_COUNT)]
    images = [resize_image(read_picture(path), size_px, size_px) for path in paths]
    timer = Timer()
    for image in images * TIMED_PASS_COUNT:
        with timer:
            detector.detect(image)
    return timer.median_ms


def evaluate_video(detector: Detector, path: Path) -> dict[str, float | None]:
    with open_video(path) as video:
        return compute_temporal_consistency(detector.detect(frame.to_rgb()) for frame in video.read_frames())


def evaluate_model(model: str | Path, budget: str, dataset: Dataset, video_paths: Sequence[Path]) -> ModelResult:
    """Evaluate the preset or file `model` on `dataset` and the videos. `budget` describes its training."""
    _, examples = dataset.select_evaluation_split(None)
    detector = Detector(model, check_quality=False)
    low_threshold_detector = Detector(model, check_quality=False)
    lower_score_threshold(low_threshold_detector)
    return ModelResult(
        budget=budget,
        mean_dice=SEGMENTATION_EVALUATOR.evaluate(detector.runner, examples)["mean_dice"],
        average_precision=evaluate_average_precision(low_threshold_detector, examples),
        val_ap=evaluate_average_precision(low_threshold_detector, dataset.get_split("val"))["AP"],
        dice_by_resolution=compute_dice_by_resolution(detector, examples),
        frames_per_second=1000 / measure_latency_ms(detector, examples),
        consistency_by_video={path.name: evaluate_video(detector, path) for path in video_paths},
    )


def format_ap(fraction: float | None) -> str:
    """Format an AP from 0 to 1 on the paper's scale of 0 to 100."""
    return format_metric(None if fraction is None else 100 * fraction, ".1f")


def format_model_table(models: Mapping[str, ModelResult]) -> str:
    header = ("model", "budget", "mean Dice", *AP_METRICS, "AP on val", "frames per second")
    rows = [
        (
            name,
            result.budget,
            format_metric(result.mean_dice),
            *(format_ap(result.average_precision[metric]) for metric in AP_METRICS),
            format_ap(result.val_ap),
            f"{result.frames_per_second:.0f}",
        )
        for name, result in models.items()
    ]
    return format_markdown_table(header, rows)


def format_resolution_table(models: Mapping[str, ModelResult]) -> str:
    rows = []
    for name, result in models.items():
        cells = [", ".join(map(format_metric, dice.values())) for dice in result.dice_by_resolution.values()]
        rows.append((name, *cells))
    return format_markdown_table(("model", *(f"{size_px} px" for size_px in RESOLUTIONS_PX)), rows)


def format_consistency_table(models: Mapping[str, ModelResult]) -> str:
    rows = [
        (name, video_name, format_metric(consistency["iou"]), format_percent(consistency["flicker"]))
        for name, result in models.items()
        for video_name, consistency in result.consistency_by_video.items()
    ]
    return format_markdown_table(("model", "video", "IoU of consecutive frames", "flicker"), rows)


def plot_results(ablations: AblationResults, models: Mapping[str, ModelResult]) -> Figure:
    figure = Figure((12, 3.4), layout="constrained")
    ablation_axes, resolution_axes, speed_axes = figure.subplots(1, 3)

    for split, marker in ("val", "o"), ("test", "s"):
        points = [(run[split]["mean_dice"], name) for name, runs in ablations.items() for run in runs]
        ablation_axes.plot([dice for dice, _ in points], [name for _, name in points], marker, label=split, alpha=0.6)
    ablation_axes.set(title="Ablations", xlabel="mean Dice")
    ablation_axes.legend(fontsize="small")

    for name, result in models.items():
        mean_dice_scores = [dice["mean"] for dice in result.dice_by_resolution.values()]
        resolution_axes.plot(list(result.dice_by_resolution), mean_dice_scores, "o-")
        speed_axes.plot(result.frames_per_second, 100 * (result.average_precision["AP"] or 0), "o", label=name)
    resolution_axes.set(title="Resolution", xscale="log", xlabel="size, px", ylabel="per-image Dice", ylim=(0, 1))
    resolution_axes.minorticks_off()
    ticks_px = RESOLUTIONS_PX[:-1]  # The labels of 28 and 32 px would overlap.
    resolution_axes.set_xticks(ticks_px, map(str, ticks_px))
    speed_axes.set(title="Speed and accuracy", xlabel="frames per second", ylabel="mask AP", ylim=(0, None))
    speed_axes.legend(fontsize="small")

    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure


def main(
    data: options.Data = "public",
    steps: Steps = DEFAULT_STEPS,
    seed_count: SeedCount = 1,
    extra_run_directories: Annotated[
        list[Path] | None, typer.Option("--also", help="A finished run to compare with the pretrained model.")
    ] = None,
    video_paths: Annotated[
        list[Path] | None, typer.Option("--video", help="A video of a fire, for temporal consistency.")
    ] = None,
    output_directory: Annotated[Path, typer.Option("--out")] = Path("runs/paper_tables"),
    overrides: options.Overrides = None,
    corpus: options.Corpus = None,
) -> None:
    video_paths = video_paths or []
    with open_dataset(data, corpus) as dataset:
        split, _ = dataset.select_evaluation_split(None)
        ablations = run_ablations(dataset, [*(overrides or []), f"steps={steps}"], seed_count, output_directory)
        models = {"seg_512, pretrained": evaluate_model("seg_512", "see its model card", dataset, video_paths)}
        for run_directory in extra_run_directories or []:
            summary = json.loads((run_directory / "figures.json").read_bytes())
            budget = f"{summary['steps']:,} steps, {summary['minutes']:.0f} min"
            models[summary["name"]] = evaluate_model(run_directory / summary["file"], budget, dataset, video_paths)

    tables = {
        f"Ablations, {steps} steps each": format_ablation_table(ablations),
        f"Models on {split}": format_model_table(models),
        f"Per-image Dice on {split}: mean, median, standard deviation": format_resolution_table(models),
        "Temporal consistency": format_consistency_table(models),
    }
    sections = [f"## {title}\n\n{table}" for title, table in tables.items()]
    markdown = "\n".join([f"# On {dataset.description}\n", *sections])
    (output_directory / "tables.md").write_text(markdown, encoding="utf-8")
    plot_results(ablations, models).savefig(output_directory / "tables.png", dpi=110)
    print(markdown)


if __name__ == "__main__":
    typer.run(handle_cli_errors(main))
