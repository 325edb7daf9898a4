import base64
import json
import shutil
from functools import partial

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from firenet_tf import Detector, UnusableImageError
from firenet_tf.app.bundle import add_flight, build_bundle
from firenet_tf.data.synthetic import generate_scene
from firenet_tf.flight.results import load_results, write_results
from firenet_tf.flight.review.crew import encode_flight_file, import_marks
from firenet_tf.flight.review.decisions import apply_decisions
from firenet_tf.mapping.layers import MapLayers
from firenet_tf.presets import resolve_model_path
from tests.helpers import flight_data, report_data
from tests.helpers.browser import (
    COMPUTE_MASKS_SCRIPT,
    DETECT_SCRIPT,
    launch_camera_browser,
    open_bundle,
    write_camera_file,
)
from tests.imaging import test_quality as quality_images

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

FULL_STORAGE_SCRIPT = "IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError') }"
STUB_WORKER = b"""
const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
onmessage = async ({ data: { requestId, bitmap } }) => {
  if (!bitmap) return postMessage({ requestId, accelerator: "a stub" });
  context.drawImage(bitmap, 0, 0);
  const [red, , blue] = context.getImageData(0, 0, 1, 1).data;
  const map = { probabilityMap: new Float32Array(4), mapSize: 2, maskThreshold: 1 };
  const labels = [red > 128 && "fire", blue > 128 && "smoke"].filter(Boolean);
  const detections = labels.map((label) => ({ label, score: 0.9, regions: [], ...map }));
  if (bitmap.width === 34) await new Promise((resolve) => setTimeout(resolve, 200));
  const reply = () => postMessage({ requestId, detections, checksum: requestId, bitmap }, [bitmap]);
  self.sendWithheldReply?.();
  self.sendWithheldReply = bitmap.width === 33 ? reply : null;
  if (bitmap.width !== 33) reply();
};"""
"""Detects fire if the first pixel has red, and smoke if it has blue. The image's width selects a delay."""
WITHHELD_WIDTH = 33
SLOW_WIDTH = 34
FIRE = (255, 0, 0)
SMOKE = (0, 0, 255)
FIRE_AND_SMOKE = (255, 0, 255)
FOREST = (0, 100, 0)
VERSION_0_4_SIGHTING = {
    "label": "smoke",
    "score": 0.8,
    "source": "camera",
    "time": "2026-07-01T12:00:00.000Z",
    "phone": {"lat": 45.5, "lon": 6.5, "accuracy_m": 8},
    "picture": "data:image/jpeg;base64,",
}
STORE_VERSION_0_4_SCRIPT = """(sighting) => new Promise((resolve) => {
  const request = indexedDB.open("firenet", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("sightings", { autoIncrement: true }).add(sighting);
  request.onsuccess = () => resolve(request.result.close());
})"""


@pytest.fixture(scope="module")
def camera_path(tmp_path_factory):
    return write_camera_file(tmp_path_factory.mktemp("camera") / "camera.y4m", [create_frame(FOREST)])


@pytest.fixture(scope="module")
def browser(camera_path):
    with launch_camera_browser(camera_path) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def bundle():
    return build_bundle(resolve_model_path(None))


@pytest.fixture(scope="module")
def model_page(browser, bundle):
    """A page with the preset model, for the tests that do not depend on its stored state."""
    with open_bundle(browser, bundle) as (page, _):
        yield page


@pytest.fixture
def open_stub_page(browser, bundle):
    """`open_bundle` for the app with `STUB_WORKER`, which loads no model."""
    return partial(
        open_bundle, browser, bundle | {"worker.js": STUB_WORKER, "model.tflite": b"", "model_gpu.tflite": b""}
    )


def create_frame(color, width=32):
    return np.full((32, width, 3), color, np.uint8)


def write_photo(path, color, width=32, **options):
    Image.fromarray(create_frame(color, width)).save(path, **options)
    return path


def write_clip(path, *segments):
    """Write a video of 10 frames a second. Each of `segments` is a color and a duration in seconds."""
    frames = [create_frame(color) for color, duration_s in segments for _ in range(round(10 * duration_s))]
    return flight_data.write_video(path, frames)


