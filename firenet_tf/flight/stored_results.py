"""The stored form of a run's results, which is read back for review, comparison and merging."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from firenet_tf.classes import Label
from firenet_tf.errors import InputError
from firenet_tf.flight.writers.json_lines import read_json_lines
from firenet_tf.flight.writers.summary import FrameStatus, SourceSummary
from firenet_tf.geo.pose import CameraPose
from firenet_tf.mapping.layers import Feature
from firenet_tf.video.frame import Gap


def _validate_time(time: str) -> str:
    datetime.fromisoformat(time)
    return time


_Latitude = Annotated[float, Field(ge=-90, le=90)]
_Longitude = Annotated[float, Field(ge=-540, le=540)]
_Time = Annotated[str, AfterValidator(_validate_time)]
_Rings = Annotated[list[Annotated[list[tuple[_Longitude, _Latitude]], Field(min_length=4)]], Field(min_length=1)]


class _OpenModel(BaseModel):
    """Checks the fields that the writers depend on, and keeps any others."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class _Event(_OpenModel):
    id: int
    label: Label
    level: int
    lat: _Latitude | None
    lon: _Longitude | None
    error_m: float | None
    area_m2: float | None
    first_seen: _Time | None
    last_seen: _Time | None
    source: str
    drone_lat: _Latitude | None
    drone_lon: _Longitude | None
    picture: str | None

    @model_validator(mode="after")
    def _check_position(self) -> _Event:
        if len({self.lat is None, self.lon is None, self.error_m is None}) > 1:
            raise ValueError("lat, lon and error_m must all be given, or all be null")
        return self


class _EventFeature(BaseModel):
    properties: _Event


class EventsFile(BaseModel):
    format_version: Literal[1]
    finished: bool
    not_examined: list[str]
    unconfirmed: list[dict[str, Any]] = []
    unconfirmed_omitted: int = 0
    undelivered_alerts: list[dict[str, Any]] = []
    features: list[_EventFeature]


class _Polygon(BaseModel):
    type: Literal["Polygon"]
    coordinates: _Rings


class _MultiPolygon(BaseModel):
    type: Literal["MultiPolygon"]
    coordinates: Annotated[list[_Rings], Field(min_length=1)]


class _Area(_OpenModel):
    area_m2: float


class _Perimeter(_Area):
    event: int
    events: Annotated[list[int], Field(min_length=1)]
    area_ha: float
    error_m: float
    time: _Time | None
    complete: bool


class _PolygonFeature[Properties](BaseModel):
    type: Literal["Feature"]
    geometry: Annotated[_Polygon | _MultiPolygon, Field(discriminator="type")]
    properties: Properties


class PerimetersFile(BaseModel):
    format_version: Literal[1]
    features: list[_PolygonFeature[_Perimeter]]


class CoverageFile(BaseModel):
    format_version: Literal[1]
    features: list[_PolygonFeature[_Area]]


class SummaryFile(BaseModel):
    """All of a run's results that no other file has."""

    format_version: Literal[1] = 1
    start_time: _Time | None = None
    end_time: _Time | None = None
    covered_fraction: float | None = None
    warnings: list[str] = []
    write_errors: list[str] = []
    sources: list[SourceSummary]
    search_area: list[Feature] = []
    gaps: list[Feature] = []
    changes: list[Feature] = []
    footprints: list[Feature] = []


def read_stored_file[Model: BaseModel](path: Path, model: type[Model]) -> tuple[Model, dict[str, Any]]:
    """Return the JSON in `path`, validated as `model` and as it is stored. Raises `InputError`."""
    try:
        # Pydantic's JSON parser rejects the surrogates that stand for a file name's undecodable bytes.
        content = json.loads(path.read_bytes())
        return model.model_validate(content), content
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, first["loc"]))
        if location == "format_version" and first["type"] != "missing":
            raise InputError(f"{path} has format_version {first['input']!r}; upgrade FireNet to read it") from error
        raise InputError(f"{path} is not a FireNet result: {location or 'its content'}: {first['msg']}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def rebuild_sources(detections_path: Path) -> list[SourceSummary]:
    """Return the summaries of a run that stored none, as before FireNet 0.6, from its `detections.jsonl`."""
    sources: dict[str | None, SourceSummary] = {}
    try:
        for line in read_json_lines(detections_path):
            if "error" in line and "gap" not in line:
                continue
            is_photo = line.get("frame") is None and "gap" not in line
            name = None if is_photo else line["source"]
            if name not in sources:
                sources[name] = SourceSummary(name or "Photos", is_photos=is_photo)
            _replay_line(sources[name], line)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{detections_path} has a line that FireNet did not write") from error
    return list(sources.values())


def _replay_line(source: SourceSummary, line: dict[str, Any]) -> None:
    if "gap" in line:
        gap = Gap(line["gap"]["from_s"], line["gap"]["to_s"], line["error"].rpartition(", as ")[2])
        # A stream's outage has one line when it starts and one when it ends.
        source.gaps = [other for other in source.gaps if (other.from_s, other.to_s) != (gap.from_s, None)]
        source.add_gap(gap)
        return
    confirmed_labels = {region["label"] for region in line["regions"] if region["event"]}
    if confirmed_labels:
        status = FrameStatus.SMOKE if confirmed_labels == {"smoke"} else FrameStatus.FIRE
    else:
        status = FrameStatus.UNCONFIRMED if line["regions"] else FrameStatus.CLEAR
    camera = line["camera"] or {}
    time_s = source.frame_count if source.is_photos else line["time_s"]
    source.add_frame(time_s, status, CameraPose(lat=camera.get("lat"), lon=camera.get("lon")))
