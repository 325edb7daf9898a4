"""Measures the ground app in Chromium: its frame rate, its download size, and the IoU of its masks with Python's.

python experiments/benchmarks/page.py --data public
"""

import base64
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer

from experiments.benchmarks.synthetic_inputs import generate_fire_image
from firenet_tf import Detector, read_picture
from firenet_tf.classes import LABELS
from firenet_tf.cli import options
from firenet_tf.data.dataset import Example
from firenet_tf.data.loading import open_dataset
from firenet_tf.data.splits import subsample
from tests.helpers.browser import COMPUTE_MASKS_SCRIPT, open_mobile_page, write_camera_file

IMAGE_COUNT = 100
CAMERA_SIZE = (1280, 720)
CAMERA_FRAME_COUNT = 30
MATCHING_IOU = 0.95
GET_CACHE_SIZE_MB = """async () => {
  const [cacheName] = await caches.keys();
  const cache = await caches.open(cacheName);
  const responses = await cache.matchAll();
  const blobs = await Promise.all(responses.map((response) => response.blob()));
  return blobs.reduce((total, blob) => total + blob.size, 0) / 1e6;
}"""
MEASURE_MAX_EVENT_LOOP_LAG_MS = """async () => {
  const intervalMs = 10;
  let maxLagMs = 0;
  for (let index = 0; index < 500; index++) {
    const startMs = performance.now();
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    maxLagMs = Math.max(maxLagMs, performance.now() - startMs - intervalMs);
  }
  return maxLagMs;
}"""


def print_camera_performance(page: Any) -> None:
    """Run the app in the Playwright `page` on its camera, and print its responsiveness, frame rate and size."""
    page.tap("#camera")
    page.locator("body.ringing").wait_for()
    print(f"The main thread's maximum lag is {page.evaluate(MEASURE_MAX_EVENT_LOOP_LAG_MS):.0f} ms")
    print(f"{page.inner_text('#rate')}; the first load is {page.evaluate(GET_CACHE_SIZE_MB):.1f} MB")
    page.tap("#camera")


def print_mask_agreement(page: Any, examples: Sequence[Example]) -> None:
    """Print the IoU between the masks of the app in `page` and those of `Detector`, on the images of `examples`."""
    detector = Detector()
    intersections_px = []
    unions_px = []
    for example in examples:
        bit_strings = page.evaluate(COMPUTE_MASKS_SCRIPT, base64.b64encode(example.image.read_bytes()).decode())
        detections = detector.detect(read_picture(example.image))
        for label in LABELS:
            python_mask = detections.mask(label).ravel()
            browser_mask = np.frombuffer(bit_strings.get(label, "0").encode(), "S1") == b"1"
            union_px = np.count_nonzero(python_mask | browser_mask)
            if union_px:
                intersections_px.append(np.count_nonzero(python_mask & browser_mask))
                unions_px.append(union_px)
    ious = np.divide(intersections_px, unions_px)
    print(
        f"IoU with Python: {sum(intersections_px) / sum(unions_px):.3f} pooled, median {median(ious):.3f}; "
        f"{np.count_nonzero(ious >= MATCHING_IOU)} of {len(ious)} masks reach {MATCHING_IOU}"
    )


def main(data: options.Data = "public", corpus: options.Corpus = None) -> None:
    image = generate_fire_image(CAMERA_SIZE, np.random.default_rng(3))
    frames = [np.roll(image, offset_px, axis=1) for offset_px in range(CAMERA_FRAME_COUNT)]
    with TemporaryDirectory() as temporary_directory, open_dataset(data, corpus) as dataset:
        camera_path = write_camera_file(Path(temporary_directory, "camera.y4m"), frames)
        with open_mobile_page(camera_path) as (page, _):
            print_camera_performance(page)
            print_mask_agreement(page, subsample(dataset.get_split("val"), IMAGE_COUNT))


if __name__ == "__main__":
    typer.run(main)