def encode_png(image):
    return base64.b64encode(cv2.imencode(".png", image[..., ::-1])[1]).decode()


def export_features(page):
    page.tap("[data-tab=sightings]")
    with page.expect_download() as download:
        page.tap("#export")
    return json.loads(download.value.path().read_text())["features"]


def upload_flight(page, features, file_name="events.geojson", **members):
    content = json.dumps({"type": "FeatureCollection", "format_version": 1, "features": features, **members})
    page.set_input_files("#flight-file", {"name": file_name, "mimeType": "text/plain", "buffer": content.encode()})


def generate_jittered_frames(image):
    return [np.roll(image, index % 7, axis=1) for index in range(30)]


def wait_for_text(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def upload_file(page, path):
    page.locator("#open:enabled").wait_for(state="attached")
    page.set_input_files("#file", path)


def test_page_masks_match_python(model_page):
    detector = Detector()
    for seed, size in (3, (384, 288)), (4, (1200, 800)):
        image = np.array(Image.fromarray(generate_scene(np.random.default_rng(seed), True)[0]).resize(size))
        page_masks = model_page.evaluate(COMPUTE_MASKS_SCRIPT, encode_png(image))
        detections = detector.detect(image)
        for label in "fire", "smoke":
            actual = np.frombuffer(page_masks[label].encode(), "S1") == b"1"
            expected = detections.mask(label).ravel()
            assert (actual & expected).sum() >= 0.95 * (actual | expected).sum()


def test_page_tiles_match_python_on_small_flame(model_page, fire_image):
    image = cv2.resize(generate_scene(np.random.default_rng(0), False)[0], (3200, 400))
    image[200:250, 1700:1766] = cv2.resize(fire_image, (66, 50), interpolation=cv2.INTER_AREA)
    assert not Detector(tiles=False).detect(image).regions
    expected = Detector().detect(image).regions
    assert expected
    script = (
        f"async (file) => (await ({DETECT_SCRIPT})(file)).detections.map(({{ label, regions }}) => [label, regions])"
    )
    detections = model_page.evaluate(script, encode_png(image))
    actual = sorted(((region["score"], label) for label, regions in detections for region in regions), reverse=True)
    assert [label for _, label in actual] == [region.label for region in expected]
    assert [score for score, _ in actual] == pytest.approx([region.score for region in expected], abs=0.02)


@pytest.mark.parametrize(("flame_column", "expected"), [(51, ["fire", "smoke"]), (60, ["smoke"])])
def test_page_reports_rejected_flame_only_beside_smoke(browser, bundle, flame_column, expected):
    probabilities = np.zeros((128, 128, 2))
    probabilities[25:50, 25:50, 1] = 0.99
    probabilities[40:44, flame_column : flame_column + 4, 0] = 0.95
    script = """async (values) => {
      const rejectAll = async () => new Float32Array(24 * 24 * 2);
      const detections = await runCascade(Float32Array.from(values), [], { width: 640, height: 480 }, rejectAll);
      return detections.map(({ label }) => label);
    }"""
    with browser.new_page() as page:
        for name in "constants.js", "resize.js", "filters.js", "components.js", "tiling.js", "cascade.js":
            page.add_script_tag(content=bundle[name].decode())
        assert page.evaluate(script, probabilities.ravel().tolist()) == expected


def test_page_quality_check_matches_python(model_page):
    create_image = quality_images.create_image
    night_flame = create_image((4, 4, 4))
    night_flame[20:23, 40:43] = (255, 150, 40)
    night_object = create_image((4, 4, 4))
    night_object[250:290, 400:440] = 40
    expected_causes = [
        (quality_images.add_on_screen_display(create_image((12, 10, 14), 12)), "black"),
        (quality_images.add_large_text(create_image((0, 0, 255))), "blank"),
        (quality_images.add_bars(create_image((255, 255, 255))), "saturated"),
        (create_image((190, 35, 25), 0, 0.8), "finger"),
        (np.random.default_rng(0).integers(0, 256, (300, 300, 1), np.uint8).repeat(3, 2), "noise"),
        (create_frame(FOREST, 8), "too small"),
    ]
    script = f"async (file) => (await ({DETECT_SCRIPT})(file)).unusableCause"
    for image, expected_cause in expected_causes:
        with pytest.raises(UnusableImageError, match=expected_cause) as error:
            quality_images.check_image(image, 512)
        assert model_page.evaluate(script, encode_png(image)) == str(error.value)
    for image in night_flame, night_object, quality_images.add_texture(create_image((14, 14, 18)), 7):
        quality_images.check_image(image, 512)
        assert model_page.evaluate(script, encode_png(image)) is None


def test_page_reports_covered_lens_and_black_photo(model_page, camera_path, tmp_path):
    write_camera_file(camera_path, list(np.random.default_rng(0).integers(0, 16, (4, 240, 320, 3), np.uint8)))
    model_page.tap("#camera")
    wait_for_text(model_page, "[data-state=idle]", "The lens is covered")
    upload_file(model_page, write_photo(tmp_path / "black.jpg", (0, 0, 0)))
    wait_for_text(model_page, "#headline", "NOT EXAMINED")


def test_page_status_is_clear_only_while_frames_arrive(model_page, camera_path):
    write_camera_file(camera_path, generate_jittered_frames(generate_scene(np.random.default_rng(0), False)[0]))
    model_page.tap("#camera")
    wait_for_text(model_page, "[data-state=clear]", "Nothing found")
    model_page.evaluate("document.querySelector('video').pause()")
    wait_for_text(model_page, "[data-state=idle]", "frozen")
    model_page.tap("#camera")


def test_page_alarms_stores_and_exports_sighting_offline(browser, bundle, camera_path, fire_image):
    write_camera_file(camera_path, generate_jittered_frames(fire_image))
    with open_bundle(browser, bundle) as (page, server):
        page.locator("#camera:enabled").wait_for()
        server.shutdown()
        server.server_close()
        page.context.set_offline(True)
        page.reload()
        page.tap("#camera")
        wait_for_text(page, "body.ringing #headline", "FIRE")
        assert min(button.bounding_box()["height"] for button in page.locator("button:visible").all()) >= 72
        page.tap("#silence")
        page.tap("[data-tab=sightings]")
        wait_for_text(page, "#sighting-list li", "Phone was at 46.00000, 7.00000")
        page.reload()
        feature = export_features(page)[0]
    assert feature["geometry"]["coordinates"] == [7, 46]
    assert set(feature["properties"]) >= {"label", "score", "source", "time", "picture", "position_of", "accuracy_m"}
    assert feature["properties"]["position_of"] == "phone"
    assert feature["properties"]["picture"].startswith("data:image/jpeg")


def test_page_reports_camera_file_and_storage_errors(open_stub_page, tmp_path, fire_image):
    photo_path = tmp_path / "photo.jpg"
    Image.fromarray(fire_image).save(photo_path)
    invalid_files = {"<b>a.png": b"invalid", "truncated.jpg": photo_path.read_bytes()[:4000], "a.mp4": b"invalid"}
    with open_stub_page([], FULL_STORAGE_SCRIPT) as (page, _):
        page.tap("#camera")
        wait_for_text(page, "#message", "Camera access was denied")
        for file_name, content in invalid_files.items():
            (tmp_path / file_name).write_bytes(content)
            upload_file(page, tmp_path / file_name)
            wait_for_text(page, "#message", file_name)
            assert page.inner_text("#headline") == "NOT WATCHING"
        upload_file(page, write_photo(photo_path, FIRE))
        wait_for_text(page, "#message", "Storage is full")
        wait_for_text(page, "#headline", "FIRE")


def test_page_stores_one_sighting_for_each_fire(open_stub_page, tmp_path):
    clip_path = write_clip(tmp_path / "fires.mp4", (SMOKE, 1.6), (FIRE_AND_SMOKE, 1.6), (FOREST, 5.4), (FIRE, 1.6))
    with open_stub_page() as (page, _):
        upload_file(page, clip_path)
        wait_for_text(page, "body.ringing #headline", "FIRE AND SMOKE")
        page.tap("#silence")
        wait_for_text(page, "[data-state=clear]", "Nothing found")
        page.tap("#silence")  # It is visible only once the second fire sounds the alarm.
        wait_for_text(page, "[data-state=idle]", "video has ended, with 2 sightings")
        properties = [feature["properties"] for feature in export_features(page)]
    assert [sighting["labels"] for sighting in properties] == [["fire", "smoke"], ["fire"]]
    assert [sighting["time"] for sighting in properties] == [None, None]
    assert 0 < properties[0]["time_s"] < 3.2 < 8.6 <= properties[1]["time_s"]


def test_page_shows_unconfirmed_detection_after_video(open_stub_page, tmp_path):
    with open_stub_page() as (page, _):
        upload_file(page, write_clip(tmp_path / "brief.mp4", (FOREST, 0.3), (FIRE, 0.7), (FOREST, 0.5)))
        wait_for_text(page, "[data-state=unconfirmed]", "too briefly to confirm")
        assert page.inner_text("#headline") == "FIRE?"
        assert page.is_visible("#photo")
        assert page.evaluate("photo.getContext('2d').getImageData(9, 9, 1, 1).data[0]") > 200


def test_page_saves_analyzed_frame(open_stub_page, camera_path):
    # Green counts up with the frames, and each reply takes 6 of them.
    write_camera_file(camera_path, [create_frame((255, 8 * index, 0), SLOW_WIDTH) for index in range(30)])
    script = """const createBitmap = createImageBitmap;
      window.createImageBitmap = async (source) => {
        const bitmap = await createBitmap(source);
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(bitmap, 0, 0);
        if (!document.body.classList.contains("ringing")) window.analyzedColor = context.getImageData(0, 0, 1, 1).data;
        return bitmap;
      };"""
    with open_stub_page(init_script=script) as (page, _):
        page.tap("#camera")
        page.locator("#silence").wait_for()
        expected = page.evaluate("[...analyzedColor].slice(0, 3)")
        picture = base64.b64decode(export_features(page)[0]["properties"]["picture"].partition(",")[2])
    assert cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR_RGB)[9, 9].tolist() == pytest.approx(
        expected, abs=5
    )


