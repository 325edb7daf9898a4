"""The Matplotlib figures of a search report. Each has one panel, and is legible at the width of a phone."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from firenet_tf.tuning.oracles.columns import Column
from firenet_tf.utils.typing import BoolArray, FloatArray

ACCENT_COLOR = "#c2410c"
MUTED_COLOR = "#94a3b8"
FIGURE_WIDTH_INCHES = 4.0
FIGURE_HEIGHT_INCHES = 3.0
PARALLEL_AXIS_HEIGHT_INCHES = 0.62
MARKER_AREA = 14
MAX_CATEGORY_TICK_COUNT = 10
MAX_PARALLEL_TICK_COUNT = 4
MAX_LOG_TICK_COUNT = 4
MAX_AXIS_LABEL_LENGTH = 28
MAX_CATEGORY_LENGTH = 16
MAX_PARALLEL_NAME_LENGTH = 40
PARALLEL_LABEL_CHARACTER_COUNT = 36
"""The number of characters that the tick labels of one parallel-coordinates axis share."""
INACTIVE_POSITION = -0.3
"""The position of an inactive value on a parallel-coordinates axis, whose active values span [0, 1]."""


def plot_best_so_far(objective: Column, trial_ids: Sequence[int]) -> Figure:
    """Plot the value and running best of `objective` against `trial_ids`."""
    figure, axes = _create_figure()
    select_best = np.maximum if objective.direction == "max" else np.minimum
    running_best = select_best.accumulate(objective.numeric_values)
    axes.scatter(trial_ids, objective.numeric_values, s=MARKER_AREA, c=MUTED_COLOR)
    axes.step(trial_ids, running_best, where="post", color=ACCENT_COLOR)
    axes.set_xlabel("trial")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    _format_axis(axes, "y", objective)
    return figure


def plot_parallel_coordinates(parameters: Sequence[Column], objectives: Sequence[Column]) -> Figure:
    """Plot each trial as a line down a stack of horizontal axes. A line is darker if its first objective is better."""
    columns = [*objectives, *parameters]
    figure, axes = _create_figure(PARALLEL_AXIS_HEIGHT_INCHES * len(columns))
    column_positions = [_draw_parallel_axis(axes, index, column) for index, column in enumerate(columns)]

    worst_to_best = np.argsort(-objectives[0].costs)  # The best trials are drawn last, on top.
    trial_positions = np.transpose(column_positions)[worst_to_best]
    lines = [np.column_stack([positions, np.arange(len(columns))]) for positions in trial_positions]
    intensities = np.linspace(0, 1, len(lines)) ** 3 if len(lines) > 1 else np.ones(1)
    axes.add_collection(
        LineCollection(lines, array=intensities, cmap="copper_r", alpha=0.15 + 0.8 * intensities, clim=(0, 1.3))
    )
    left = min(0.0, float(trial_positions.min()))
    axes.set(xlim=(left - 0.02, 1.02), ylim=(len(columns) - 0.55, -0.45))
    axes.set_axis_off()
    return figure


def plot_parameter(parameter: Column, objective: Column) -> Figure:
    """Plot `objective` against `parameter`, with a star on the best trial. Categories are listed vertically."""
    figure, axes = _create_figure()
    x_column, y_column = (objective, parameter) if parameter.categories else (parameter, objective)
    x = x_column.numeric_values
    y = y_column.numeric_values
    best_index = objective.costs.argmin()
    axes.scatter(x, y, s=MARKER_AREA, c=MUTED_COLOR)
    axes.scatter(x[best_index], y[best_index], s=90, c=ACCENT_COLOR, marker="*")
    _format_axis(axes, "x", x_column)
    _format_axis(axes, "y", y_column)
    return figure


def plot_pareto_front(x_objective: Column, y_objective: Column, is_on_front: BoolArray) -> Figure:
    """Plot two objectives, highlighting the trials in the mask `is_on_front` (trials,)."""
    figure, axes = _create_figure()
    x = x_objective.numeric_values
    y = y_objective.numeric_values
    axes.scatter(x[~is_on_front], y[~is_on_front], s=MARKER_AREA, c=MUTED_COLOR)
    axes.scatter(x[is_on_front], y[is_on_front], c=ACCENT_COLOR)
    _format_axis(axes, "x", x_objective)
    _format_axis(axes, "y", y_objective)
    return figure


def _create_figure(height_inches: float = FIGURE_HEIGHT_INCHES) -> tuple[Figure, Axes]:
    figure = Figure((FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
    return figure, figure.subplots()


def _draw_parallel_axis(axes: Axes, y: int, column: Column) -> FloatArray:
    """Draw the axis, name and tick labels of `column` at height `y`, and return each trial's position on it."""
    values = np.log10(column.numeric_values) if column.is_log_scale else column.numeric_values
    low = 0 if column.categories else np.nanmin(values)
    high = len(column.categories) - 1 if column.categories else np.nanmax(values)

    def normalize(unnormalized: FloatArray) -> FloatArray:
        return (unnormalized - low) / (high - low) if high > low else unnormalized - low + 0.5

    if column.categories:
        tick_count = min(len(column.categories), MAX_PARALLEL_TICK_COUNT)
        tick_values = np.linspace(low, high, tick_count).round()
        # An end label extends inward by its whole length, and an inner label by half of it to each side.
        max_length = int(PARALLEL_LABEL_CHARACTER_COUNT / max(2, 1.5 * (tick_count - 1)))
        labels = [_shorten_text(str(column.categories[int(index)]), max_length) for index in tick_values]
    else:
        tick_values = np.unique([low, high])
        labels = _format_numbers(10**tick_values if column.is_log_scale else tick_values)
    ticks = list(zip(normalize(tick_values), labels, strict=True))
    if np.isnan(values).any():
        ticks.append((INACTIVE_POSITION, "unused"))

    def draw_text(x: float, text: str, **options: Any) -> None:
        background = {"color": "white", "alpha": 0.8, "pad": 0.5}
        offset = (0, 4 if options["va"] == "bottom" else -5)
        axes.annotate(text, (x, y), offset, textcoords="offset points", bbox=background, parse_math=False, **options)

    axes.plot((0, 1), (y, y), color="black", linewidth=0.8)
    axes.plot([x for x, _ in ticks], [y] * len(ticks), "|", color="black")
    draw_text(0.5, _shorten_text(column.name, MAX_PARALLEL_NAME_LENGTH), ha="center", va="bottom")
    for x, label in ticks:
        draw_text(x, label, ha="left" if x <= 0 else "right" if x >= 1 else "center", va="top", fontsize=9)
    return np.nan_to_num(normalize(values), nan=INACTIVE_POSITION)


