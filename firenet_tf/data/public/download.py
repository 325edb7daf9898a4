"""Downloads the public dataset from the GitHub commits that `sources.csv` pins."""

import csv
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from firenet_tf.data.formats.csv_index import read_index_rows
from firenet_tf.data.public.checksums import compute_blob_id, get_pinned_blob_id
from firenet_tf.data.public.http_client import CONNECTION_COUNT, HttpClient
from firenet_tf.errors import InputError
from firenet_tf.imaging.io import open_image, read_image
from firenet_tf.utils.console import console, create_progress_bar
from firenet_tf.utils.files import write_atomically

PUBLIC_INDEX = Path(__file__).with_name("index.csv")
SOURCES_FILE = Path(__file__).with_name("sources.csv")
DEFAULT_SERVER_URL = "https://raw.githubusercontent.com"
MAX_SIZES_PX = {"khan": 512, "sonvbhp": 512, "smoke5k": 640, "yomvol": 448, "aider": 448, "weather": 384, "welia": 384}
"""The maximum side of each source's stored images. The published metrics are computed at these sizes."""


class SourceDownloader:
    """Downloads files of the pinned sources, and verifies their checksums."""

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._source_urls = get_source_urls()

    def download_file(self, source: str, source_path: str, output_path: Path) -> None:
        """Write the file at `source_path` in `source` to `output_path`. Raise `InputError` if its checksum differs."""
        url = f"{self._source_urls[source]}/{quote(source_path)}"
        content = self._client.fetch_content(url)
        blob_id = compute_blob_id(content)
        expected_blob_id = get_pinned_blob_id(source, source_path)
        if blob_id != expected_blob_id:
            raise InputError(f"{url} has the checksum {blob_id}, but the pinned file has {expected_blob_id}")
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.write_bytes(content)


def download_public_dataset(directory: Path, index_path: Path = PUBLIC_INDEX, source: str | None = None) -> None:
    """Download the rows of `index_path` that are missing from `directory`: all, or those of one `source`."""
    rows = [row for _, row in read_index_rows(index_path) if source in (None, row["source"])]
    missing_rows = [row for row in rows if not (directory / row["source"] / row["image"]).exists()]
    download_rows(_download_example, missing_rows, directory)


def get_server_url() -> str:
    """Return the base URL of GitHub's raw files, or of the mirror that `FIRENET_CORPUS_URL` names."""
    return os.environ.get("FIRENET_CORPUS_URL", DEFAULT_SERVER_URL).rstrip("/")


def get_source_urls() -> dict[str, str]:
    """Return the URL of each source's pinned commit."""
    with SOURCES_FILE.open(encoding="utf-8", newline="") as file:
        return {row["source"]: f"{get_server_url()}/{row['github']}/{row['commit']}" for row in csv.DictReader(file)}


def download_rows[Row](
    download_row: Callable[[SourceDownloader, Path, Row], None], rows: Sequence[Row], directory: Path
) -> None:
    """Call `download_row` with `directory` on all `rows` in parallel. Stop at the first failure."""
    if not rows:
        return
    console.print(f"Downloading {len(rows):,} images of the public corpus from {get_server_url()} to {directory}")
    client = HttpClient()
    process_row = partial(download_row, SourceDownloader(client), directory)
    with create_progress_bar() as progress, ThreadPoolExecutor(CONNECTION_COUNT) as executor:
        try:
            results = executor.map(process_row, rows, buffersize=2 * CONNECTION_COUNT)
            for _ in progress.track(results, len(rows), description="downloading"):
                pass
        except InputError as error:
            raise InputError(f"{error}. Run again to resume, or give a local copy with --corpus") from error
        finally:
            client.cancel_pauses()  # After Ctrl+C, the executor would otherwise join threads that sleep for an hour.


def _download_example(downloader: SourceDownloader, directory: Path, row: Mapping[str, str]) -> None:
    """Store the image of `row` last, so that a stored image implies a stored mask."""
    source_directory = directory / row["source"]
    with write_atomically(source_directory / row["image"]) as partial_path:
        downloader.download_file(row["source"], row["image"], partial_path)
        image = Image.fromarray(read_image(partial_path))
        max_size_px = MAX_SIZES_PX.get(row["source"])
        if max_size_px and max(image.size) > max_size_px:
            image.thumbnail((max_size_px, max_size_px), Image.Resampling.LANCZOS)
            image.save(partial_path, quality=90)
        if row["mask"]:
            with write_atomically(source_directory / row["mask"]) as partial_mask_path:
                downloader.download_file(row["source"], row["mask"], partial_mask_path)
                _resize_mask(partial_mask_path, image.size)


def _resize_mask(path: Path, size: tuple[int, int]) -> None:
    """Resize the mask file at `path` to `size` (width, height)."""
    with open_image(path) as mask:
        original_size = mask.size
        resized_mask = mask.resize(size, Image.Resampling.NEAREST)
    if original_size != size:
        resized_mask.save(path, quality=95)
