"""A confirmed fire: the tracks of its flames, its heat and its smoke."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from firenet_tf.classes import LABELS_BY_SEVERITY, Label
from firenet_tf.detections import round_temperature
from firenet_tf.geo.coordinates import format_mgrs
from firenet_tf.geo.location import Location
from firenet_tf.geo.pose import CameraPose
from firenet_tf.tracking.growth import classify_trend, compute_level
from firenet_tf.tracking.observation import Observation
from firenet_tf.tracking.position import PositionEstimate
from firenet_tf.tracking.track import FrameTime, Track

MIN_THUMBNAIL_GAIN = 1.25
"""A new thumbnail must score this much higher than the last, so that one is not written for every frame."""
TRUNCATION_PENALTY = 0.7

FIELDS = (
    *("id", "label", "level", "lat", "lon", "error_m", "area_m2", "trend", "growth"),
    *("first_time_s", "confirmed_time_s", "last_time_s", "first_seen", "last_seen", "source", "last_source"),
    *("pictures", "score", "drone_lat", "drone_lon", "picture"),
    *("mgrs", "position_error", "max_temperature_c", "saturated", "doubtful"),
)
"""The fields of `Event.to_dict` that are columns of a table, in order."""


@dataclass
class Thumbnail:
    """The images of an event, as paths in the output directory, and where they were taken from."""

    picture: str | None = None
    """The whole image, with the event outlined."""
    crop: str | None = None
    thermal_picture: str | None = None
    temperature_range_c: tuple[float, float] | None = None
    """The ends of the color scale of `thermal_picture`."""
    picture_source: str | None = None
    picture_path: str | None = None
    picture_time_s: float | None = None


@dataclass(eq=False)
class Event:
    id: int
    tracks: list[Track]
    """The first is the primary track, which gives the label and the trend."""
    first: FrameTime
    confirmed: FrameTime
    last: FrameTime
    image_count: int = 0
    score: float = 0
    position: PositionEstimate = field(default_factory=PositionEstimate)
    geolocation_error: str | None = None
    drone_position: tuple[float, float] | None = None
    thumbnail: Thumbnail = field(default_factory=Thumbnail)
    thumbnail_score: float = 0
    max_temperature_c: float | None = None
    is_saturated: bool = False
    doubt_reason: str | None = None
    """Why a thermal image contradicts the flames."""
    is_hot: bool = False
    """Whether a thermal image has shown heat at the event, which overrules `doubt_reason`."""

    @property
    def label(self) -> Label:
        return self.tracks[0].label

    @cached_property
    def location(self) -> Location | None:
        return self.position.compute_location()

    def has_label(self, label: Label) -> bool:
        return any(track.label == label for track in self.tracks)

    def add_track(self, track: Track) -> bool:
        """Return whether `track` has a more severe label than the event, and so becomes the primary track."""
        track.event_id = self.id
        if LABELS_BY_SEVERITY.index(track.label) >= LABELS_BY_SEVERITY.index(self.label):
            self.tracks.append(track)
            return False
        if self.label == "smoke":
            self.position = PositionEstimate()
        if "hotspot" in (self.label, track.label):  # The two detectors' scores are not comparable.
            self.score = 0
        self.tracks.insert(0, track)
        self.thumbnail_score = 0
        return True

    def update(self, pass_ids: dict[Observation, int], frame_time: FrameTime, pose: CameraPose | None) -> bool:
        """Add one image's observations, each with its pass ID. Return whether the image is the new thumbnail."""
        self.last = frame_time
        vars(self).pop("location", None)
        for observation, pass_id in pass_ids.items():
            # A plume's position is used only until something on the ground is seen.
            if observation.location and (observation.label != "smoke" or self.label == "smoke"):
                self.position.add(observation.location, pass_id)
            if observation.label == "hotspot":
                self._add_hotspot(observation)
        observations = [observation for observation in pass_ids if observation.label == self.label]
        if not observations:
            return False
        self.score = max(self.score, *(observation.score for observation in observations))
        largest = max(observations, key=lambda observation: observation.area_fraction)
        size = math.sqrt(sum(observation.area_fraction for observation in observations))
        thumbnail_score = largest.score * size * (TRUNCATION_PENALTY if largest.is_truncated else 1)
        is_thumbnail = thumbnail_score > MIN_THUMBNAIL_GAIN * self.thumbnail_score
        if is_thumbnail:
            self.thumbnail_score = thumbnail_score
        if pose and pose.lat is not None and pose.lon is not None and (is_thumbnail or not self.drone_position):
            self.drone_position = round(pose.lat, 8), round(pose.lon, 8)
        return is_thumbnail

    def to_dict(self) -> dict[str, Any]:
        """Return the event's properties in `events.geojson`."""
        primary = self.tracks[0]
        location = self.location.to_dict() if self.location else {}
        growth = primary.ground_areas.compute_growth() or primary.image_areas.compute_growth()
        trend = classify_trend(growth)
        area_m2 = self._compute_area_m2()
        drone_lat, drone_lon = self.drone_position or (None, None)
        return {
            "id": self.id,
            "label": self.label,
            "level": compute_level(self.label != "smoke", area_m2, primary.area_fraction, trend == "growing"),
            **{name: location.get(name) for name in ("lat", "lon", "error_m")},
            "area_m2": area_m2 and round(area_m2, 1),
            "trend": trend,
            "growth": growth and round(growth, 2),
            "first_time_s": round(self.first.time_s, 3),
            "confirmed_time_s": round(self.confirmed.time_s, 3),
            "last_time_s": round(self.last.time_s, 3),
            "first_seen": self.first.format_timestamp(),
            "last_seen": self.last.format_timestamp(),
            "source": self.first.source,
            "last_source": self.last.source,
            "pictures": self.image_count,
            "score": round(self.score, 3),
            "drone_lat": drone_lat,
            "drone_lon": drone_lon,
            **vars(self.thumbnail),
            "mgrs": format_mgrs(location["lat"], location["lon"]) if location else None,
            "position_error": None if location else self.geolocation_error,
            "max_temperature_c": round_temperature(self.max_temperature_c),
            "saturated": self.is_saturated,
            "doubtful": None if self.is_hot else self.doubt_reason,
        }

    def _add_hotspot(self, observation: Observation) -> None:
        self.is_hot = True
        self.is_saturated |= observation.is_saturated
        temperatures_c = (self.max_temperature_c, observation.max_temperature_c)
        self.max_temperature_c = max((value for value in temperatures_c if value is not None), default=None)

    def _compute_area_m2(self) -> float | None:
        """Return the total area of the flames or of the hot spots, whichever is larger, since they overlap."""
        totals_m2 = (
            sum(track.area_m2 or 0 for track in self.tracks if track.label == label) for label in ("fire", "hotspot")
        )
        return max(totals_m2) or None
