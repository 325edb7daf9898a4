"""The state behind `firenet review`: the run's results, the changes to them, and the rewriting of its exports."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from firenet_tf.errors import InputError
from firenet_tf.flight.results import DETECTIONS_FILE, load_results, write_results
from firenet_tf.flight.review.decisions import apply_decisions, compute_event_key, save_decision
from firenet_tf.flight.review.exclusions import ExclusionZone, add_exclusion_zones, remove_exclusion_zone
from firenet_tf.flight.writers.formatting import describe_exception
from firenet_tf.flight.writers.report.background import ReportOptions, load_background
from firenet_tf.flight.writers.report.overview import counts_as_fire
from firenet_tf.flight.writers.report.page import render_badges, render_overview, render_report
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.utils.files import lock_directory

EXPORT_RETRY_INTERVAL_S = 2.0


class UnknownEventError(InputError):
    """The page shows an event that the directory's current run does not have."""


class ReviewSession:
    """Thread-safe. A change is stored before its method returns; `keep_exports_current` then updates the exports.

    `warn` is called with the message of each failed export.
    """

    def __init__(self, directory: Path, options: ReportOptions | None, warn: Callable[[str], None]) -> None:
        self.directory = directory
        self._options = options
        self._warn = warn
        self._lock = threading.RLock()
        self._export_requested = threading.Event()
        self._export_error: str | None = None
        self._reload_results()
        # An earlier session may have been killed between a decision and its export.
        if options or self._apply_decisions().events != self._results.events:
            self._export_requested.set()

    def render_page(self) -> bytes:
        with self._lock:
            self._reload_results()
            results = self._apply_decisions()
        background = load_background(self.directory, results, self._options)
        return render_report(self.directory, results, background, is_review=True)

    def find_event(self, key: str) -> dict[str, Any]:
        """Return the event whose `compute_event_key` is `key`. Raises `UnknownEventError`."""
        with self._lock:
            if self._get_log_version() != self._log_version:
                self._reload_results()
            if key not in self._events_by_key:
                raise UnknownEventError("the directory now holds another run; reload the page")
            return self._events_by_key[key]

    def record_decision(self, key: str, changes: Mapping[str, str | None]) -> dict[str, Any]:
        """Store `changes` for the event with `key`, and return what the page needs to show its new state."""
        with self._lock:
            event = self.find_event(key)
            save_decision(self.directory, event, changes)
            self._export_requested.set()
            results = self._apply_decisions()
        event = next(updated for updated in results.events if updated["id"] == event["id"])
        return {
            "review": event["review"],
            "note": event["note"],
            "is_active": counts_as_fire(event),
            "badges_html": render_badges(event),
            "overview_html": render_overview(results),
            "export_error": self._export_error,
        }

    def add_circular_zone(self, key: str, name: str, radius_m: float) -> None:
        """Add a circular exclusion zone around the event with `key`."""
        event = self.find_event(key)
        if event["lat"] is None:
            raise InputError(f"event {event['id']} has no position")
        self.add_zones([ExclusionZone.from_circle(name, event["lat"], event["lon"], radius_m)])

    def add_zones(self, zones: Sequence[ExclusionZone]) -> None:
        if zones:
            add_exclusion_zones(self.directory, zones)
            self._export_requested.set()

    def remove_zone(self, zone_id: str) -> None:
        remove_exclusion_zone(self.directory, zone_id)
        self._export_requested.set()

    @contextmanager
    def keep_exports_current(self) -> Iterator[None]:
        """Rewrite the exports on another thread during the block, so that a large run does not delay each decision."""
        stop = threading.Event()

        def export_until_stopped() -> None:
            while not stop.is_set():
                if self._export_requested.wait(0.1) and not self._export_results():
                    stop.wait(EXPORT_RETRY_INTERVAL_S)

        thread = threading.Thread(target=export_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            if self._export_requested.is_set():
                self._export_results()

    def _export_results(self) -> bool:
        """Return whether the exports were written. They are not while a run, which writes them too, has the lock."""
        with ExitStack() as stack:
            try:
                stack.enter_context(lock_directory(self.directory))
            except InputError:
                return False
            self._export_requested.clear()
            try:
                write_results(self.directory, load_results(self.directory), self._options)
            except Exception as error:
                message = f"The exports are out of date: {describe_exception(error)}"
                if message != self._export_error:
                    self._warn(message)
                self._export_error = message
                self._export_requested.set()
                return False
        self._export_error = None
        return True

    def _apply_decisions(self) -> RunResults:
        return apply_decisions(self.directory, self._results)

    def _reload_results(self) -> None:
        self._log_version = self._get_log_version()
        self._results = load_results(self.directory)
        self._events_by_key = {compute_event_key(event): event for event in self._results.events}

    def _get_log_version(self) -> tuple[int, int] | None:
        """Return a value that changes when a run writes to the directory, and not when the exports are rewritten."""
        log_path = self.directory / DETECTIONS_FILE
        return (log_path.stat().st_mtime_ns, log_path.stat().st_size) if log_path.exists() else None
