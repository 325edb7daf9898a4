"""Stores a user's decisions on events, and applies them to a run's results. No detection is ever deleted."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from firenet_tf.flight.review.exclusions import EXCLUSIONS_FILE, find_exclusion_zone, load_exclusion_zones
from firenet_tf.flight.review.storage import VersionedFile, read_versioned_file, update_versioned_file
from firenet_tf.flight.writers.summary import RunResults

DECISIONS_FILE = "review.json"
REVIEW_FILES = (DECISIONS_FILE, EXCLUSIONS_FILE)
"""They belong to one run, and are rotated with its results."""
KEY_FIELDS = ("id", "source", "confirmed_time_s", "first_seen", "picture")

type Verdict = Literal["confirmed", "dismissed"]


class Decision(BaseModel):
    event: int
    review: Verdict | None = None
    note: str | None = None
    time: datetime | None = None
    """The time of the latest change."""


class _DecisionFile(VersionedFile):
    decisions: dict[str, Decision] = {}
    """The decisions, keyed by `compute_event_key`."""


def compute_event_key(event: Mapping[str, Any]) -> str:
    """Identify `event` across runs: ids restart in each run, but a directory never reuses a `picture` path."""
    return hashlib.sha256(json.dumps([event.get(name) for name in KEY_FIELDS]).encode()).hexdigest()[:16]


def save_decision(directory: Path, event: Mapping[str, Any], changes: Mapping[str, str | None]) -> None:
    """Apply `changes`, which has `review`, `note` or both, to the stored decision on `event`."""
    key = compute_event_key(event)
    with update_versioned_file(directory / DECISIONS_FILE, _DecisionFile) as content:
        previous = content.decisions.get(key) or Decision(event=event["id"], **_get_inherited_fields(event))
        time = datetime.now().astimezone().replace(microsecond=0)
        content.decisions[key] = Decision.model_validate({**previous.model_dump(), **changes, "time": time})


def apply_decisions(directory: Path, results: RunResults) -> RunResults:
    """Return `results` with `review`, `note` and `excluded_by` in each event, from the files in `directory`.

    An event without a stored decision keeps the `review` and `note` that it has, as in merged results. A confirmed
    event is never excluded. Raises `InputError` if a file is invalid.
    """
    decisions = read_versioned_file(directory / DECISIONS_FILE, _DecisionFile).decisions
    zones = load_exclusion_zones(directory)
    events = []
    for event in results.events:
        decision = decisions.get(compute_event_key(event)) if decisions else None
        fields = decision.model_dump(include={"review", "note"}) if decision else _get_inherited_fields(event)
        zone_name = None if fields["review"] == "confirmed" else find_exclusion_zone(zones, event)
        events.append({**event, **fields, "excluded_by": zone_name})
    return replace(results, events=events)


def is_active(event: Mapping[str, Any]) -> bool:
    """Whether `event` still counts as a fire: it is neither dismissed nor excluded."""
    return event.get("review") != "dismissed" and not event.get("excluded_by")


def _get_inherited_fields(event: Mapping[str, Any]) -> dict[str, Any]:
    return {"review": event.get("review"), "note": event.get("note")}
