"""The options for the map products."""

from pathlib import Path
from typing import Annotated

import typer

SearchArea = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="GeoJSON, KML or KMZ polygons: report the fraction of them that was examined, and the gaps.",
        rich_help_panel="Maps",
    ),
]