def test_page_drops_reply_after_timeout(open_stub_page, tmp_path):
    with open_stub_page() as (page, _):
        page.clock.install()
        upload_file(page, write_photo(tmp_path / "fire.png", FIRE, WITHHELD_WIDTH))
        while "did not respond" not in page.text_content("#message"):
            page.clock.fast_forward(21_000)
        upload_file(page, write_photo(tmp_path / "forest.png", FOREST))
        wait_for_text(page, "#detail", "In this photo")
        assert page.inner_text("#headline") == "NOTHING FOUND"


def test_page_stores_time_and_position_of_photo(open_stub_page, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2024:07:01 14:30:00", 0x9011: "+02:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 0.0)}
    with open_stub_page() as (page, _):
        page.tap("[data-tab=fires]")  # This starts geolocation.
        page.tap("[data-tab=sightings]")
        upload_file(page, write_photo(tmp_path / "tagged.jpg", FIRE, exif=exif))
        wait_for_text(page, "#sighting-list li", "Photo taken at -33.50000, -70.25000")
        upload_file(page, write_photo(tmp_path / "untagged.png", FIRE))
        wait_for_text(page, "#sighting-list li", "Time not known")
        tagged, untagged = export_features(page)
    assert tagged["geometry"]["coordinates"] == [-70.25, -33.5]
    assert tagged["properties"]["time"] == "2024-07-01T14:30:00+02:00"
    assert tagged["properties"]["position_of"] == "photo"
    assert untagged["geometry"] is None
    assert untagged["properties"]["time"] is None


