"""Decides where a run starts: at the first input, or at the checkpoint of an interrupted run."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from firenet_tf.errors import InputError
from firenet_tf.flight.results import DETECTIONS_FILE, RESULT_FILES
from firenet_tf.flight.resume.state import (
    DELIVERIES_FILE,
    Checkpoint,
    InputEntry,
    Manifest,
    compute_fingerprint,
    read_checkpoint,
    read_manifest,
)
from firenet_tf.flight.sources import Source, find_sources
from firenet_tf.flight.writers.directory import STATE_DIRECTORY, rotate_results
from firenet_tf.flight.writers.json_lines import read_json_lines
from firenet_tf.tracking.snapshot import load_tracker
from firenet_tf.tracking.tracker import Tracker

RESTART_HINT = "Run without --resume to examine everything again; the earlier results are kept under a number"


@dataclass
class RunPlan:
    manifest: Manifest
    sources: list[Source]
    """The sources of the inputs of `manifest` after the checkpoint."""
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    tracker: Tracker = field(default_factory=Tracker)
    deliveries: list[dict[str, Any]] = field(default_factory=list)


def plan_run(
    output_directory: Path,
    sources: Sequence[Source],
    settings: dict[str, Any],
    *,
    has_webhook: bool,
    resume: bool,
    warn: Callable[[str], None],
) -> RunPlan:
    """The caller holds the lock. If resuming is not safe, raise `InputError` and leave every file as it is."""
    manifest = Manifest(
        settings=settings,
        inputs=[InputEntry.from_source(source) for source in sources],
        has_stream=any(source.kind == "stream" for source in sources),
        has_webhook=has_webhook,
    )
    plan = RunPlan(manifest, list(sources))
    result_paths = [output_directory / name for name in RESULT_FILES]
    if resume and any(path.exists() and path.stat().st_size for path in result_paths):
        try:
            return _plan_resumed_run(output_directory, plan, warn)
        except InputError as error:
            raise InputError(f"cannot resume {output_directory}: {error}. {RESTART_HINT}") from error
    if resume:
        warn(f"{output_directory} has no run to resume, so every input is examined")
    _clear_directory(output_directory, warn)
    return plan


def _clear_directory(output_directory: Path, warn: Callable[[str], None]) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(output_directory / STATE_DIRECTORY)
    if rotated_path := rotate_results(output_directory):
        warn(f"The earlier results are now {rotated_path} and the files of its number")


def _plan_resumed_run(output_directory: Path, requested: RunPlan, warn: Callable[[str], None]) -> RunPlan:
    stored = read_manifest(output_directory)
    if not stored:
        raise InputError("it has no readable resume state; FireNet 0.4.0 and earlier wrote none")
    _check_compatible(stored, requested.manifest)
    checkpoint = read_checkpoint(output_directory)
    completed = stored.inputs[: checkpoint.completed_count] if checkpoint else []
    changed = [entry for entry in stored.inputs if compute_fingerprint(entry.path) not in (entry.fingerprint, None)]
    if changed_names := [entry.name for entry in set(changed) & set(completed)]:
        others = f" and {len(changed_names) - 1} more" if changed_names[1:] else ""
        raise InputError(f"{min(changed_names)}{others} changed after being examined")
    plan = _order_inputs(stored, len(completed), requested)
    plan.manifest.run_id = stored.run_id
    plan.manifest.has_webhook |= stored.has_webhook
    changed_sources = {entry.name for entry in changed}
    deliveries = read_json_lines(output_directory / STATE_DIRECTORY / DELIVERIES_FILE)
    plan.deliveries = [event for event in deliveries if event["last_source"] not in changed_sources]
    if not checkpoint:
        warn(f"No checkpoint matches {output_directory / DETECTIONS_FILE}, so every input is examined again")
        _clear_directory(output_directory, warn)
        return plan
    _check_redoable(output_directory, checkpoint, stored.inputs[len(completed) :])
    plan.checkpoint = checkpoint
    if checkpoint.tracker is not None:
        try:
            plan.tracker = load_tracker(checkpoint.tracker)
        except (ValueError, LookupError) as error:
            raise InputError("the events in its checkpoint are corrupt") from error
    warn(f"Resuming: {len(completed):,} of {len(plan.manifest.inputs):,} inputs are already done")
    return plan


def _check_compatible(stored: Manifest, requested: Manifest) -> None:
    if stored.has_stream or requested.has_stream:
        raise InputError("a run with a live stream cannot be resumed")
    differences = [
        f"{name} was {stored.settings.get(name)} and is now {value}"
        for name, value in requested.settings.items()
        if stored.settings.get(name) != value
    ]
    if differences:
        raise InputError("; ".join(differences))
    if {entry.path for entry in stored.inputs}.isdisjoint(entry.path for entry in requested.inputs):
        raise InputError(f"none of its inputs, such as {stored.inputs[0].path}, is among those found now")


def _check_redoable(output_directory: Path, checkpoint: Checkpoint, pending: Sequence[InputEntry]) -> None:
    """The lines after the checkpoint are discarded, which must not lose the detections of a file that is gone."""
    missing_names = {entry.name for entry in pending if compute_fingerprint(entry.path) is None}
    for line in read_json_lines(output_directory / DETECTIONS_FILE, checkpoint.detections_position.size):
        if line.get("regions") and line["source"] in missing_names:
            raise InputError(f"{line['source']} has detections and was not finished, but no longer exists")


def _order_inputs(stored: Manifest, completed_count: int, requested: RunPlan) -> RunPlan:
    """Keep the stored order, and so the event ids. New files follow, and files that have disappeared come last."""
    found = {
        entry.path: (entry, source) for entry, source in zip(requested.manifest.inputs, requested.sources, strict=True)
    }
    for entry in stored.inputs[:completed_count]:
        found.pop(entry.path, None)
    pending = []
    missing = []
    for entry in stored.inputs[completed_count:]:
        if entry.path in found:
            pending.append(found.pop(entry.path))
        elif compute_fingerprint(entry.path) is None:
            missing.append((entry, Source(Path(entry.name), "it no longer exists")))
        else:
            source = find_sources([entry.path])[0]
            pending.append((InputEntry.from_source(source), source))
    remaining = [*pending, *found.values(), *missing]
    inputs = [*stored.inputs[:completed_count], *(entry for entry, _ in remaining)]
    return RunPlan(replace(requested.manifest, inputs=inputs), [source for _, source in remaining])
