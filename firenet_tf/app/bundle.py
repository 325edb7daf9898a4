"""Builds the ground app's static files: the page, LiteRT.js, a model, and the constants shared with the Python code."""

import gzip
import hashlib
import json
import secrets
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np

from firenet_tf.classes import LABELS
from firenet_tf.data.synthetic import generate_scene
from firenet_tf.errors import InputError
from firenet_tf.imaging import quality
from firenet_tf.imaging.drawing import LABEL_COLORS
from firenet_tf.imaging.io import encode_jpeg
from firenet_tf.inference import cascade, first_stage, second_stage, tiling
from firenet_tf.inference.runtime import LiteRTRunner
from firenet_tf.metadata import ModelMetadata, read_model_file
from firenet_tf.presets import FLOAT16_FILE, GROUND_APP_DIRECTORY, INT8_FILE
from firenet_tf.tracking import track
from firenet_tf.utils.files import walk_directory

AssetBundle = dict[str, bytes]
"""The content of each file, by its URL path relative to the app."""
SERVICE_WORKER_FILE = "offline.js"
"""Installed apps poll this URL for updates, so it must not change."""
GPU_MODEL_FILE = "model_gpu.tflite"
MAP_FILES = ("map.js", "map.css", "vendor/leaflet.js", "vendor/leaflet.css", "vendor/leaflet.LICENSE")
"""The files in `firenet_tf/web/` that the app shares with the report."""
PORTED_MODULES = quality, tiling, first_stage, second_stage, cascade
"""The worker has a port of each, which gets all of its public constants."""


def build_bundle(model_path: Path) -> AssetBundle:
    """Return the app with the `.tflite` file at `model_path`. Raises `InputError` unless that is a segmenter."""
    runner = LiteRTRunner(model_path, threads=1)
    bundle = _build_model_assets(runner, model_path) | _read_static_assets() | _build_settings_assets(runner.metadata)
    precache_manifest = f"const PRECACHE_MANIFEST = {json.dumps(_build_precache_manifest(bundle))};\n"
    bundle[SERVICE_WORKER_FILE] = precache_manifest.encode() + bundle[SERVICE_WORKER_FILE]
    return bundle


def add_flight(bundle: AssetBundle, flight_file: bytes) -> str:
    """Add `flight_file` to `bundle` under a name that only its link reveals. Return the URL fragment that opens it."""
    file_name = f"flight-{secrets.token_hex(8)}.json"
    bundle[file_name] = flight_file
    return f"#flight={file_name}"


def write_bundle(bundle: AssetBundle, output_directory: Path) -> None:
    """Write `bundle` as a static site. Raises `InputError` if `output_directory` exists and is not empty."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty; give a new directory")
    for url_path, content in bundle.items():
        path = output_directory / url_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _build_model_assets(runner: LiteRTRunner, model_path: Path) -> AssetBundle:
    """Return the model, its float16 variant for WebGPU if there is one, and the image on which the two must agree."""
    if runner.metadata.kind != "segmenter":
        raise InputError(f"the ground app runs a segmenter, and {model_path} is not one")
    if "labels" not in runner.metadata.model_fields_set:  # The order of its output channels is then unstated.
        raise InputError(f"the metadata of {model_path} has no labels; export it again with firenet export")
    test_image, _ = generate_scene(np.random.default_rng(3), True)
    assets = {"model.tflite": runner.flatbuffer, "gpu_test.jpg": encode_jpeg(test_image)}
    float16_path = model_path.with_name(FLOAT16_FILE)
    if model_path.name == INT8_FILE and float16_path.exists():
        assets[GPU_MODEL_FILE] = read_model_file(float16_path)
    return assets


def _read_static_assets() -> AssetBundle:
    """Return the files in `ground_app/`, with `.gz` files decompressed, and the report's map."""
    assets = {url_path: (files("firenet_tf") / "web" / url_path).read_bytes() for url_path in MAP_FILES}
    for directory, file_names in walk_directory(GROUND_APP_DIRECTORY):
        for file_name in file_names:
            path = directory / file_name
            url_path = path.relative_to(GROUND_APP_DIRECTORY).as_posix().removesuffix(".gz")
            assets[url_path] = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return assets


def _build_settings_assets(metadata: ModelMetadata) -> AssetBundle:
    """Return the Python constants that the page (`settings.js`) and the worker (`constants.js`) need."""
    confirmation_settings = {
        "windowS": track.WINDOW_S,
        "windowFrames": track.WINDOW_FRAMES,
        "minSpanS": track.MIN_SPAN_S,
        "minFrames": track.MIN_FRAMES,
    }
    page_constants = {
        "CONFIRMATION": confirmation_settings,
        "LABEL_COLORS": {label: LABEL_COLORS[label] for label in LABELS},
    }
    worker_constants = {
        name: value
        for module in PORTED_MODULES
        for name, value in vars(module).items()
        if name.isupper() and not name.startswith("_")
    }
    worker_constants["INPUT_PX"] = metadata.input_px
    worker_constants["THRESHOLDS"] = {label: metadata.thresholds[label].model_dump() for label in LABELS}
    return {
        "settings.js": _format_constants("export const", page_constants),
        "constants.js": _format_constants("const", worker_constants),
    }


def _format_constants(keyword: str, constants: Mapping[str, object]) -> bytes:
    """Return JavaScript that declares each of `constants` with `keyword`."""
    return "".join(f"{keyword} {name} = {json.dumps(value)};\n" for name, value in constants.items()).encode()


def _build_precache_manifest(bundle: AssetBundle) -> dict[str, object]:
    """Return the service worker's cache version and file lists. A device caches only the optional files it uses."""
    optional_files = [url_path for url_path in bundle if "litert_wasm" in url_path or url_path == GPU_MODEL_FILE]
    excluded_files = {
        *optional_files,
        SERVICE_WORKER_FILE,
        *(url_path for url_path in bundle if url_path.endswith("LICENSE")),
    }
    return {
        "version": hashlib.sha256(b"".join(bundle.values())).hexdigest()[:16],
        "requiredFiles": ["./", *(url_path for url_path in bundle if url_path not in excluded_files)],
        "optionalFiles": optional_files,
    }
