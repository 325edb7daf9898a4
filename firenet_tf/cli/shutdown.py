"""Turns Ctrl-C, SIGTERM and SIGHUP into flags, so that no signal interrupts the writing of results."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

FORCE_DELAY_S = 5.0
"""This long after the second signal, another one raises `KeyboardInterrupt`, to end a run that hangs."""


class ShutdownRequests:
    """The first signal stops the run, and the second aborts it."""

    def __init__(self) -> None:
        self._signal_times: list[float] = []

    def is_stopped(self) -> bool:
        return len(self._signal_times) >= 1

    def is_aborted(self) -> bool:
        return len(self._signal_times) >= 2

    def handle_signal(self, *_: object) -> None:
        if self.is_aborted() and time.monotonic() - self._signal_times[1] > FORCE_DELAY_S:
            raise KeyboardInterrupt
        self._signal_times.append(time.monotonic())


@contextmanager
def handle_shutdown_signals() -> Iterator[ShutdownRequests]:
    """Record the shutdown signals during the block. Outside the main thread, no handler can be installed."""
    requests = ShutdownRequests()
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = _list_shutdown_signals() if is_main_thread else []
    previous_handlers = {number: signal.signal(number, requests.handle_signal) for number in signal_numbers}
    try:
        yield requests
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _list_shutdown_signals() -> list[signal.Signals]:
    """Windows has no SIGHUP, and under `nohup` it must stay ignored."""
    handles_hangup = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if handles_hangup else [])]
