import shutil

import pytest
from playwright.sync_api import expect

from firenet_tf.flight.writers.report import images, write_report
from firenet_tf.mapping.layers import MapLayers
from tests.helpers import flight_data
from tests.helpers.predict_runs import REFUSAL_CAUSE, generate_frame, install_stub_detector, serve_webhook, write_clip
from tests.helpers.report_browser import LAPTOP_WIDTH, MARKUP, PHONE_WIDTH, launch_browser, open_page
from tests.helpers.report_data import build_event, build_feature, build_perimeter, build_results, write_images
from tests.helpers.stubs import run_cli


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def open_copy(browser, tmp_path):
    """Open a copy of `out/report.html` offline, which must request no other file."""
    requested_urls = set()
    with open_page(browser, offline=True, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.on("request", lambda request: requested_urls.add(request.url))

        def open_at_width(width):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(shutil.copy(tmp_path / "out/report.html", tmp_path / "alone.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == width
            return page

        yield open_at_width
    assert requested_urls == {(tmp_path / "alone.html").as_uri()}


@pytest.fixture
def predict_and_open(open_copy, tmp_path, monkeypatch):
    install_stub_detector(monkeypatch)

    def run(*options, width=LAPTOP_WIDTH):
        run_cli("predict", tmp_path, "--out", tmp_path / "out", "--fps", 10, *options)
        return open_copy(width)

    return run


@pytest.fixture
def write_and_open(open_copy, tmp_path):
    def run(events, width=LAPTOP_WIDTH, **fields):
        write_images(tmp_path / "out", events)
        write_report(tmp_path / "out/report.html", build_results(events, **fields))
        return open_copy(width)

    return run


def read_text(locator):
    locator.scroll_into_view_if_needed()
    expect(locator).not_to_have_text("", use_inner_text=True)
    return locator.inner_text().replace("\xa0", " ")


def test_report_map_links_to_the_events(tmp_path, predict_and_open):
    for name, north_m in (MARKUP, 0), ("b", 200):
        flight_data.write_photo(tmp_path / f"{name}.jpg", generate_frame(0, (160, 120)), north_m=north_m)
    page = predict_and_open()
    south, north = (page.locator(f'.pin[data-event="{event_id}"]') for event_id in (1, 2))
    assert north.bounding_box()["y"] < south.bounding_box()["y"] - 100
    south.click()
    expect(page.locator("article.selected")).to_contain_text(MARKUP)
    page.locator("article.selected figure button").last.click()
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 320)
    assert page.locator("#viewer img").bounding_box()["width"] == LAPTOP_WIDTH


@pytest.mark.parametrize("width", [PHONE_WIDTH, LAPTOP_WIDTH])
def test_report_shows_an_unconfirmed_detection_on_the_first_screen(tmp_path, predict_and_open, width):
    write_clip(tmp_path / f"{MARKUP}.mp4", 15, fire_indices=range(5, 10))
    page = predict_and_open(width=width)
    image = page.locator("#unconfirmed img").last
    assert page.locator(".lead").inner_text() == "Possible fire: 1 unconfirmed detection."
    assert image.bounding_box()["y"] < 600
    expect(image).to_have_js_property("naturalWidth", 320)
    assert f"0.5 s to 0.9 s in {tmp_path / MARKUP}" in read_text(page.locator("#unconfirmed"))


def test_report_shows_gaps_and_undelivered_alerts_on_a_phone(tmp_path, predict_and_open):
    video_path = write_clip(tmp_path / f"{MARKUP}.mp4", 30, fire_indices=range(15), refused_indices=range(15, 30))
    with serve_webhook(lambda _: (400, {})) as receiver:
        page = predict_and_open("--webhook", receiver.url, width=PHONE_WIDTH)
    assert f"from 1.4 s on, as {REFUSAL_CAUSE}" in page.locator("#not-examined").inner_text()
    assert page.locator(".strip .NOT_EXAMINED").bounding_box()["width"] > 150
    page.locator("#undelivered a").click()
    expect(page.locator("article.selected h3")).to_contain_text("1. Flames")
    assert page.locator("a.source").get_attribute("href").startswith(f"{video_path.as_uri()}#t=")


def test_report_without_events_includes_time_and_location(write_and_open):
    period = {"start_time": "2026-08-01T14:05:09-07:00", "end_time": "2026-08-01T14:25:00-07:00"}
    page = write_and_open([], PHONE_WIDTH, layers=MapLayers(coverage=[build_feature(0, 0, 200, 100)]), **period)
    assert read_text(page.locator("#flight-time")) == "2026-08-01 14:05:09 UTC−07:00 to 14:25:00 UTC−07:00"
    assert read_text(page.locator("#flight-position")) == "Around 46.000000, 7.000000"
    assert read_text(page.locator("#examined")) == "1 picture, 2 ha of ground"
    assert "46.000°" in page.locator(".grid-label.latitude").all_inner_texts()


@pytest.mark.parametrize("width", [PHONE_WIDTH, LAPTOP_WIDTH])
def test_report_map_reaches_every_event_with_the_worst_on_top(write_and_open, width):
    null_position_fields = {"lat": None, "lon": None, "error_m": None, "drone_lat": None, "drone_lon": None}
    events = [
        build_event(1),
        build_event(2, level=4),
        build_event(3, level=5, review="dismissed"),
        build_event(4, position_error=MARKUP, **null_position_fields),
    ]
    page = write_and_open(events, width)
    assert page.locator(".pin").all_text_contents() == ["2+2"]
    assert read_text(page.locator("#worst")).startswith("2. Flames, level 4")
    assert MARKUP in read_text(page.locator("#unplaced"))
    assert page.locator("article").evaluate_all("cards => cards.map(card => card.dataset.id)") == ["2", "1", "4", "3"]
    page.locator(".pin").click()
    page.locator(".cluster-list button", has_text="1. Flames").click()
    expect(page.locator("#event-1.selected h3")).to_be_in_viewport()


def test_report_map_keeps_a_flight_over_the_antimeridian_together(write_and_open):
    page = write_and_open([build_event(1, lon=179.999), build_event(2, lon=-179.999)], photo_positions_m=())
    west, east = (page.locator(f'.pin[data-event="{event_id}"]').bounding_box() for event_id in (1, 2))
    assert east["x"] > west["x"] + 100


def test_report_copies_each_coordinate_format(write_and_open):
    page = write_and_open([build_event(1, lat=42.0, lon=-93.0)])
    copied = []
    for button in page.locator("[data-action=copy]").all():
        button.click()
        expect(button).to_have_text("Copied")
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert copied == ["42.000000, -93.000000", "42°00.000'N 093°00.000'W", "15TWG0000049776"]


def test_report_switches_units_and_ranks_by_temperature(write_and_open):
    thermal = {"thermal_picture": "events/thermal.jpg", "crop": "events/crop.jpg", "temperature_range_c": [0, 100]}
    events = [
        build_event(1, label="hotspot", max_temperature_c=100.0, **thermal),
        build_event(2, 90, label="hotspot", max_temperature_c=500.0, saturated=True),
        build_event(3, 180, level=5, doubtful=MARKUP, max_temperature_c=20.0),
    ]
    page = write_and_open(events, layers=MapLayers(perimeters=[build_perimeter(1, 0, 0, 200)]))
    peaks = page.locator("#temperatures td:nth-child(2)")
    expect(peaks).to_have_text(["at least 500 °C", "100 °C", "20 °C"], use_inner_text=True)
    assert "Encloses 4 ha; 800 m long" in read_text(page.locator("#event-1"))
    page.get_by_role("button", name="°F").click()
    page.get_by_role("button", name="acres").click()
    page.reload()
    expect(peaks).to_have_text(["at least 932 °F", "212 °F", "68 °F"], use_inner_text=True)
    assert "Encloses 9.9 acres; 2,625 ft long" in read_text(page.locator("#event-1"))
    assert read_text(page.locator("#event-1 .ends")).split("\n") == ["≤32 °F", "≥212 °F"]
    assert "linear-gradient" in page.locator(".temperature-scale").evaluate("bar => getComputedStyle(bar).background")
    visible, thermal, _ = (image.bounding_box() for image in page.locator("#event-1 img").all())
    assert visible["y"] == thermal["y"]
    assert f"Doubtful: {MARKUP}" in read_text(page.locator("article").last)


def test_report_prints_every_card_without_controls(write_and_open):
    page = write_and_open([build_event(event_id, 50 * event_id) for event_id in range(1, 9)])
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.locator(".pin").count() == 8
    assert "8. Flames" in page.locator("#event-8").inner_text()
    expect(page.locator("#event-8 img")).to_have_js_property("naturalWidth", 320)
    assert page.locator("[data-action=copy]:visible").count() == 0


def test_embed_images_bounds_the_size_and_stays_in_the_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "FULL_SIZE_BUDGET_BYTES", 1)
    monkeypatch.setattr(images, "THUMBNAIL_BUDGET_BYTES", 1)
    events = [build_event(event_id, crop=f"events/{event_id}.crop.jpg") for event_id in (1, 2, 3)]
    write_images(tmp_path / "out", events)
    write_images(tmp_path, events)
    uris = images.embed_images(tmp_path / "out", [{"picture": "../events/1.jpg"}, *events])
    assert list(uris) == ["events/1.crop.jpg", "events/1.jpg", "events/2.crop.jpg"]
    assert len(uris["events/2.crop.jpg"]) < len(uris["events/1.crop.jpg"]) / 2
