"""Converts between yaw, pitch and roll in degrees and rotation matrices, in the north-east-down frame."""

import math

import numpy as np

from firenet_tf.utils.typing import FloatArray

ROLL_AXIS, PITCH_AXIS, YAW_AXIS = range(3)


def build_axis_rotation(axis: int, angle_deg: float) -> FloatArray:
    cosine = math.cos(math.radians(angle_deg))
    sine = math.sin(math.radians(angle_deg))
    first = (axis + 1) % 3
    second = (axis + 2) % 3
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = cosine
    matrix[first, second] = -sine
    matrix[second, first] = sine
    return matrix


def build_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> FloatArray:
    """Return the matrix that maps (forward, right, down) to (north, east, down)."""
    return (
        build_axis_rotation(YAW_AXIS, yaw_deg)
        @ build_axis_rotation(PITCH_AXIS, pitch_deg)
        @ build_axis_rotation(ROLL_AXIS, roll_deg)
    )


def decompose_rotation(matrix: FloatArray) -> tuple[float, float, float]:
    """Invert `build_rotation`. At a pitch of ±90°, where yaw and roll share an axis, the roll is 0."""
    horizontal = math.hypot(matrix[0, 0], matrix[1, 0])
    pitch_deg = math.degrees(math.atan2(-matrix[2, 0], horizontal))
    if horizontal < 1e-9:
        return math.degrees(math.atan2(-matrix[0, 1], matrix[1, 1])), pitch_deg, 0.0
    yaw_deg = math.degrees(math.atan2(matrix[1, 0], matrix[0, 0]))
    return yaw_deg, pitch_deg, math.degrees(math.atan2(matrix[2, 1], matrix[2, 2]))


def wrap_angle(angle_deg: float) -> float:
    """Return the equivalent angle in [-180, 180)."""
    return (angle_deg + 180) % 360 - 180