def _format_axis(axes: Axes, axis_name: Literal["x", "y"], column: Column) -> None:
    """Set the label, ticks and scale of one axis from `column`. User-supplied text is not parsed as mathtext."""
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_label_text(_shorten_text(column.name, MAX_AXIS_LABEL_LENGTH), parse_math=False)
    axes.grid(alpha=0.25)
    if column.categories:
        indices = range(0, len(column.categories), math.ceil(len(column.categories) / MAX_CATEGORY_TICK_COUNT))
        labels = [_shorten_text(str(column.categories[index]), MAX_CATEGORY_LENGTH) for index in indices]
        axis.set_ticks(indices, labels, parse_math=False)
        axes.set(**{f"{axis_name}lim": (-0.5, len(column.categories) - 0.5)})
        return
    if column.is_log_scale:
        axes.set(**{f"{axis_name}scale": "log"})
        axis.minorticks_off()  # On a range of about one decade, Matplotlib labels them, and they overlap.
    low, high = axis.get_view_interval()
    if column.is_log_scale and high > 100 * low:
        exponents = np.arange(math.ceil(math.log10(low)), math.log10(high))
        ticks = 10 ** exponents[:: math.ceil(len(exponents) / MAX_LOG_TICK_COUNT)]
    elif column.is_log_scale and high > 10 * low:
        # Round each tick to one significant digit, so that its label is short and exact.
        ticks = np.array([float(f"{tick:.0e}") for tick in np.geomspace(low, high, 7)[1::2]])
    else:
        is_integer = all(isinstance(value, int | None) for value in column.values)
        locator = MaxNLocator(4 if axis_name == "x" else 5, steps=[1, 2, 5, 10], integer=is_integer, min_n_ticks=1)
        ticks = np.asarray(locator.tick_values(low, high))
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    axis.set_ticks(ticks, _format_numbers(ticks))


def _format_numbers(values: FloatArray) -> list[str]:
    """Format the distinct `values` with four significant digits, or as many more as tell them apart."""
    for digit_count in range(4, 18):
        labels = [f"{value:.{digit_count}g}" for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels


def _shorten_text(text: str, max_length: int) -> str:
    """Replace the middle of `text` with an ellipsis if it exceeds `max_length`. Names often differ only at the end."""
    if len(text) <= max_length:
        return text
    suffix_length = max_length // 2
    return f"{text[: max_length - suffix_length - 1]}…{text[-suffix_length:]}"
