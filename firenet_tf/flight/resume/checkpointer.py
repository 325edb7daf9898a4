"""Writes a run's checkpoints between its inputs."""

import time

from firenet_tf.flight.resume.plan import RunPlan
from firenet_tf.flight.resume.state import compute_fingerprint, write_checkpoint, write_manifest
from firenet_tf.flight.time_budget import TimeBudget
from firenet_tf.flight.writers.directory import STATE_DIRECTORY, OutputDirectory
from firenet_tf.tracking.snapshot import dump_tracker

SYNC_INTERVAL_S = 5.0


class Checkpointer:
    """Saves `plan.checkpoint`, whose members the pipeline updates in place.

    Once an input is left unfinished or a write has failed, no checkpoint follows, so a resumed run repeats from there.
    """

    def __init__(self, plan: RunPlan, directory: OutputDirectory) -> None:
        self._plan = plan
        self._directory = directory
        self._budget = TimeBudget()
        self._saved_count: int | None = None
        self._is_frozen = False
        self._next_sync_time = 0.0
        self.save(force=True)
        with directory.catch_write_errors(STATE_DIRECTORY):
            write_manifest(directory.path, plan.manifest)

    def are_inputs_unchanged(self, input_count: int) -> bool:
        """Return whether the next `input_count` inputs match the manifest. They do not if their card was removed."""
        start = self._plan.checkpoint.completed_count
        entries = self._plan.manifest.inputs[start : start + input_count]
        return all(compute_fingerprint(entry.path) == entry.fingerprint for entry in entries)

    def complete_inputs(self, input_count: int, force: bool) -> None:
        self._plan.checkpoint.completed_count += input_count
        self.save(force)

    def freeze(self) -> None:
        self._is_frozen = True

    def save(self, force: bool = False) -> None:
        """Call only between inputs. Without `force`, skip the checkpoint while the time budget is spent."""
        checkpoint = self._plan.checkpoint
        if self._is_frozen or self._directory.write_errors or checkpoint.completed_count == self._saved_count:
            return
        if force or self._budget.has_credit:
            with self._budget.measure_cost(), self._directory.catch_write_errors(STATE_DIRECTORY):
                is_durable = force or time.monotonic() >= self._next_sync_time
                if is_durable:
                    self._directory.detections.sync()
                    self._next_sync_time = time.monotonic() + SYNC_INTERVAL_S
                checkpoint.detections_position = self._directory.detections.position
                checkpoint.tracker = dump_tracker(self._plan.tracker)
                write_checkpoint(self._directory.path, checkpoint, is_durable)
                self._saved_count = checkpoint.completed_count
