"""The summary of a training run, and the parts of its HTML report that all tasks share."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure
from pydantic import BaseModel

from firenet_tf.classes import Label
from firenet_tf.evaluation.evaluators import Evaluator
from firenet_tf.evaluation.formatting import GENERATED_NOTICE, get_metrics_by_group
from firenet_tf.imaging.html import encode_figure_uri, write_html_page
from firenet_tf.metadata import Thresholds
from firenet_tf.reports.plots import plot_history
from firenet_tf.reports.tables import MetricsFormatter, format_metrics_table

type History = Mapping[str, Sequence[tuple[int, float]]]
"""The (step, value) points of each logged scalar, by name."""


class TrainingSummary(BaseModel):
    """The contents of a run's `figures.json`. The field names are part of that file's format."""

    format_version: Literal[1] = 1
    name: str
    """The experiment's name."""
    data: str
    """The dataset's description."""
    generated: bool
    """Whether the dataset is synthetic."""
    split: str
    """The evaluation split."""
    file: str
    """The name of the evaluated model file."""
    figures: dict[str, Any]
    """The metrics of `file` on `split`."""
    val: dict[str, dict[str, Any]]
    """The validation metrics of each exported file."""
    thresholds: dict[Label, Thresholds]
    parameters: int
    steps: int
    minutes: float
    problems: list[str]
    """The errors that did not stop the run."""
    notes: list[str] = []
    """The warnings."""
    start: str = ""
    """The source of the initial weights."""
    before: dict[str, Any] | None = None
    """The validation metrics of the model `start`, if the run fine-tunes one."""
    stages: dict[str, dict[str, Any]] = {}
    """The metrics of a Keras classifier on `split`, after each of its training stages."""


def encode_figures(figures: Mapping[str, Figure]) -> dict[str, str]:
    """Return the data URI of each of `figures`, under the same caption."""
    return {caption: encode_figure_uri(figure) for caption, figure in figures.items()}


def write_run_report(
    path: Path,
    template: str,
    summary: TrainingSummary,
    history: History,
    config_json: str,
    evaluator: Evaluator[Any, Any],
    format_metrics: MetricsFormatter,
    **context: Any,
) -> None:
    """Render `template`, which extends `run.html`, to `path`. `context` holds the task's own template variables."""
    write_html_page(
        path,
        template,
        summary=summary,
        primary_metric=evaluator.monitored_metrics[0],
        format_metrics=format_metrics,
        format_table=partial(format_metrics_table, format_metrics),
        group_metrics=get_metrics_by_group(summary.figures),
        history_plots=encode_figures(plot_history(history)),
        config_json=config_json,
        generated_notice=GENERATED_NOTICE,
        **context,
    )
