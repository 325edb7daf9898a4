"""Grouping and averaging of per-image results, shared by every task's metrics."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Protocol

from firenet_tf.data.dataset import Example


class ExampleResult(Protocol):
    """A model's result on one example."""

    @property
    def example(self) -> Example: ...


def group_results[Result: ExampleResult](results: Iterable[Result]) -> dict[str, list[Result]]:
    """Return `results` by the name of their example's group, sorted by name."""
    groups = defaultdict(list)
    for result in results:
        groups[result.example.group].append(result)
    return dict(sorted(groups.items()))


def compute_mean_ignoring_none(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are not None, or None if there are none."""
    defined_values = [value for value in values if value is not None]
    return fmean(defined_values) if defined_values else None
