"""An event's position, with an error that covers all of its observations."""

from dataclasses import dataclass, field

import numpy as np

from firenet_tf.geo.geodesy import compute_distance_m, compute_offsets_m
from firenet_tf.geo.location import Location

SUPERSEDING_ERROR_RATIO = 1.5
"""A view replaces the error of another view of the same flames only if it is this much more accurate."""
MAX_SLACK_RATIO = 0.1
"""Video frames that agree within this fraction of their error share one `GroundView`."""
SEARCH_COUNT = 16
ROUNDING_M = 0.15
"""Covers the rounding of coordinates and errors in the outputs."""


@dataclass
class GroundView:
    position: tuple[float, float]
    error_m: float
    radius_m: float
    clear_radius_m: float
    pass_id: int
    slack_m: float = 0
    """Added to `error_m` and `radius_m`, it covers the later frames that this view stands for."""


@dataclass
class PositionEstimate:
    views: list[GroundView] = field(default_factory=list)

    def add(self, location: Location, pass_id: int) -> None:
        for view in reversed(self.views[-SEARCH_COUNT:]):
            if view.pass_id == pass_id:
                difference_m = max(abs(location.error_m - view.error_m), location.radius_m - view.radius_m)
                slack_m = compute_distance_m(view.position, location.position) + difference_m
                if slack_m <= MAX_SLACK_RATIO * view.error_m:
                    view.slack_m = max(view.slack_m, slack_m)
                    return
        self.views.append(
            GroundView(location.position, location.error_m, location.radius_m, location.clear_radius_m, pass_id)
        )

    def compute_location(self) -> Location | None:
        """Return the position of an accurate view, with an error that encloses the flames of every view.

        A match between views may be wrong, so each view's whole error circle is enclosed. The exception is a poorer
        view that must show the same flames: they were tracked continuously, or the accurate view shows the whole of
        that circle with no other fire in it. Then only the poorer view's measured extent is enclosed.
        """
        if not self.views:
            return None
        offsets_m = compute_offsets_m(self.views[0].position, [view.position for view in self.views])
        errors_m = np.array([view.error_m + view.slack_m for view in self.views])
        radii_m = np.array([view.radius_m + view.slack_m for view in self.views])
        pass_ids = np.array([view.pass_id for view in self.views])
        pose_errors_m = errors_m - radii_m

        def compute_bound_m(index: int) -> float:
            view = self.views[index]
            distances_m = np.linalg.norm(offsets_m - offsets_m[index], axis=1)
            is_same_fire = (pass_ids == view.pass_id) | (distances_m + errors_m <= view.clear_radius_m)
            is_superseded = is_same_fire & (pose_errors_m > SUPERSEDING_ERROR_RATIO * pose_errors_m[index])
            extents_m = np.maximum(distances_m, pose_errors_m[index]) + radii_m
            return float(np.where(is_superseded, extents_m, distances_m + errors_m).max())

        candidates = {*np.argsort(errors_m)[:SEARCH_COUNT].tolist(), len(self.views) - 1}
        bounds_m = {index: compute_bound_m(index) for index in sorted(candidates)}
        best_index = min(bounds_m, key=lambda index: bounds_m[index] + errors_m[index])
        return Location(*self.views[best_index].position, bounds_m[best_index] + ROUNDING_M)
