"""A ground position with its error bound, and the statistics that compare it with others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firenet_tf.geo.geodesy import compute_offsets_m, offset_position
from firenet_tf.utils.typing import FloatArray

Vector = tuple[float, float]
"""North and east."""


@dataclass(frozen=True, slots=True)
class Location:
    lat: float
    lon: float
    error_m: float
    """The whole region lies within this distance while every input is within its assumed error."""
    area_m2: float | None = None
    radius_m: float = 0
    """The region's own extent from the position."""
    meters_per_px: float = 0
    """The ground sample distance across the line of sight."""
    clear_radius_m: float = 0
    """Within this distance, the image shows all the ground."""
    covariance_m2: tuple[Vector, Vector] = ((1, 0), (0, 1))
    """The covariance of the errors that change from image to image, plus the region's extent."""
    height_error_m: float = 0
    """The error of the camera's height above the ground there, which all the images of one fire share."""
    height_gradient: Vector = (0, 0)
    """The displacement for each meter of that error."""

    @property
    def position(self) -> tuple[float, float]:
        return self.lat, self.lon

    def to_dict(self) -> dict[str, Any]:
        return {
            "lat": round(self.lat, 7),
            "lon": round(self.lon, 7),
            "error_m": round(self.error_m, 1),
            "area_m2": None if self.area_m2 is None else round(self.area_m2, 2),
        }


def to_matrix_tuple(matrix: FloatArray) -> tuple[Vector, Vector]:
    first_row, second_row = matrix.tolist()
    return tuple(first_row), tuple(second_row)


def merge_locations(locations: Sequence[Location], weights: Sequence[float]) -> Location:
    """Return the location that encloses the fragments of one fire in one image, at their weighted mean."""
    primary = locations[0]
    if len(locations) == 1:
        return primary
    offsets_m = compute_offsets_m(primary.position, [location.position for location in locations])
    center_m = np.average(offsets_m, axis=0, weights=weights)
    distances_m = np.linalg.norm(offsets_m - center_m, axis=1)
    spread_m2 = np.cov(offsets_m.T, aweights=weights, bias=True)
    lat, lon = offset_position(primary.position, *center_m)
    areas_m2 = [location.area_m2 for location in locations]
    return replace(
        primary,
        lat=float(lat),
        lon=float(lon),
        error_m=float(max(distances_m + [location.error_m for location in locations])),
        area_m2=None if None in areas_m2 else sum(filter(None, areas_m2)),
        radius_m=float(max(distances_m + [location.radius_m for location in locations])),
        clear_radius_m=max(primary.clear_radius_m - float(distances_m[0]), 0),
        covariance_m2=to_matrix_tuple(np.array(primary.covariance_m2) + 2 * spread_m2),
    )


class LocationArray:
    """Locations as arrays, to compare one location with many."""

    def __init__(self, locations: Sequence[Location]) -> None:
        self.positions = np.array([location.position for location in locations])
        self.radii_m = np.array([location.radius_m for location in locations])
        self._covariances_m2 = np.array([location.covariance_m2 for location in locations])
        self._height_errors_m = np.array([location.height_error_m for location in locations])
        self._height_gradients = np.array([location.height_gradient for location in locations])

    def compute_mahalanobis(self, location: Location, offsets_m: FloatArray) -> FloatArray:
        """Return each one's Mahalanobis distance (N,) from `location`, given its offset (N, 2).

        The shared height error counts only as far as it moves the two differently: not at all for parallel rays.
        """
        height_errors_m = np.minimum(self._height_errors_m, location.height_error_m)
        parallax_m = (self._height_gradients - location.height_gradient) * height_errors_m[:, None]
        covariances_m2 = self._covariances_m2 + location.covariance_m2 + parallax_m[:, :, None] * parallax_m[:, None]
        normalized = np.linalg.solve(covariances_m2, offsets_m[..., None])[..., 0]
        return np.sqrt(np.sum(offsets_m * normalized, axis=1))
