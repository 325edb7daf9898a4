"""The metrics of a run's report as text, in which each rate has its count. Details follow a value on further lines."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from firenet_tf.classes import LABELS
from firenet_tf.evaluation.aggregation import compute_mean_ignoring_none
from firenet_tf.evaluation.classification import METRIC_TITLES
from firenet_tf.evaluation.formatting import Table, format_metric, format_percent

type MetricsFormatter = Callable[[Mapping[str, Any]], dict[str, str]]
"""Maps an evaluator's metrics to the text of each, by title."""


def format_segmentation_metrics(metrics: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each of the segmentation `metrics`, by title."""

    def format_rate(key: str, total_key: str) -> str:
        if metrics[key] is None:
            return format_metric(None)
        return _format_rate(metrics[key], metrics[total_key])

    # Only the metrics of all groups have `mean_dice`. A group contributes the mean of its classes to it.
    mean_dice = metrics.get("mean_dice", compute_mean_ignoring_none(metrics["dice"].values()))
    return {
        "images": f"{metrics['pictures']:,}",
        "mean Dice": format_metric(mean_dice),
        **{f"{label} Dice": format_metric(metrics["dice"][label]) for label in LABELS},
        "false alarms": format_rate("false_alarms", "clear_pictures"),
        "found": format_rate("found", "yes_pictures"),
        "recall": format_rate("recall", "positive_pictures"),
    }


def format_classification_metrics(metrics: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each of the classification `metrics`, with its confidence interval, by title."""
    confusion = metrics["confusion"]
    totals = {
        "accuracy": metrics["pictures"],
        "precision": confusion["found"] + confusion["false_alarms"],
        "recall": confusion["found"] + confusion["missed"],
        "specificity": confusion["clear"] + confusion["false_alarms"],
    }
    texts = {"images": f"{metrics['pictures']:,}"}
    for key, title in METRIC_TITLES.items():
        if metrics[key] is None:
            texts[title] = format_metric(None)
            continue
        # F1 is not a fraction of any set of images, so it has no count.
        value = _format_rate(metrics[key], totals[key]) if key in totals else format_percent(metrics[key])
        low, high = metrics["intervals"][key]
        texts[title] = f"{value}\nCI {100 * low:.1f}–{format_percent(high)}"
    return texts


def format_metrics_table(
    format_metrics: MetricsFormatter, title: str, named_metrics: Iterable[tuple[str, Mapping[str, Any]]]
) -> Table:
    """Return a row for each name and metrics in `named_metrics`. `title` heads the first column."""
    named_texts = [(name, format_metrics(metrics)) for name, metrics in named_metrics]
    metric_titles = next((list(texts) for _, texts in named_texts), [])
    return Table((title, *metric_titles), [(name, *texts.values()) for name, texts in named_texts])


def _format_rate(rate: float, total: int) -> str:
    return f"{format_percent(rate)}\n{round(rate * total):,} of {total:,}"