def test_page_deletes_and_restores_sighting_of_version_0_4(open_stub_page, tmp_path):
    with open_stub_page() as (page, _):
        page.evaluate(STORE_VERSION_0_4_SCRIPT, VERSION_0_4_SIGHTING)
        page.tap("[data-tab=sightings]")
        upload_file(page, write_photo(tmp_path / "fire.png", FIRE))
        wait_for_text(page, "#sighting-list li", "fire.png")
        page.locator("li", has_text="Phone was at 45.50000, 6.50000").locator(".delete").tap()
        page.locator("#undo").wait_for()
        assert [feature["properties"]["label"] for feature in export_features(page)] == ["fire"]
        page.tap("#undo")
        wait_for_text(page, "#sighting-list li", "SMOKE")
        page.reload()
        restored, _ = export_features(page)
    assert restored["geometry"]["coordinates"] == [6.5, 45.5]
    assert restored["properties"]["accuracy_m"] == 8
    for name in "label", "score", "source", "time", "picture":
        assert restored["properties"][name] == VERSION_0_4_SIGHTING[name]


def test_page_reports_denied_location_and_recovers(open_stub_page):
    with open_stub_page([]) as (page, _):
        page.tap("[data-tab=fires]")
        upload_flight(page, [], unconfirmed=[])
        wait_for_text(page, "#location-notice", "Location is denied")
        page.context.grant_permissions(["geolocation"])
        wait_for_text(page, "#fire-list", "From this phone")
        assert page.is_hidden("#location-notice")


