"""Accumulates the ground that was examined, in memory that follows the area and not the number of images."""

import shapely
from shapely.geometry.base import BaseGeometry

BATCH_SIZE = 64
TOLERANCE_M = 0.1


class Coverage:
    """The union of footprints, in meters. Like a binary counter, it only merges unions of equally many footprints."""

    def __init__(self) -> None:
        self._pending: list[BaseGeometry] = []
        self._unions_by_level: dict[int, BaseGeometry] = {}
        self._union: BaseGeometry | None = None

    def add(self, footprint: BaseGeometry) -> None:
        self._pending.append(footprint)
        self._union = None
        if len(self._pending) < BATCH_SIZE:
            return
        union = _merge(self._pending)
        self._pending = []
        level = 0
        while level in self._unions_by_level:
            union = _merge([union, self._unions_by_level.pop(level)])
            level += 1
        self._unions_by_level[level] = union

    def get_union(self) -> BaseGeometry:
        if self._union is None:
            self._union = _merge([*self._unions_by_level.values(), *self._pending])
            shapely.prepare(self._union)
        return self._union


def _merge(geometries: list[BaseGeometry]) -> BaseGeometry:
    return shapely.union_all(geometries).simplify(TOLERANCE_M)
