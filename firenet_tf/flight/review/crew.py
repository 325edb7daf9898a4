"""The two files that a ground crew exchanges with a review: the flight that the app opens, and the crew's marks."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, Base64Bytes, BaseModel, Field, ValidationError, field_validator

from firenet_tf.errors import InputError
from firenet_tf.flight.review.decisions import Verdict, apply_decisions, compute_event_key, save_decision
from firenet_tf.flight.review.exclusions import load_exclusion_zones
from firenet_tf.flight.writers.gis import format_events_geojson
from firenet_tf.flight.writers.report.images import IMAGE_FIELDS, embed_images
from firenet_tf.flight.writers.report.map_data import build_map_data
from firenet_tf.flight.writers.report.overview import rank_events
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.utils.files import write_durably

PHOTO_DIRECTORY = "crew"
MAX_MARKS_FILE_MB = 200
MAX_NOTE_LENGTH = 500
VERDICTS: dict[str, Verdict] = {"confirmed": "confirmed", "out": "confirmed", "false": "dismissed"}
"""By the crew's status. A fire that is out was a true detection, and stays on the map because it can rekindle."""


class Mark(BaseModel):
    """A crew's report on the event whose `compute_event_key` is `key`."""

    key: str
    event: int
    status: Literal["confirmed", "out", "false"] | None = None
    note: str = Field("", max_length=MAX_NOTE_LENGTH)
    time: AwareDatetime
    photo: Base64Bytes | None = None

    @field_validator("photo")
    @classmethod
    def _check_jpeg(cls, photo: bytes | None) -> bytes | None:
        if photo and not photo.startswith(b"\xff\xd8"):
            raise ValueError("is not a JPEG")
        return photo


class _MarksFile(BaseModel):
    format_version: Literal[1]
    marks: list[Mark]


def encode_flight_file(directory: Path, results: RunResults) -> bytes:
    """Return the `events.geojson` of the `results` in `directory`, with `map`, and each event's `key` and `images`."""
    results = apply_decisions(directory, results)
    ranked_events = rank_events(results.events)
    image_uris = embed_images(directory, ranked_events)
    events = [
        {
            **event,
            "key": compute_event_key(event),
            "images": [image_uris[event[name]] for name in IMAGE_FIELDS if event.get(name) in image_uris],
        }
        for event in ranked_events
    ]
    collection = json.loads(format_events_geojson(replace(results, events=events)))
    map_data = build_map_data(results, ranked_events, load_exclusion_zones(directory))
    if map_data:
        map_data["features"].pop("footprints", None)
    return json.dumps({**collection, "map": map_data}).encode()


def import_marks(directory: Path, results: RunResults, marks_path: Path, warn: Callable[[str], None]) -> int:
    """Store the marks in `marks_path` as decisions on the `results` in `directory`. Return how many were new.

    `warn` is called for each mark that cannot be applied in full. Raises `InputError` if the file is invalid.
    """
    events = {compute_event_key(event): event for event in apply_decisions(directory, results).events}
    imported_count = 0
    for mark in _read_marks(marks_path):
        if mark.key in events:
            imported_count += _apply_mark(directory, events[mark.key], mark, warn)
        else:
            warn(f"Skipped the mark on event {mark.event} in {marks_path}: it is from another run")
    return imported_count


def _read_marks(path: Path) -> list[Mark]:
    if path.stat().st_size > MAX_MARKS_FILE_MB * 1e6:
        raise InputError(f"{path} is over {MAX_MARKS_FILE_MB} MB")
    try:
        return _MarksFile.model_validate_json(path.read_bytes()).marks
    except ValidationError as error:
        first_error = error.errors()[0]
        detail = " ".join([*map(str, first_error["loc"]), first_error["msg"]])
        raise InputError(f"cannot read {path} as the ground app's marks ({detail})") from error


def _apply_mark(directory: Path, event: Mapping[str, Any], mark: Mark, warn: Callable[[str], None]) -> bool:
    """Append `mark` to the note of `event`, and set its verdict. Return False if the note already has the mark."""
    photo_path = f"{PHOTO_DIRECTORY}/{mark.key}-{mark.time:%Y%m%dT%H%M%S}.jpg"
    parts = [(mark.status or "").upper(), mark.note.strip(), f"photo {photo_path}" if mark.photo else ""]
    text = f"Crew, {mark.time.isoformat(' ', 'seconds')}: {'; '.join(filter(None, parts))}"
    if text in (event["note"] or ""):
        return False
    if mark.photo:
        (directory / PHOTO_DIRECTORY).mkdir(exist_ok=True)
        write_durably(directory / photo_path, mark.photo)
    changes = {"note": " | ".join(filter(None, [event["note"], text]))}
    if mark.status == "false" and event["review"] == "confirmed":
        warn(f"Event {event['id']} stays confirmed although a crew marked it false; dismiss it if they are right")
    elif mark.status:
        changes["review"] = VERDICTS[mark.status]
    save_decision(directory, event, changes)
    return True