def test_page_requests_wake_lock_before_camera_and_reports_refusal(open_stub_page):
    script = """window.calls = [];
      navigator.wakeLock.request = async () => { calls.push(`wake lock in ${window.event?.type}`); throw new Error(); };
      navigator.mediaDevices.getUserMedia = () => new Promise(() => calls.push("camera"));"""
    with open_stub_page(init_script=script) as (page, _):
        page.tap("#camera")
        wait_for_text(page, "#message", "The screen may turn off")
        assert page.evaluate("calls") == ["wake lock in click", "camera"]


def test_page_stays_usable_in_landscape_and_with_large_text(open_stub_page, tmp_path):
    find_clipped_buttons = """() => [...document.querySelectorAll(".buttons button, #silence")].filter((button) => {
      const { right, bottom } = button.getBoundingClientRect();
      return right > screen.width || bottom > screen.height || button.scrollWidth > button.clientWidth;
    }).map((button) => button.textContent)"""
    with open_stub_page() as (page, _):
        upload_file(page, write_photo(tmp_path / "fire.png", FIRE))
        page.locator("#silence").wait_for()
        page.evaluate("document.documentElement.style.fontSize = '200%'")
        for width, height in (390, 844), (844, 390):
            page.set_viewport_size({"width": width, "height": height})
            page.tap("[data-tab=watch]")
            assert page.locator("#stage").bounding_box()["height"] >= 300
            assert page.evaluate(find_clipped_buttons) == []
            page.tap("[data-tab=sightings]")
            page.tap(".thumbnail")
            assert page.locator("#viewer-image").bounding_box()["height"] >= 300
            page.tap("#viewer button")
            assert page.evaluate(find_clipped_buttons) == []


def test_page_reports_invalid_model(browser, bundle):
    with open_bundle(browser, bundle | {"model.tflite": b"invalid"}) as (page, _):
        wait_for_text(page, "#message", "model failed to load")
        assert page.is_disabled("#camera")
        assert page.inner_text("#headline") == "NOT WATCHING"


def test_page_lists_flight_events_and_refuses_other_files(open_stub_page):
    lat, lon = flight_data.offset_to_lat_lon(-300, 400)
    reason = "above the horizon; give --pitch"
    unplaced = {"position_error": reason, "drone_lat": 46.1, "drone_lon": 7.1, "source": "/card/DJI_1.MP4"}
    features = [
        {
            "geometry": None,
            "properties": {"id": 1, "label": "<i>smoke", "first_seen": "2026-08-02T09:15:30", **unplaced},
        },
        {
            "geometry": {"type": "Point", "coordinates": [lon, lat]},
            "properties": {"id": 2, "label": "fire", "error_m": 9, "max_temperature_c": 595.9},
        },
    ]
    polygon = {"geometry": {"type": "Polygon", "coordinates": []}, "properties": {"id": 1, "label": "fire"}}
    with open_stub_page() as (page, _):
        page.tap("[data-tab=fires]")
        upload_flight(page, features, unconfirmed=[{"label": "fire"}])
        wait_for_text(page, "#fire-list li", "499 m, 127° SE")  # 500 m on the ellipsoid.
        listing = page.inner_text("#fire-list")
        for text in (
            "<i>smoke",
            "NOT CONFIRMED",
            "above the horizon",
            "46.10000, 7.10000",
            "In DJI_1.MP4",
            "Peak 596 °C",
        ):
            assert text in listing
        assert "--pitch" not in listing
        assert "Flight of 2026-08-02 09:15" in listing
        for file_name, other_features, version, expected_cause in (
            ("towns.geojson", [{"geometry": None, "properties": {"label": "town"}}], 1, "not events"),
            ("perimeters.geojson", [polygon], 1, "not events"),
            ("gaps.geojson", [], 1, "no events"),
            ("newer.geojson", features, 2, "format version is 2"),
            ("unversioned.geojson", features, None, "did not write"),
        ):
            upload_flight(page, other_features, file_name, format_version=version)
            wait_for_text(page, "#message", file_name)
            assert expected_cause in page.inner_text("#message")
        assert page.inner_text("#fire-list") == listing


