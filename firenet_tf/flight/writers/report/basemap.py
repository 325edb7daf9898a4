"""Cuts the flight's surroundings out of a user's GeoTIFF or raster PMTiles file."""

import io
import math
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from firenet_tf.errors import InputError
from firenet_tf.flight.writers.report.tiles import (
    BACKGROUND_COLOR,
    JPEG_QUALITY,
    MAX_ZOOM,
    TILE_PX,
    Tile,
    select_tiles,
)
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.utils.extras import require_extra
from firenet_tf.utils.typing import FloatArray

EQUATOR_M = 2 * math.pi * 6_378_137
PMTILES_IMAGE_TYPES = ("PNG", "JPEG", "WEBP", "AVIF")


def check_basemap(path: Path) -> None:
    """Raise `InputError` unless `path` can be used as a basemap."""
    with _open_pmtiles(path) if _is_pmtiles(path) else _open_geotiff(path):
        pass


def render_basemap(path: Path, box: FloatArray) -> dict[Tile, bytes]:
    """Return the JPEG tiles of `path` within `box` (4,), in world coordinates. Raises `InputError`."""
    images = _read_pmtiles(path, box) if _is_pmtiles(path) else _read_geotiff(path, box)
    tiles = {}
    for tile, rgba in images:
        if rgba.getchannel("A").getbbox():
            flattened = Image.alpha_composite(Image.new("RGBA", rgba.size, BACKGROUND_COLOR), rgba)
            tiles[tile] = encode_jpeg(np.asarray(flattened)[..., :3], JPEG_QUALITY)
    return tiles


def _is_pmtiles(path: Path) -> bool:
    return path.suffix.lower() == ".pmtiles"


@contextmanager
def _open_pmtiles(path: Path) -> Iterator[Any]:
    require_extra("pmtiles", "terrain", "--basemap")
    from pmtiles.reader import MmapSource, Reader
    from pmtiles.tile import MagicNumberNotFound, SpecVersionUnsupported

    try:
        with path.open("rb") as file:
            reader = Reader(MmapSource(file))
            header = reader.header()
            if header["tile_type"].name not in PMTILES_IMAGE_TYPES:
                raise ValueError("it has vector tiles; give raster tiles or a GeoTIFF")
            if header["tile_data_offset"] + header["tile_data_length"] > path.stat().st_size:
                raise ValueError("it is truncated")
            yield reader
    except (MagicNumberNotFound, SpecVersionUnsupported) as error:
        raise InputError(f"cannot read {path}: it is not a PMTiles file of version 3") from error
    except (OSError, ValueError, EOFError, IndexError, zlib.error) as error:
        raise InputError(f"cannot read {path} as PMTiles: {error}") from error


def _read_pmtiles(path: Path, box: FloatArray) -> Iterator[tuple[Tile, Image.Image]]:
    with _open_pmtiles(path) as reader:
        for tile in select_tiles(box[None], min(reader.header()["max_zoom"], MAX_ZOOM)):
            if content := reader.get(tile.zoom, tile.x % 2**tile.zoom, tile.y):
                image = Image.open(io.BytesIO(content), formats=PMTILES_IMAGE_TYPES)
                yield tile, image.convert("RGBA").resize((TILE_PX, TILE_PX))


@contextmanager
def _open_geotiff(path: Path) -> Iterator[Any]:
    require_extra("rasterio", "terrain", "--basemap")
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = rasterio.open(path.resolve(), driver="GTiff")
        with dataset:
            if not dataset.crs or not (dataset.crs.is_geographic or dataset.crs.is_projected):
                raise InputError(f"{path} has no geographic or projected coordinate system; georeference it")
            if dataset.dtypes[0] != "uint8":
                raise InputError(f"{path} has {dataset.dtypes[0]} values; export the basemap with 8 bits a band")
            yield dataset
    except rasterio.errors.RasterioError as error:
        raise InputError(f"cannot read {path} as a GeoTIFF; --basemap takes a GeoTIFF or a .pmtiles file") from error


def _read_geotiff(path: Path, box: FloatArray) -> Iterator[tuple[Tile, Image.Image]]:
    with _open_geotiff(path) as dataset:
        from rasterio.enums import ColorInterp, Resampling
        from rasterio.transform import Affine
        from rasterio.vrt import WarpedVRT

        with WarpedVRT(dataset, crs="EPSG:3857") as native:
            native_zoom = math.ceil(math.log2(EQUATOR_M / TILE_PX / native.res[0]))
        has_palette = dataset.colorinterp[0] == ColorInterp.palette
        tiles = select_tiles(box[None], min(max(native_zoom, 0), MAX_ZOOM))
        for tile in tiles:
            tile_m = EQUATOR_M / 2**tile.zoom
            left_m = tile.x % 2**tile.zoom * tile_m - EQUATOR_M / 2
            with WarpedVRT(
                dataset,
                crs="EPSG:3857",
                transform=Affine(tile_m / TILE_PX, 0, left_m, 0, -tile_m / TILE_PX, EQUATOR_M / 2 - tile.y * tile_m),
                width=TILE_PX,
                height=TILE_PX,
                resampling=Resampling.nearest if has_palette else Resampling.bilinear,
                add_alpha=ColorInterp.alpha not in dataset.colorinterp,
            ) as warped:
                bands = warped.read()
            if has_palette:
                colors = dataset.colormap(1)
                rgb = np.array([colors.get(value, (0, 0, 0))[:3] for value in range(256)], np.uint8)[bands[0]]
            else:
                rgb = np.dstack(bands[[0, 1, 2] if dataset.count >= 3 else [0, 0, 0]])
            yield tile, Image.fromarray(np.dstack([rgb, bands[-1]]))
