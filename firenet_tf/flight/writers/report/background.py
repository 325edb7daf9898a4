"""Chooses and caches the map's background. The cache lets `firenet review` show it after the card is removed."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from firenet_tf.errors import InputError
from firenet_tf.flight.writers.report.basemap import EQUATOR_M, render_basemap
from firenet_tf.flight.writers.report.mosaic import render_mosaic
from firenet_tf.flight.writers.report.tiles import Tile, project_to_world
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.imaging.html import encode_data_uri
from firenet_tf.utils.files import write_json
from firenet_tf.utils.typing import FloatArray

CACHE_FILE = ".background.json"
CACHE_VERSION = 1
BASEMAP_MARGIN_FRACTION = 0.3
MIN_BASEMAP_MARGIN_M = 200


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    basemap: Path | None = None
    """A GeoTIFF or raster PMTiles file to show instead of the flight's own images."""


def load_background(directory: Path, results: RunResults, options: ReportOptions | None) -> dict[str, Any] | None:
    """Return the `title`, `tiles` and `warning` of the background, or None if `results` has no position.

    Without `options`, whichever background was last rendered for these results is reused.
    """
    footprints = [feature["properties"] for feature in results.layers.footprints]
    positions = _list_positions(results)
    if not len(positions):
        return None
    inputs = [CACHE_VERSION, [footprint["path"] for footprint in footprints], results.start_time]
    key = hashlib.sha256(json.dumps(inputs, default=str).encode() + positions.round(6).tobytes()).hexdigest()
    basemap = options.basemap if options else None
    basemap_version = [basemap.name, basemap.stat().st_mtime_ns] if basemap and basemap.exists() else None
    with suppress(OSError, ValueError, KeyError):
        cached = json.loads((directory / CACHE_FILE).read_bytes())
        if cached["key"] == key and cached["tiles"] and (options is None or cached["basemap"] == basemap_version):
            return cached
    tiles: dict[Tile, bytes] = {}
    warning = None
    if basemap:
        try:
            tiles = render_basemap(basemap, _compute_surroundings(positions))
            warning = None if tiles else f"The basemap {basemap.name} does not cover this flight."
        except InputError as error:
            warning = f"The basemap is not shown: {error}"
    background = {
        "key": key,
        "basemap": basemap_version,
        "title": "Basemap" if tiles else "Photos",
        "warning": warning,
        "tiles": [
            {"bounds": tile.compute_bounds(), "uri": encode_data_uri(content, "image/jpeg")}
            for tile, content in (tiles or render_mosaic(directory, footprints)).items()
        ],
    }
    with suppress(OSError):
        write_json(directory / CACHE_FILE, background)
    return background


def _list_positions(results: RunResults) -> FloatArray:
    """Return the longitudes and latitudes (N, 2) of the flight path, the events and the footprints' corners."""
    positions = [(lon, lat) for source in results.sources for lat, lon in source.path]
    positions += [(event["lon"], event["lat"]) for event in results.events if event["lat"] is not None]
    positions += [corner for feature in results.layers.footprints for corner in feature["properties"]["corners"] or ()]
    return np.array(positions, float)


def _compute_surroundings(positions: FloatArray) -> FloatArray:
    """Return a box (4,) in world coordinates around `positions` (N, 2), with a margin."""
    points = project_to_world(positions)
    margin = max(BASEMAP_MARGIN_FRACTION * float(np.ptp(points, axis=0).max()), MIN_BASEMAP_MARGIN_M / EQUATOR_M)
    box = np.concatenate([points.min(axis=0) - margin, points.max(axis=0) + margin])
    box[1::2] = box[1::2].clip(0, 1 - 1e-12)
    return box
