"""Opens the report and the review in Chromium."""

import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from firenet_tf.flight.review.server import ReviewServer
from firenet_tf.flight.review.session import ReviewSession

LAPTOP_WIDTH = 1280
PHONE_WIDTH = 390
MARKUP = "<img src=x onerror=throw(1)><a>" + "x" * 80


@contextmanager
def launch_browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def open_page(browser, **options):
    """Yield a page, and fail if it has raised a JavaScript error."""
    errors = []
    with browser.new_page(viewport={"width": LAPTOP_WIDTH, "height": 800}, **options) as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@contextmanager
def serve_review(directory):
    """Yield the server's URL. The exports are current after the block."""
    session = ReviewSession(directory, None, print)
    with ReviewServer(session, 0) as server, session.keep_exports_current():
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()
