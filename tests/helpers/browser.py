"""Opens the ground app in Chromium with a phone's viewport and a fake camera."""

import shutil
import threading
from contextlib import contextmanager

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from firenet_tf.app.bundle import build_bundle
from firenet_tf.app.server import create_server
from firenet_tf.presets import resolve_model_path

DETECT_SCRIPT = """async (base64File) => {
  const { Detector } = await import("./detector.js");
  if (!window.testDetector) {
    window.testDetector = new Detector();
    await testDetector.load();
  }
  const file = new Blob([Uint8Array.from(atob(base64File), (character) => character.charCodeAt(0))]);
  const image = await createImageBitmap(file, { colorSpaceConversion: "none" });
  return testDetector.detect(image);
}"""
"""A script that takes a base64 image file, and returns the result of the app's `Detector.detect`."""
COMPUTE_MASKS_SCRIPT = f"""async (base64File) => {{
  const {{ computeMask }} = await import("./overlay.js");
  const {{ detections, bitmap }} = await ({DETECT_SCRIPT})(base64File);
  const formatMask = (detection) => computeMask(detection, bitmap.width, bitmap.height).join("");
  return Object.fromEntries(detections.map((detection) => [detection.label, formatMask(detection)]));
}}"""
"""A script that takes a base64 image file, and returns each detected class's mask as a string of 0s and 1s."""


def write_camera_file(path, frames):
    """Write the RGB `frames` to `path` as a Y4M video, which Chromium's fake camera loops at 30 frames a second."""
    height, width = frames[0].shape[:2]
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{width} H{height} F30:1 Ip A1:1 C420jpeg\n".encode())
        for frame in frames:
            file.write(b"FRAME\n" + cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2YUV_I420).tobytes())
    return path


@contextmanager
def launch_camera_browser(camera_path):
    """Yield Chromium, whose fake camera plays `camera_path`. That file is read each time the camera starts."""
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera_path}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*flags, "--deny-permission-prompts"]
        )


@contextmanager
def open_bundle(browser, bundle, permissions=("camera", "geolocation"), init_script="", **context_options):
    """Serve `bundle` on loopback, and yield its page and the server. Fail if the page raises a JavaScript error.

    Args:
        browser: The result of `launch_camera_browser`.
        bundle: The result of `build_bundle`.
        permissions: The permissions that are granted. The others are denied.
        init_script: JavaScript that runs before the page's own.
        **context_options: Further options of Playwright's `new_context`.
    """
    errors = []
    context = browser.new_context(
        viewport={"width": 390, "height": 844},
        is_mobile=True,
        has_touch=True,
        geolocation={"latitude": 46, "longitude": 7, "accuracy": 5},
        permissions=permissions,
        **context_options,
    )
    with context, create_server(bundle, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(init_script)
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        try:
            yield page, server
        finally:
            server.shutdown()
    assert errors == []


@contextmanager
def open_mobile_page(camera_path):
    """Yield the page and the server of the app with the preset model, in a browser of its own."""
    bundle = build_bundle(resolve_model_path(None))
    with launch_camera_browser(camera_path) as browser, open_bundle(browser, bundle) as page_and_server:
        yield page_and_server
