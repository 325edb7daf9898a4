"""Measures the accuracy of perimeters, the cost of mapping beside detection, and how both scale. All data is generated.

Usage: python experiments/benchmarks/mapping.py [accuracy] [overhead] [scale] [stream]
"""

import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from experiments.benchmarks.utils import format_markdown_table
from firenet_tf import Detector
from firenet_tf.flight.results import load_results, write_results
from firenet_tf.geo.dem import DigitalElevationModel
from firenet_tf.geo.ground_plane import FlatGround, Ground
from firenet_tf.mapping.builder import FRAME_INTERVAL_S, MapBuilder
from firenet_tf.mapping.projection import add_ground_geometry
from tests.helpers import map_simulation
from tests.helpers.flight_data import generate_ground_image
from tests.helpers.map_simulation import Burn, MappedFlight, aim_camera, build_line, perturb_camera, render_regions
from tests.helpers.simulation import Camera, Flame, write_terrain

SEED_COUNT = 10
CALL_COUNT = 40
FRAME_RATE = 30
PHOTOS_PER_EVENT = 5
PHOTOS_PER_STRIP = 100
PHOTO_SPACING_M = 25
STRIP_SPACING_M = 100

type Row = tuple[Any, ...]
"""Each report yields its header, and then its rows."""


def measure_cpu_s(work: Callable[[], object]) -> float:
    start_s = time.process_time()
    work()
    return time.process_time() - start_s


def measure_retained_mb(build: Callable[[], object]) -> float:
    """Return the Python heap that the result of `build` holds. GEOS's own allocations are not traced."""
    tracemalloc.start()
    result = build()
    size_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return size_bytes / 1e6


def create_terrain(directory: Path) -> DigitalElevationModel:
    return DigitalElevationModel(write_terrain(directory / "hills.tif", map_simulation.compute_hill_elevation_m), 0)


def report_accuracy(directory: Path) -> Iterator[Row]:
    terrain = create_terrain(directory)
    yield "fire and flight", "true m²", "lowest error", "median", "highest"
    for name, (burn, cameras) in map_simulation.SCENARIOS.items():
        errors = []
        for seed in range(SEED_COUNT):
            rng = np.random.default_rng(seed)
            flight = MappedFlight(terrain, map_simulation.compute_hill_elevation_m)
            for camera in cameras:
                flight.add_image(camera, [burn], perturb_camera(camera, rng))
            errors.append(flight.list_perimeters()[0]["area_m2"] / burn.polygon.area - 1)
        yield name, f"{burn.polygon.area:,.0f}", *(f"{error:+.0%}" for error in np.quantile(errors, [0, 0.5, 1]))


def measure_mapping_ms(ground: Ground, camera: Camera, burns: list[Burn], is_video: bool) -> float:
    """Return the time for one image: projecting it, serializing the geometry, and accumulating it.

    In video, it is shared by the frames of one mapping interval.
    """
    pose = camera.build_pose()
    line, detections, _ = build_line(render_regions(camera, burns), pose, ground)
    for event_id, region in enumerate(line["regions"], 1):
        region["event"] = event_id
    builder = MapBuilder()
    images_per_call = round(FRAME_RATE * FRAME_INTERVAL_S) if is_video else 1

    def map_images() -> None:
        for index in range(CALL_COUNT):
            line.update({"frame": index, "time_s": index * FRAME_INTERVAL_S} if is_video else {})
            add_ground_geometry(line, detections, pose, ground)
            json.dumps([line["footprint"], [region["outline"] for region in line["regions"]]])
            builder.add_line(line)
        builder.get_layers()

    return 1000 * measure_cpu_s(map_images) / CALL_COUNT / images_per_call


def report_overhead(directory: Path) -> Iterator[Row]:
    """Detection is timed on an image without fire, where it is fastest, so the fractions are upper bounds."""
    detector = Detector(threads=1)
    burns = [Burn(radius_m=20, band_m=3), Burn(0, 40), Burn(10, -40)]
    yield "image", "ground", "pitch", "detection ms", "mapping ms, no fire", "three fires", "added at most"
    for name, size, is_video in ("720p frame", (1280, 720), True), ("12 MP photo", (4000, 3000), False):
        image = cv2.GaussianBlur(generate_ground_image(*size), (0, 0), 2) // 2 + 60
        detection_ms = 1000 * min(measure_cpu_s(partial(detector.detect, image)) for _ in range(4))
        for ground_name, ground in ("flat", FlatGround()), ("terrain", create_terrain(directory)):
            for pitch in -90, -35:
                times_ms = [measure_mapping_ms(ground, aim_camera(0, pitch), fires, is_video) for fires in ([], burns)]
                cells = [f"{time_ms:.1f}" for time_ms in (detection_ms, *times_ms)]
                yield name, ground_name, pitch, *cells, f"{max(times_ms) / detection_ms:.0%}"


