"""Measures the report of a generated flight of 5,000 photos and 1,000 events: its size, and its times in Chromium.

python -m experiments.benchmarks.report_page [--out DIR]
"""

import shutil
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Annotated

import cv2
import numpy as np
import typer
from playwright.sync_api import sync_playwright

from firenet_tf.flight.writers.report import write_report
from firenet_tf.flight.writers.summary import RunResults
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.mapping.layers import MapLayers
from tests.helpers import report_data

PHOTOS_PER_ROW = 100
PHOTO_SPACING_M = 20
REPEAT_COUNT = 5
VIEWPORTS = {"laptop": (1280, 800), "phone": (390, 844)}
WAIT_FOR_PAINT = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))"


def generate_jpeg(width: int, height: int) -> bytes:
    """Return noise that compresses about as well as a photo of a forest."""
    noise = np.random.default_rng(0).integers(40, 160, (height // 4, width // 4, 3), np.uint8)
    return encode_jpeg(cv2.resize(noise, (width, height)), 80)


def generate_flight(directory: Path, photo_count: int, event_count: int) -> RunResults:
    photo_path = directory / "photo.jpg"
    photo_path.write_bytes(generate_jpeg(4000, 3000))
    positions_m = [np.multiply(divmod(index, PHOTOS_PER_ROW), PHOTO_SPACING_M).tolist() for index in range(photo_count)]
    random = np.random.default_rng(0)
    events = []
    perimeters = []
    for event_id in range(1, event_count + 1):
        north_m, east_m = positions_m[random.integers(photo_count)]
        fields = {"level": int(random.integers(2, 6)), "crop": f"events/{event_id}.crop.jpg"}
        events.append(report_data.build_event(event_id, north_m, east_m, **fields))
        perimeters.append(report_data.build_perimeter(event_id, north_m, east_m, 6))
    report_data.write_images(directory, [{"crop": event["crop"]} for event in events], generate_jpeg(480, 360))
    report_data.write_images(directory, [{"picture": event["picture"]} for event in events], generate_jpeg(960, 720))
    footprints = [report_data.build_footprint(photo_path, *position_m, 100, 75) for position_m in positions_m]
    return report_data.build_results(
        events, positions_m, layers=MapLayers(perimeters=perimeters, footprints=footprints)
    )


def measure_opening(path: Path, width: int, height: int) -> float:
    """Return the median time in seconds from navigation to the first paint after the map is drawn."""
    times_s = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(REPEAT_COUNT):
            with browser.new_page(viewport={"width": width, "height": height}, offline=True) as page:
                page.goto(path.as_uri())
                times_s.append(page.evaluate(WAIT_FOR_PAINT) / 1000)
                if not page.locator(".pin").count():
                    raise RuntimeError(f"{path} shows no marker")
    return median(times_s)


def main(
    out: Annotated[Path | None, typer.Option(help="Keep the generated flight here.")] = None,
    photo_count: int = 5000,
    event_count: int = 1000,
) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (out or Path(temporary_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        results = generate_flight(directory, photo_count, event_count)
        path = directory / "report.html"
        for stage in "first write, with the mosaic", "rewrite":
            start_s = time.perf_counter()
            write_report(path, results)
            print(f"{stage}: {time.perf_counter() - start_s:.2f} s")
        print(f"size: {path.stat().st_size / 1e6:.1f} MB")
        for name, (width, height) in VIEWPORTS.items():
            print(f"opens on a {name}: {measure_opening(path, width, height):.2f} s")


if __name__ == "__main__":
    typer.run(main)
