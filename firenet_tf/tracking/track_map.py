"""Finds the confirmed tracks that observations show again, by position on the ground."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import product

import numpy as np

from firenet_tf.geo.geodesy import compute_offsets_m
from firenet_tf.geo.location import Location, LocationArray
from firenet_tf.tracking.track import Track
from firenet_tf.utils.typing import FloatArray

GATING_THRESHOLD = 2.0
"""The largest Mahalanobis distance between two locations of one fire."""
MAX_SEPARATION_M = 150.0
"""Regions with a wider gap are separate fires, however large their errors are."""
CELL_SIZE_M = 400.0
MAX_INDEXED_RADIUS_M = 1000.0
EARTH_RADIUS_M = 6_400_000
NEIGHBOR_COUNT = 8
SUPPORT_WEIGHT = 2.0
SHAPE_TOLERANCE_M = 1.5
SHAPE_TOLERANCE_RATIO = 0.1
"""How much the offset between two fires may differ from image to image: a constant, plus a fraction of its length."""

type Cell = tuple[int, ...]


class TrackMap:
    """A spatial hash of located tracks, so that a search does not depend on how many there are elsewhere."""

    def __init__(self) -> None:
        self._tracks_by_cell: defaultdict[Cell, dict[Track, None]] = defaultdict(dict)
        self._cells_by_track: dict[Track, list[Cell]] = {}

    def update(self, track: Track) -> None:
        """Insert `track`, or move it to its current location."""
        for cell in self._cells_by_track.pop(track, ()):
            del self._tracks_by_cell[cell][track]
        if track.location:
            self._cells_by_track[track] = _list_cells(track.location)
            for cell in self._cells_by_track[track]:
                self._tracks_by_cell[cell][track] = None

    def match(self, locations: Sequence[Location], excluded: Container[Track] = ()) -> dict[int, Track]:
        """Assign the `locations` of one image to tracks, one to one. Return the tracks by index into `locations`."""
        cells = dict.fromkeys(cell for location in locations for cell in _list_cells(location))
        nearby = (track for cell in cells for track in self._tracks_by_cell.get(cell, ()) if track not in excluded)
        candidates = {track: track.location for track in nearby if track.location}
        return _match_candidates(locations, candidates) if candidates else {}


def _list_cells(location: Location) -> list[Cell]:
    """Return the cells within matching range. They are Earth-centered cubes, which have no seam at 180° or a pole."""
    lat = math.radians(location.lat)
    lon = math.radians(location.lon)
    direction = math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)
    half_width = (MAX_SEPARATION_M / 2 + min(location.radius_m, MAX_INDEXED_RADIUS_M)) / CELL_SIZE_M
    centers = (component * EARTH_RADIUS_M / CELL_SIZE_M for component in direction)
    return list(product(*(range(math.floor(c - half_width), math.floor(c + half_width) + 1) for c in centers)))


def _match_candidates(locations: Sequence[Location], candidates: Mapping[Track, Location]) -> dict[int, Track]:
    """Match greedily, by Mahalanobis distance and by the agreement of neighboring matches."""
    tracks = list(candidates)
    known = LocationArray(list(candidates.values()))
    known_m = compute_offsets_m(locations[0].position, known.positions)
    observed_m = compute_offsets_m(locations[0].position, [location.position for location in locations])
    shape = len(locations), min(NEIGHBOR_COUNT, len(tracks))
    track_indices = np.empty(shape, int)
    costs = np.empty(shape)
    for index, location in enumerate(locations):
        offsets_m = known_m - observed_m[index]
        distances = known.compute_mahalanobis(location, offsets_m)
        gaps_m = np.linalg.norm(offsets_m, axis=1) - known.radii_m - location.radius_m
        distances[(distances > GATING_THRESHOLD) | (gaps_m > MAX_SEPARATION_M)] = np.inf
        track_indices[index] = np.argsort(distances)[: shape[1]]
        costs[index] = distances[track_indices[index]] ** 2
    shifts_m = known_m[track_indices] - observed_m[:, None]
    costs -= SUPPORT_WEIGHT * _compute_support(observed_m, shifts_m, np.isfinite(costs))

    matches: dict[int, Track] = {}
    matched_tracks: set[Track] = set()
    for flat_index in np.argsort(costs, axis=None)[: np.isfinite(costs).sum()].tolist():
        index = flat_index // shape[1]
        track = tracks[track_indices.flat[flat_index]]
        if index not in matches and track not in matched_tracks:
            matches[index] = track
            matched_tracks.add(track)
    return matches


def _compute_support(observed_m: FloatArray, shifts_m: FloatArray, is_valid: np.ndarray) -> FloatArray:
    """Count, for each candidate shift (N, K, 2), the neighboring observations that have a like shift.

    An error of the pose moves neighboring fires alike, so the right matches agree even where a wrong one is nearer.
    """
    support = np.zeros(is_valid.shape)
    for index in np.flatnonzero(is_valid.sum(1) > 1):
        distances_m = np.linalg.norm(observed_m - observed_m[index], axis=1)
        neighbors = np.argsort(distances_m)[1 : NEIGHBOR_COUNT + 1]
        tolerances_m = SHAPE_TOLERANCE_M + SHAPE_TOLERANCE_RATIO * distances_m[neighbors, None]
        residuals_m = np.linalg.norm(shifts_m[index, :, None, None] - shifts_m[neighbors], axis=-1)
        support[index] = (np.exp(-((residuals_m / tolerances_m) ** 2) / 2) * is_valid[neighbors]).max(2).sum(1)
    return support
