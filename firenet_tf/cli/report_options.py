"""The options on the report and on exclusion zones, which several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from firenet_tf.flight.review.exclusions import ExclusionZone
from firenet_tf.flight.writers.report import ReportOptions
from firenet_tf.flight.writers.report.basemap import check_basemap
from firenet_tf.mapping.areas import read_polygons


def _build_file_option(text: str) -> Any:
    return typer.Option(help=text, exists=True, dir_okay=False, rich_help_panel="Map")


Basemap = Annotated[
    Path | None, _build_file_option("A GeoTIFF or raster PMTiles file, as the map's background instead of the photos.")
]
Exclude = Annotated[
    Path | None, _build_file_option("GeoJSON or KML polygons, such as a chimney, whose events raise no alert.")
]


def build_report_options(basemap: Path | None) -> ReportOptions:
    """Raises `InputError` now, instead of after the run, if `basemap` is unusable."""
    if basemap:
        check_basemap(basemap)
    return ReportOptions(basemap=basemap)


def read_exclusion_zones(path: Path | None) -> list[ExclusionZone]:
    """Return a zone for each polygon in `path`. An unnamed one is named after the file."""
    if not path:
        return []
    return [
        ExclusionZone.from_polygon(name or f"{path.stem} {number}", polygon)
        for number, (name, polygon) in enumerate(read_polygons(path), 1)
    ]