def generate_survey_lines(photo_count: int) -> Iterator[dict[str, Any]]:
    """Yield the lines of a survey in strips, in which each flame is in three photos."""
    rng = np.random.default_rng(0)
    for index in range(photo_count):
        strip, step = divmod(index, PHOTOS_PER_STRIP)
        camera = Camera(step * PHOTO_SPACING_M, strip * STRIP_SPACING_M)
        flame_step = step - step % PHOTOS_PER_EVENT + PHOTOS_PER_EVENT // 2
        region = camera.render_region(Flame(flame_step * PHOTO_SPACING_M, camera.east_m))
        regions = [region] if abs(step - flame_step) <= 1 else []
        line, _, _ = build_line(regions, perturb_camera(camera, rng).build_pose(), source=f"{index}.jpg")
        for region_fields in line["regions"]:
            region_fields["event"] = 1 + index // PHOTOS_PER_EVENT
        yield line


def build_map(lines: Iterable[dict[str, Any]]) -> MapBuilder:
    builder = MapBuilder()
    for line in lines:
        builder.add_line(line)
    builder.get_layers()
    return builder


def report_scale(directory: Path) -> Iterator[Row]:
    yield "photos", "events", "project s", "accumulate s", "MB", "write all files s", "load s"
    template = MappedFlight().add_image(Camera(), [Burn()]).get_results().events[0]
    for photo_count in 1000, 5000:
        lines: list[dict[str, Any]] = []
        project_s = measure_cpu_s(partial(lines.extend, generate_survey_lines(photo_count)))
        accumulate_s = measure_cpu_s(partial(build_map, lines))
        memory_mb = measure_retained_mb(partial(build_map, (json.loads(json.dumps(line)) for line in lines)))
        locations = {region["event"]: region["location"] for line in lines for region in line["regions"]}
        events = [{**template, "mgrs": None, **location, "id": event_id} for event_id, location in locations.items()]
        results = MappedFlight(builder=build_map(lines)).get_results(events=events)
        write_s = measure_cpu_s(partial(write_results, directory, results))
        load_s = measure_cpu_s(partial(load_results, directory))
        measurements = project_s, accumulate_s, memory_mb, write_s, load_s
        yield photo_count, len(events), *(f"{value:.2f}" for value in measurements)


def report_stream(_: Path) -> Iterator[Row]:
    """A drone circles one fire, and its lines are mapped for 15 minutes and for an hour."""
    rng = np.random.default_rng(0)
    orbit = []
    for bearing_deg in range(0, 360, 3):
        camera = aim_camera(bearing_deg, -45)
        regions = render_regions(camera, [Burn(radius_m=20, band_m=3)])
        orbit.append(build_line(regions, perturb_camera(camera, rng).build_pose())[0])
        orbit[-1]["regions"][0]["event"] = 1

    def generate_lines(duration_s: int) -> Iterator[dict[str, Any]]:
        for second in range(duration_s):
            yield {**orbit[second % len(orbit)], "frame": second, "time_s": second}

    yield "hours", "ms for each second", "MB"
    for hours in 0.25, 1:
        time_s = measure_cpu_s(partial(build_map, generate_lines(round(3600 * hours))))
        memory_mb = measure_retained_mb(partial(build_map, generate_lines(round(3600 * hours))))
        yield hours, f"{time_s / 3.6 / hours:.1f}", f"{memory_mb:.2f}"


def main() -> None:
    reports = {"accuracy": report_accuracy, "overhead": report_overhead, "scale": report_scale, "stream": report_stream}
    for name in sys.argv[1:] or reports:
        with tempfile.TemporaryDirectory() as directory:
            header, *rows = reports[name](Path(directory))
        print(format_markdown_table(header, rows), flush=True)


if __name__ == "__main__":
    main()
