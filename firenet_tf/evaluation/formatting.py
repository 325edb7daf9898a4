"""Metrics formatted as text, for the terminal and the HTML reports."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from firenet_tf.classes import LABELS
from firenet_tf.evaluation.classification import METRIC_TITLES, count_errors

GENERATED_NOTICE = (
    "These images are generated. The metrics show that the pipeline works, not how it performs on real fires."
)
TOTAL_ROW = "all, pooled"


class Table(NamedTuple):
    """The column titles and the formatted cells of a table."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def format_metric(value: float | None, format_spec: str = ".3f") -> str:
    """Format `value` with `format_spec`, or as a dash if it is undefined."""
    return "–" if value is None else format(value, format_spec)


def format_percent(fraction: float | None) -> str:
    """Format `fraction`, from 0 to 1, as a percentage."""
    return format_metric(fraction, ".1%")


def get_metrics_by_group(metrics: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Return the name and metrics of each group in `metrics`, followed by those of all groups together."""
    return [*metrics["groups"].items(), (TOTAL_ROW, metrics)]


def format_segmentation_summary(metrics: Mapping[str, Any]) -> str:
    """Format segmentation `metrics` as one line."""
    return (
        f"mean Dice {format_metric(metrics['mean_dice'])}, "
        f"false alarms {format_percent(metrics['false_alarms'])}, "
        f"found {format_percent(metrics['found'])}, "
        f"recall {format_percent(metrics['recall'])}"
    )


def format_segmentation_table(title: str, named_metrics: Sequence[tuple[str, Mapping[str, Any]]]) -> Table:
    """Return a row for each name and segmentation metrics in `named_metrics`. `title` heads the first column."""
    header = (title, "images", *(f"{label} Dice" for label in LABELS), "false alarms", "found", "recall")
    rows = [
        (
            name,
            f"{metrics['pictures']:,}",
            *(format_metric(metrics["dice"][label]) for label in LABELS),
            format_percent(metrics["false_alarms"]),
            format_percent(metrics["found"]),
            format_percent(metrics["recall"]),
        )
        for name, metrics in named_metrics
    ]
    return Table(header, rows)


def format_classification_summary(metrics: Mapping[str, Any]) -> str:
    """Format classification `metrics` as one line."""
    return ", ".join(f"{title} {format_percent(metrics[key])}" for key, title in METRIC_TITLES.items())


def format_classification_table(title: str, named_metrics: Sequence[tuple[str, Mapping[str, Any]]]) -> Table:
    """Return a row for each name and classification metrics in `named_metrics`. `title` heads the first column."""
    header = (title, "images", "errors", *METRIC_TITLES.values())
    rows = [
        (
            name,
            f"{metrics['pictures']:,}",
            str(count_errors(metrics)),
            *(format_percent(metrics[key]) for key in METRIC_TITLES),
        )
        for name, metrics in named_metrics
    ]
    return Table(header, rows)


def format_robustness_table(metrics_by_condition: Mapping[str, Mapping[str, Any]]) -> Table:
    """Return a row for each condition in the result of `compute_robustness_metrics`."""
    header = ("condition", "images", "count", "mean Dice", "false alarms", "found")
    rows = [
        (
            condition,
            "generated" if metrics["generated"] else "unmodified",
            f"{metrics['pictures']:,}",
            format_metric(metrics["mean_dice"]),
            format_percent(metrics["false_alarms"]),
            format_percent(metrics["found"]),
        )
        for condition, metrics in metrics_by_condition.items()
    ]
    return Table(header, rows)
