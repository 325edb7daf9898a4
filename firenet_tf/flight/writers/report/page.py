"""Renders the report, as a file and as the page that `firenet review` serves."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from firenet_tf.errors import InputError
from firenet_tf.flight.review.decisions import compute_event_key
from firenet_tf.flight.review.exclusions import load_exclusion_zones
from firenet_tf.flight.writers.report import formatting
from firenet_tf.flight.writers.report.background import ReportOptions, load_background
from firenet_tf.flight.writers.report.images import embed_images, quote_path
from firenet_tf.flight.writers.report.map_data import build_map_data
from firenet_tf.flight.writers.report.overview import compose_headline, counts_as_fire, rank_events
from firenet_tf.flight.writers.summary import FrameStatus, RunResults
from firenet_tf.geo.coordinates import format_decimal_degrees, format_degrees_minutes, format_mgrs
from firenet_tf.thermal.rendering import SCALE_COLORS
from firenet_tf.tracking.growth import LEVEL_AREAS_M2
from firenet_tf.utils.files import write_atomically

PRIORITY_EVENT_COUNT = 20
"""The pictures of this many events are embedded before those of the unconfirmed detections."""
MIN_ZONE_RADIUS_M = 10


def write_report(path: Path, results: RunResults, options: ReportOptions | None = None) -> None:
    """Write the report of `results`, whose pictures are relative to the directory of `path`.

    Only a finished run gets a map background, since rendering it would delay the alerts of a running one.
    """
    background = load_background(path.parent, results, options) if results.is_finished else None
    with write_atomically(path) as partial:
        partial.write_bytes(render_report(path.parent, results, background))


def render_report(
    directory: Path, results: RunResults, background: Mapping[str, Any] | None, is_review: bool = False
) -> bytes:
    """With `is_review`, the page has the review controls, and requests its pictures from the server."""
    context = _build_context(results, is_review)
    events = context["events"]
    entries = [*events[:PRIORITY_EVENT_COUNT], *results.unconfirmed, *events[PRIORITY_EVENT_COUNT:]]
    try:
        zones = load_exclusion_zones(directory)
    except InputError:  # `apply_decisions` reports it, and the events must still be shown.
        zones = []
    map_data = build_map_data(results, events, zones)
    if map_data and background and background["tiles"]:
        map_data["background"] = {name: background[name] for name in ("title", "tiles")}
    page = _render_template(
        "flight.html",
        **context,
        zones=zones,
        map_data=map_data,
        background=background,
        picture_uris={} if is_review else embed_images(directory, entries),
    )
    return page.encode(errors="replace")


def render_overview(results: RunResults) -> str:
    return _render_template("flight/overview.html", **_build_context(results, is_review=True))


def render_badges(event: Mapping[str, Any]) -> str:
    return _render_template("flight/badges.html", event=event)


def _render_template(name: str, **values: Any) -> str:
    return _get_environment().get_template(name).render(values)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("firenet_tf"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals.update(
        statuses=FrameStatus,
        level_areas_m2=LEVEL_AREAS_M2,
        scale_colors=SCALE_COLORS,
        formatting=formatting,
        coordinate_formatters=(format_decimal_degrees, format_degrees_minutes, format_mgrs),
        counts_as_fire=counts_as_fire,
        compute_event_key=compute_event_key,
        quote_path=quote_path,
        suggest_zone_radius_m=lambda event: math.ceil(max(MIN_ZONE_RADIUS_M, event["error_m"])),
        read_asset=_read_asset,
    )
    return environment


def _build_context(results: RunResults, is_review: bool) -> dict[str, Any]:
    perimeters = [feature["properties"] for feature in results.layers.perimeters]
    return {
        "results": results,
        "is_review": is_review,
        "events": rank_events(results.events),
        "headline": compose_headline(results),
        "flight_center": _find_flight_center(results),
        "perimeters": {event_id: perimeter for perimeter in perimeters for event_id in perimeter["events"]},
        "build_source_url": _build_review_url if is_review else _build_file_url,
    }


def _find_flight_center(results: RunResults) -> tuple[float, float] | None:
    """Return the latitude and longitude of the point of the flight path that is nearest to its median."""
    points = [point for source in results.sources for point in source.path]
    if not points:
        return None
    return points[np.linalg.norm(np.array(points) - np.median(points, axis=0), axis=1).argmin()]


def _build_file_url(event: Mapping[str, Any]) -> str:
    return Path(event["picture_path"]).absolute().as_uri()


def _build_review_url(event: Mapping[str, Any]) -> str:
    return f"/sources/{compute_event_key(event)}"


@cache
def _read_asset(name: str) -> Markup:
    return Markup((files("firenet_tf") / "web" / name).read_text(encoding="utf-8"))