def test_page_opens_linked_flight_and_returns_marks_to_review(open_stub_page, tmp_path):
    events = [report_data.build_event(1, -300, 400), report_data.build_event(2, 100, 0, label="hotspot")]
    report_data.write_images(tmp_path, events)
    layers = MapLayers(perimeters=[report_data.build_perimeter(1, -300, 400, 60, area_ha=0.36, error_m=8)])
    results = write_results(tmp_path, report_data.build_results(events, layers=layers))
    with open_stub_page() as (page, server):
        page.locator("#open:enabled").wait_for()
        page.goto(page.url + add_flight(server.bundle, encode_flight_file(tmp_path, load_results(tmp_path))))
        wait_for_text(page, "#fire-list li", "Event 1")
        server.shutdown()
        page.context.set_offline(True)
        page.reload()
        page.tap("[data-tab=fires]")
        page.locator("li", has_text="499 m").locator(".navigate").tap()
        assert page.inner_text("#distance") == "499 m, 127° SE"
        assert page.evaluate("arrow.style.rotate") == "127deg"
        assert page.is_visible("#event-images img")
        scale_text = page.inner_text("#map .leaflet-control-scale")
        page.context.set_geolocation({"latitude": 46.05, "longitude": 7})
        wait_for_text(page, "#distance", "km")
        assert page.inner_text("#map .leaflet-control-scale") != scale_text  # The view has grown to include the phone.
        page.context.set_geolocation({"latitude": 46, "longitude": 7})
        wait_for_text(page, "#distance", "499 m")
        page.tap("[data-status=out]")
        page.fill("#note", "<b>cold ash")
        page.set_input_files("#mark-file", write_photo(tmp_path / "ash.png", FOREST))
        page.get_by_alt_text("The crew's photo").wait_for()
        page.tap("#map .map-button")
        page.tap(".pin[data-event='2']")
        assert page.inner_text("#distance") == "100 m, 0° N"
        page.tap("[data-status=false]")
        page.locator("[data-status=false][aria-pressed=true]").wait_for()
        page.reload()
        page.tap("[data-tab=fires]")
        with page.expect_download() as download:
            page.tap("#export-marks")
        assert import_marks(tmp_path, results, download.value.path(), pytest.fail) == 2
    first, second = apply_decisions(tmp_path, results).events
    assert first["review"] == "confirmed"
    assert "OUT; <b>cold ash; photo crew/" in first["note"]
    assert Image.open(tmp_path / first["note"].partition("photo ")[2]).size == (32, 32)
    assert second["review"] == "dismissed"


def test_page_lists_flight_stored_by_version_0_4(open_stub_page):
    event = {"id": 7, "label": "fire", "level": 2, "error_m": 9, "place": {"lat": 46.001, "lon": 7}}
    stored_flight = json.dumps({"name": "events.geojson", "events": [event], "isPartial": False})
    with open_stub_page(init_script=f"localStorage.setItem('firenet-flight', '{stored_flight}')") as (page, _):
        page.tap("[data-tab=fires]")
        wait_for_text(page, "#fire-list li", "111 m, 0° N")
