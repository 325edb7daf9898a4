import csv
import json
import signal
import subprocess
import sys

import pytest
import urllib3
from playwright.sync_api import expect

from firenet_tf.flight.results import write_results
from firenet_tf.flight.review.decisions import compute_event_key
from firenet_tf.utils.files import lock_directory
from tests.helpers import flight_data
from tests.helpers.predict_runs import PROJECT_ROOT, generate_frame, read_collection, wait_until
from tests.helpers.report_browser import MARKUP, PHONE_WIDTH, launch_browser, open_page, serve_review
from tests.helpers.report_data import build_event, build_results, list_corners, write_images
from tests.helpers.stubs import run_cli

DISMISSAL = {"key": compute_event_key(build_event(1)), "review": "dismissed"}


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def directory(tmp_path):
    """The results of a run with three events, 100 m apart. The first links to a video of ten bytes."""
    (tmp_path / "a.mp4").write_bytes(b"0123456789")
    video = {"picture_source": "a.mp4", "picture_path": str(tmp_path / "a.mp4"), "picture_time_s": 1.5}
    events = [build_event(1, **video), build_event(2, 100), build_event(3, 200)]
    write_images(tmp_path / "out", events)
    write_results(tmp_path / "out", build_results(events))
    return tmp_path / "out"


def read_exported(directory, name):
    return [feature["properties"][name] for feature in read_collection(directory)["features"]]


def test_review_by_keyboard_reaches_the_exports(browser, directory):
    with serve_review(directory) as url, open_page(browser) as page:
        page.goto(url)
        for key in "dcdun":
            page.keyboard.press(key)
        page.keyboard.insert_text(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#event-3 .note")).to_have_text(MARKUP)
        expect(page.locator(".lead")).to_have_text("2 events with flames. 1 event was dismissed in review.")
        expect(page.locator(".pin.inactive")).to_have_text("1")
        page.reload()
        expect(page.locator("#review-status")).to_have_text("2 of 3 reviewed.")
        expect(page.locator("#event-2 img")).to_have_js_property("naturalWidth", 320)
    with (directory / "events.csv").open() as file:
        rows = [(row["review"], row["note"]) for row in csv.DictReader(file)]
    assert rows == [("dismissed", ""), ("confirmed", ""), ("", MARKUP)]
    assert "1 event was dismissed in review" in (directory / "report.html").read_text()


def test_review_by_touch_adds_and_removes_an_exclusion_zone(browser, directory):
    with serve_review(directory) as url, open_page(browser, has_touch=True) as page:
        page.set_viewport_size({"width": PHONE_WIDTH, "height": 800})
        page.goto(url)
        dismiss_button = page.locator("#event-1").get_by_text("Dismiss", exact=True)
        for expected in "true", "false":
            dismiss_button.tap()
            expect(dismiss_button).to_have_attribute("aria-pressed", expected)
        page.locator("#event-2").get_by_text("Exclude area").tap()
        page.get_by_label("Name").fill(MARKUP)
        page.get_by_role("button", name="Add").tap()
        expect(page.locator("#event-2 .badges")).to_have_text(f"Excluded: {MARKUP}")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE_WIDTH
        wait_until(lambda: read_exported(directory, "excluded_by") == [None, MARKUP, None])
        page.get_by_role("button", name="Remove").tap()
        expect(page.locator(".lead")).to_have_text("3 events with flames.")
    assert read_exported(directory, "excluded_by") == [None] * 3


def test_review_key_does_not_decide_on_an_event_out_of_view(browser, directory):
    with serve_review(directory) as url, open_page(browser) as page:
        page.goto(url)
        page.locator("#timeline").scroll_into_view_if_needed()
        page.keyboard.press("d")
        expect(page.locator("#review-status")).to_contain_text("Event 1 is selected")
        expect(page.locator("#event-1 h3")).to_be_in_viewport()
    assert not (directory / "review.json").exists()


def test_review_page_reports_a_decision_that_was_not_saved(browser, directory):
    with open_page(browser) as page:
        with serve_review(directory) as url:
            page.goto(url)
        page.keyboard.press("d")
        expect(page.locator("#review-status")).to_have_text("Not saved: firenet review is not running")
        assert page.locator("article.inactive").count() == 0


@pytest.mark.parametrize(
    ("headers", "changes", "expected"),
    [
        ({"Origin": "https://example.org"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Host": "example.org"}, {}, 403),
        ({"Sec-Fetch-Site": "same-site"}, {}, 403),
        ({"Content-Type": "text/plain"}, {}, 415),
        ({}, {"note": "x" * 20_000}, 413),
        ({}, {"review": "deleted"}, 400),
        ({}, {"key": "0"}, 409),
    ],
)
def test_review_server_refuses_a_bad_request(directory, headers, changes, expected):
    with serve_review(directory) as url:
        assert urllib3.request("POST", f"{url}decisions", json=DISMISSAL | changes, headers=headers).status == expected
    assert not (directory / "review.json").exists()


def test_review_server_serves_only_the_runs_media(directory):
    (directory.parent / "other.jpg").touch()
    with serve_review(directory) as url:
        video = urllib3.request("GET", f"{url}sources/{DISMISSAL['key']}", headers={"Range": "bytes=2-4"})
        assert urllib3.request("GET", f"{url}..%2Fother.jpg").status == 404
        assert urllib3.request("GET", f"{url}events.csv").status == 404
        assert urllib3.request("GET", url, headers={"Host": "example.org"}).status == 403
    assert (video.status, video.headers["Content-Range"], video.data) == (206, "bytes 2-4/10", b"234")


def test_review_server_exports_once_a_running_flight_ends(directory):
    with serve_review(directory) as url, lock_directory(directory):
        urllib3.request("POST", f"{url}decisions", json=DISMISSAL)
        assert read_exported(directory, "review") == [None] * 3
    assert read_exported(directory, "review") == ["dismissed", None, None]


@pytest.mark.usefixtures("stub_detector")
def test_review_decisions_do_not_reach_a_new_run(tmp_path):
    photo_path = flight_data.write_photo(tmp_path / "a.jpg", generate_frame(0, (160, 120)))
    out = tmp_path / "out"
    run_cli("predict", photo_path, "--out", out)
    dismissal = DISMISSAL | {"key": compute_event_key(read_collection(out)["features"][0]["properties"])}
    with serve_review(out) as url:
        assert urllib3.request("POST", f"{url}decisions", json=dismissal).status == 200
    with serve_review(out) as url:
        run_cli("predict", photo_path, "--out", out)
        assert urllib3.request("POST", f"{url}decisions", json=dismissal).status == 409
    assert read_exported(out, "review") == [None]
    assert "dismissed" in (out / "review.1.json").read_text()


def test_review_command_applies_exclusions_and_exports_on_termination(directory):
    corners = list_corners(100, 0, 30, 30)
    zone_path = directory.parent / "mill.geojson"
    zone_path.write_text(json.dumps({"type": "Polygon", "coordinates": [[*corners, corners[0]]]}))
    command = [sys.executable, "-m", "firenet_tf", "review", directory, "--exclude", zone_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=PROJECT_ROOT) as process:
        try:
            url = process.stdout.readline().strip()
            urllib3.request("POST", f"{url}decisions", json=DISMISSAL)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert url.startswith("http://127.0.0.1:")
    assert read_exported(directory, "review") == ["dismissed", None, None]
    assert read_exported(directory, "excluded_by") == [None, "mill 1", None]
