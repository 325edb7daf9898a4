import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from firenet_tf import Detector, Verdict
from firenet_tf.data.dataset import NEGATIVE, Example
from firenet_tf.evaluation.classification import ClassificationResult, compute_classification_metrics
from firenet_tf.evaluation.segmentation import compute_segmentation_metrics, evaluate_example
from firenet_tf.metadata import DEFAULT_THRESHOLDS
from firenet_tf.reports.classifier import StageDiagnostics, write_classifier_report
from firenet_tf.reports.plots import plot_history, plot_roc_and_reliability, plot_stage_losses
from firenet_tf.reports.run import TrainingSummary
from firenet_tf.reports.segmenter import write_segmenter_report
from tests.helpers.report_browser import LAPTOP_WIDTH, PHONE_WIDTH, launch_browser, open_page
from tests.helpers.report_layout import assert_page_is_legible, find_label_collisions
from tests.helpers.stubs import StubRunner

HISTORY = {"loss": [(1, 0.9), (2, 0.5)], "learning_rate": [(1, 0.1), (2, 0.01)], "val_recall": [(2, 0.7)]}


def write_example(path, red_value, annotation_types):
    image = np.zeros((128, 128, 3), np.uint8)
    image[32:96, 32:96, 0] = red_value
    Image.fromarray(image).save(path)
    return Example(path, "<b>group", "test", annotation_types)


def build_summary(metrics, **fields):
    return TrainingSummary(
        name="experiment",
        data="dataset",
        generated=True,
        split="test",
        file="model.tflite",
        figures=metrics,
        val={"model.tflite": metrics},
        start="initial.keras",
        before=metrics,
        thresholds=DEFAULT_THRESHOLDS,
        parameters=1000,
        steps=2,
        minutes=0.5,
        problems=[],
        **fields,
    )


@pytest.fixture(scope="module")
def page():
    with launch_browser() as browser, open_page(browser) as page:
        yield page


def locate_after_heading(page, title, selector):
    """Return the first element after the heading `title` that matches the XPath step `selector`."""
    return page.locator(f"xpath=//h2[.='{title}']/following::{selector}[1]")


def get_cells(page, title):
    """Return the text of each body cell of the table under the heading `title`, with whitespace normalized."""
    cells = locate_after_heading(page, title, "tbody").locator("td")
    return [" ".join(text.split()) for text in cells.all_inner_texts()]


def assert_example_can_be_enlarged(page, title, file_name):
    thumbnail = locate_after_heading(page, title, "img")
    thumbnail.click()
    enlarged_image = page.locator("dialog img")
    expect(page.locator("dialog")).to_contain_text(file_name)
    assert enlarged_image.get_attribute("src") == thumbnail.get_attribute("src")
    assert enlarged_image.bounding_box()["width"] > 2 * thumbnail.bounding_box()["width"]
    page.get_by_role("button", name="Close").click()
    expect(enlarged_image).to_be_hidden()


def test_segmenter_report_shows_rates_with_counts_and_errors(page, tmp_path):
    examples = [
        write_example(tmp_path / "roof.png", 255, NEGATIVE),
        write_example(tmp_path / "field.png", 0, NEGATIVE),
        write_example(tmp_path / "haze.png", 0, {"smoke": "yes"}),
    ]
    detector = Detector(StubRunner(), check_quality=False)
    results = [evaluate_example(detector, example) for example in examples]
    summary = build_summary(compute_segmentation_metrics(results))

    write_segmenter_report(tmp_path / "report.html", summary, HISTORY, "{}", results, detector)

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#summary")).to_contain_text("50.0% 1 of 2")
    for title in "Before and after, on val", "Metrics by group", "Exported files, on val":
        assert get_cells(page, title)[-3:] == ["50.0% 1 of 2", "0.0% 0 of 1", "0.0% 0 of 1"]
    for width_px in LAPTOP_WIDTH, PHONE_WIDTH:
        assert_page_is_legible(page, width_px)
        assert_example_can_be_enlarged(page, "False positives", "roof.png")
        assert_example_can_be_enlarged(page, "False negatives", "haze.png")
    html = (tmp_path / "report.html").read_text()
    assert "field.png" not in html
    assert "<b>group" not in html


def test_classifier_report_shows_confusion_matrix_and_errors(page, tmp_path, rng):
    fire = write_example(tmp_path / "fire.png", 255, {"fire": "yes"})
    roof = write_example(tmp_path / "roof.png", 255, NEGATIVE)
    results = [ClassificationResult(fire, True, Verdict(True, 0.9))] * 2
    results.append(ClassificationResult(roof, False, Verdict(True, 0.7)))
    metrics = compute_classification_metrics(results)
    features = rng.random((len(results), 4))
    pareto_trials = [{"trial_id": "07", "results": {"loss": 0.25}, "values": {"latent": 8}}]
    diagnostics = StageDiagnostics(features, features, [0.5, 0.4], pareto_trials, {"loss": [1.0, 0.5]})
    summary = build_summary(metrics, stages={"LSTM": {**metrics, "loss": 0.125, "val_loss": 0.375}})

    write_classifier_report(tmp_path / "report.html", summary, HISTORY, "{}", results, diagnostics)

    page.goto((tmp_path / "report.html").as_uri())
    assert get_cells(page, "Confusion matrix") == ["fire", "2", "0", "no fire", "1", "0"]
    rates = [cell.partition(" CI")[0] for cell in get_cells(page, "Metrics by group")[-5:]]
    assert rates == ["66.7% 2 of 3", "66.7% 2 of 3", "100.0% 2 of 2", "80.0%", "0.0% 0 of 1"]
    assert get_cells(page, "Metrics after each stage")[-2:] == ["0.1250", "0.3750"]
    assert get_cells(page, "Training") == ["07", "0.25", "8"]
    expect(locate_after_heading(page, "False negatives", "p")).to_have_text("None.")
    for width_px in LAPTOP_WIDTH, PHONE_WIDTH:
        assert_page_is_legible(page, width_px)
        assert_example_can_be_enlarged(page, "False positives", "roof.png")


def test_run_plots_have_no_overlapping_labels(rng, monkeypatch):
    long_history = {name: [(0, 0.00012), (250_000, 0.00001)] for name in HISTORY}
    figures = plot_history(long_history) | plot_stage_losses([0.5, 0.4999], {"loss": [1.0, 0.5]})
    figures |= plot_roc_and_reliability(rng.integers(2, size=50).astype(float), rng.random(50))
    for caption, figure in figures.items():
        assert find_label_collisions(figure, monkeypatch) == [], caption
