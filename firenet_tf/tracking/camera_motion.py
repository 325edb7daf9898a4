"""Estimates the camera's motion between two images from their ORB features."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from firenet_tf.imaging.resize import resize_to_fit
from firenet_tf.utils.typing import FloatArray, ImageArray

WORKING_SIZE_PX = 480
MIN_SIZE_PX = 64
MAX_KEYPOINT_COUNT = 300
MIN_MATCH_COUNT = 14
MAX_AREA_RATIO = 4


class OrbFeatures:
    """The features of `image`, computed lazily, since most frames have nothing to track."""

    def __init__(self, image: ImageArray) -> None:
        self._image = image

    def get_keypoints(self) -> tuple[FloatArray, Any]:
        """Return the keypoints (N, 2), as fractions of the image's longer side, and their descriptors (N, 32)."""
        return self._keypoints

    @cached_property
    def _keypoints(self) -> tuple[FloatArray, Any]:
        gray = cv2.cvtColor(resize_to_fit(self._image, WORKING_SIZE_PX), cv2.COLOR_RGB2GRAY)
        if min(gray.shape) < MIN_SIZE_PX:
            return np.empty((0, 2)), None
        orb = cv2.ORB.create(MAX_KEYPOINT_COUNT, nlevels=3, edgeThreshold=16, fastThreshold=8)
        keypoints, descriptors = orb.detectAndCompute(gray, None)
        return np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) / max(gray.shape), descriptors


def estimate_camera_motion(previous: OrbFeatures, current: OrbFeatures) -> FloatArray | None:
    """Return the similarity transform (2, 3) from `previous` to `current`, or None if too few features match."""
    previous_points, previous_descriptors = previous.get_keypoints()
    current_points, current_descriptors = current.get_keypoints()
    if min(len(previous_points), len(current_points)) < MIN_MATCH_COUNT:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(previous_descriptors, current_descriptors)
    if len(matches) < MIN_MATCH_COUNT:
        return None
    motion, inliers = cv2.estimateAffinePartial2D(
        previous_points[[match.queryIdx for match in matches]],
        current_points[[match.trainIdx for match in matches]],
        ransacReprojThreshold=3 / WORKING_SIZE_PX,
    )
    if motion is None or inliers.sum() < MIN_MATCH_COUNT:
        return None
    return np.asarray(motion, float) if 1 / MAX_AREA_RATIO < np.linalg.det(motion[:, :2]) < MAX_AREA_RATIO else None
