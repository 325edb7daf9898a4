"""Limits the share of a run's time that repeated work may take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

INITIAL_CREDIT_S = 1.0
MAX_TIME_FRACTION = 0.05


class TimeBudget:
    """A budget for work whose cost grows with the run. Skipping it while over budget keeps the total linear."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._spent_s = 0.0

    @property
    def has_credit(self) -> bool:
        return self._spent_s <= INITIAL_CREDIT_S + MAX_TIME_FRACTION * (time.monotonic() - self._start_time)

    @contextmanager
    def measure_cost(self) -> Iterator[None]:
        start_time = time.monotonic()
        yield
        self._spent_s += time.monotonic() - start_time
