"""Assigns observations to visible tracks by position in the image, once the camera's motion is compensated."""

from collections.abc import Sequence

import numpy as np

from firenet_tf.geo.geodesy import compute_distance_m
from firenet_tf.geo.location import Location
from firenet_tf.tracking.observation import MAX_GAP, Observation, compute_box_gaps
from firenet_tf.tracking.track import VisibleTrack


def match_boxes(
    observations: Sequence[Observation], visible_tracks: Sequence[VisibleTrack], is_continuous: bool
) -> dict[Observation, VisibleTrack]:
    """Match the closest boxes first. `is_continuous` is whether the last image was the previous frame of a video.

    Only then may several observations share a track, as the fragments of a flickering fire do.
    """
    if not visible_tracks:
        return {}
    boxes = np.array([visible.box for visible in visible_tracks])
    pairs = []
    for observation in observations:
        gaps = compute_box_gaps(boxes, observation.box)
        for index in np.flatnonzero(gaps <= MAX_GAP).tolist():
            visible = visible_tracks[index]
            if visible.track.label == observation.label and _is_plausible(observation, visible, is_continuous):
                is_detached = gaps[index] > observation.max_gap
                priority = is_detached, not visible.track.event_id, np.abs(visible.box - observation.box).sum()
                pairs.append((priority, observation, visible))
    matches: dict[Observation, VisibleTrack] = {}
    matched_tracks: set[VisibleTrack] = set()
    for (is_detached, *_), observation, visible in sorted(pairs, key=lambda pair: pair[0]):
        if observation not in matches and (visible not in matched_tracks or (is_continuous and not is_detached)):
            matches[observation] = visible
            matched_tracks.add(visible)
    return matches


def are_disjoint(first: Location | None, second: Location | None) -> bool:
    """Return whether both locations are known and their error circles do not meet."""
    return bool(
        first and second and compute_distance_m(first.position, second.position) > first.error_m + second.error_m
    )


def _is_plausible(observation: Observation, visible: VisibleTrack, is_continuous: bool) -> bool:
    """Similar terrain can register two photos wrongly, so ground positions overrule the registration."""
    location = visible.track.location
    if observation.label == "smoke":  # Its base is hard to locate, and jumps between frames.
        return is_continuous or not are_disjoint(observation.location, location)
    if is_continuous:
        return not are_disjoint(observation.location, location)
    return not (observation.location and location)
