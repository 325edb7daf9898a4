"""Samples a GeoTIFF of elevations, converted to meters."""

import math
import re
import threading
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from firenet_tf.errors import InputError
from firenet_tf.geo.geodesy import offset_position
from firenet_tf.geo.ground_plane import GeolocationError
from firenet_tf.utils.extras import require_extra
from firenet_tf.utils.typing import FloatArray

BLOCK_PX = 512
VALID_RANGE_M = (-500, 9000)
METERS_PER_UNIT = {
    r"m|met(er|re)s?": 1.0,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"(international|intl)?(ft|foot|feet)": 0.3048,
    r"us(survey)?(ft|foot|feet)|(ft|foot|feet)us(survey)?|survey(ft|foot|feet)": 1200 / 3937,
}
"""Meters per unit, keyed by a pattern for the lowercase letters of a band's unit."""


class ElevationRaster:
    """Any size and projection. Only the blocks that are sampled are read. Thread-safe."""

    def __init__(self, path: Path) -> None:
        require_extra("rasterio", "terrain", "--terrain")
        import rasterio
        from pyproj import CRS, Transformer

        try:
            # Without this option, GDAL drops the vertical CRS of a GeoTIFF 1.0 file.
            with warnings.catch_warnings(action="ignore"), rasterio.Env(GTIFF_REPORT_COMPD_CS=True):
                self._dataset = rasterio.open(path.resolve(), driver="GTiff")
        except rasterio.errors.RasterioIOError as error:
            raise InputError(f"cannot read {path} as a GeoTIFF") from error
        if not self._dataset.crs or self._dataset.count > 2:
            raise InputError(f"{path} must have a coordinate system, and one band of elevations")
        crs = CRS.from_user_input(self._dataset.crs)
        if not (crs.is_geographic or crs.is_projected):
            raise InputError(f"{path} has the local coordinate system {crs.name!r}; reproject it to a map's")
        self.path = path
        self.unit_warning: str | None = None
        self._unit_m = self._resolve_unit_m(crs)
        self._transformer = Transformer.from_crs("EPSG:4326", crs.to_2d(), always_xy=True)
        self._map_to_pixel = np.reshape(tuple(~self._dataset.transform), (3, 3))[:2]
        self._lock = threading.Lock()
        self._get_block = lru_cache(maxsize=64)(self._read_block)

    def sample(self, origin: Sequence[float], offsets_m: FloatArray) -> FloatArray:
        """Interpolate the elevations (...) at north and east `offsets_m` (..., 2) from `origin`; NaN without data."""
        # The projection is linearized at `origin`, which is off by about 0.1 m at 1 km and 10 m at 10 km.
        lats, lons = offset_position(origin, np.array([0.0, 1, 0]), np.array([0.0, 0, 1]))
        with self._lock, np.errstate(invalid="ignore"):
            basis = np.column_stack([*self._transformer.transform(lons, lats), np.ones(3)]) @ self._map_to_pixel.T
            columns, rows = (basis[0] - 0.5 + offsets_m.reshape(-1, 2) @ (basis[1:] - basis[0])).T
            return self._interpolate(rows, columns).reshape(offsets_m.shape[:-1])

    def _interpolate(self, rows: FloatArray, columns: FloatArray) -> FloatArray:
        elevations_m = np.full(len(rows), np.nan)
        is_inside = (np.minimum(rows, columns) >= 0) & (rows < self._dataset.height - 1)
        indices = np.flatnonzero(is_inside & (columns < self._dataset.width - 1))
        block_rows, top = np.divmod(rows[indices].astype(int), BLOCK_PX)
        block_columns, left = np.divmod(columns[indices].astype(int), BLOCK_PX)
        block_ids = block_rows * self._dataset.width + block_columns
        corners = np.empty((2, 2, len(indices)))
        for block_id in np.unique(block_ids):
            selected = block_ids == block_id
            block = self._get_block(*divmod(int(block_id), self._dataset.width))
            corners[..., selected] = [[block[top[selected] + i, left[selected] + j] for j in (0, 1)] for i in (0, 1)]
        edges = corners[0] + (corners[1] - corners[0]) * (rows[indices] % 1)
        elevations_m[indices] = edges[0] + (edges[1] - edges[0]) * (columns[indices] % 1)
        return elevations_m

    def _read_block(self, block_row: int, block_column: int) -> FloatArray:
        from rasterio.errors import RasterioIOError

        window = tuple((index * BLOCK_PX, (index + 1) * BLOCK_PX + 1) for index in (block_row, block_column))
        try:
            values = self._dataset.read(1, window=window, masked=True).astype(np.float32).filled(np.nan)
        except RasterioIOError as error:
            raise GeolocationError(f"{self.path} is corrupt") from error
        elevations_m = (values * self._dataset.scales[0] + self._dataset.offsets[0]) * self._unit_m
        return np.where((elevations_m > VALID_RANGE_M[0]) & (elevations_m < VALID_RANGE_M[1]), elevations_m, np.nan)

    def _resolve_unit_m(self, crs: Any) -> float:
        """Take the unit from the band or the vertical axis of `crs`, else from a projection's horizontal axes."""
        vertical_axis = next((axis for axis in crs.axis_info if axis.direction == "up"), None)
        band_tags = {name.lower(): value for name, value in self._dataset.tags(1).items()}
        if band_unit := self._dataset.units[0] or band_tags.get("units") or band_tags.get("unit"):
            letters = re.sub(r"[^a-z]", "", band_unit.lower())
            unit_m = next((size for pattern, size in METERS_PER_UNIT.items() if re.fullmatch(pattern, letters)), None)
            if unit_m is None:
                raise InputError(f"{self.path} has the unknown elevation unit {band_unit!r}; set it to m, ft or ftUS")
            if vertical_axis and not math.isclose(unit_m, vertical_axis.unit_conversion_factor, rel_tol=1e-4):
                raise InputError(
                    f"{self.path} has the elevation unit {band_unit!r} in its band but "
                    f"{vertical_axis.unit_name!r} in its coordinate system; correct one of them"
                )
            return unit_m
        if vertical_axis:
            return vertical_axis.unit_conversion_factor
        if not crs.is_projected or (horizontal_axis := crs.axis_info[0]).unit_conversion_factor == 1:
            return 1.0
        self.unit_warning = (
            f"{self.path} declares no elevation unit, so its horizontal unit, {horizontal_axis.unit_name}, is used; "
            "if the elevations are in meters, set the band's unit to m"
        )
        return horizontal_axis.unit_conversion_factor
