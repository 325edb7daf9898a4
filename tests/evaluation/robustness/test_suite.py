import numpy as np
import pytest
from PIL import Image

from firenet_tf import Detector
from firenet_tf.data.dataset import NEGATIVE, Example, Masks
from firenet_tf.evaluation.robustness import suite
from tests.helpers.stubs import StubRunner

COMPOSITED_FLAMES = "flames of 20 to 60 px"
FULL_SIZE_NEGATIVES = "mirrored to 5280 px"
FULL_SIZE_FLAMES = "mirrored to 5280 px, 40 px flames"


class SwappedClassRunner(StubRunner):
    """Predicts smoke where there is fire, and the reverse."""

    def __call__(self, image):
        return super().__call__(image)[..., ::-1]


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """A red square with a fire mask, and a black aerial negative."""
    monkeypatch.setattr(suite, "SCENE_COUNT", 6)
    image = np.zeros((200, 200, 3), np.uint8)
    Image.fromarray(image).save(tmp_path / "negative.png")
    image[60:140, 60:140, 0] = 255
    Image.fromarray(image).save(tmp_path / "fire.png")
    return [
        Example(tmp_path / "fire.png", "near", "val", {"fire": "mask"}, lambda: Masks(fire=image[..., 0] > 0)),
        Example(tmp_path / "negative.png", "aerial", "val", NEGATIVE),
    ]


def test_suite_scores_correct_detector_under_each_condition(examples):
    detector = Detector(StubRunner(), check_quality=False)
    cases = suite.generate_cases(examples, held_out_groups=["near"])
    metrics = suite.compute_robustness_metrics((case, case.evaluate(detector)) for case in cases)
    assert metrics[COMPOSITED_FLAMES]["mean_dice"] > 0.85
    assert metrics[FULL_SIZE_NEGATIVES]["false_alarms"] == 0
    assert metrics[FULL_SIZE_NEGATIVES]["generated"]
    assert metrics[FULL_SIZE_FLAMES]["pictures"] == 9
    assert metrics[FULL_SIZE_FLAMES]["found"] == 1
    assert metrics["left out of training"]["pictures"] == 1
    assert "faint plumes" not in metrics


def test_suite_counts_wrong_class_as_miss(examples):
    detector = Detector(SwappedClassRunner(), check_quality=False)
    metrics = suite.evaluate_conditions(detector, examples, [COMPOSITED_FLAMES, FULL_SIZE_FLAMES])
    recalls = {condition: condition_metrics["found"] for condition, condition_metrics in metrics.items()}
    assert recalls == {COMPOSITED_FLAMES: 0, FULL_SIZE_FLAMES: 0}
