import numpy as np
import pytest
from PIL import Image

from firenet_tf import Detector
from firenet_tf.data.dataset import NEGATIVE, Example, Masks
from firenet_tf.evaluation.threshold_selection import select_thresholds
from tests.helpers.stubs import StubRunner


class LowConfidenceRunner(StubRunner):
    """Gives a maximum probability of 0.72 for a fire that covers under 5% of the output."""

    def __call__(self, image):
        probabilities = super().__call__(image)
        is_large = (probabilities > 0.5).mean() > 0.05
        return probabilities if is_large else 0.72 * probabilities


def write_example(path, red_channel, fire_mask=None):
    """Write an image in which `StubRunner` takes `red_channel` for fire. Without `fire_mask`, it is a negative."""
    image = np.zeros((*red_channel.shape, 3), np.uint8)
    image[..., 0] = red_channel
    Image.fromarray(image).save(path, compress_level=1)
    if fire_mask is None:
        return Example(path, "all", "val", NEGATIVE)
    return Example(path, "all", "val", {"fire": "mask"}, lambda: Masks(fire=fire_mask))


def draw_square(start_px, stop_px, value, shape=(512, 512)):
    channel = np.zeros(shape, np.uint8)
    channel[start_px:stop_px, start_px:stop_px] = value
    return channel


def test_select_thresholds_separates_fire_from_glow_and_distractor(tmp_path):
    flame = draw_square(200, 300, 240)
    glow = draw_square(100, 400, 140)
    examples = [
        write_example(tmp_path / "fire.png", np.maximum(flame, glow), fire_mask=flame > 0),
        write_example(tmp_path / "distractor.png", draw_square(200, 300, 222)),
    ]
    thresholds = select_thresholds(StubRunner(), examples)["fire"]
    assert thresholds.outline == pytest.approx(0.6)
    assert thresholds.report == pytest.approx(0.9)


@pytest.mark.parametrize("background_mask", [None, np.zeros((512, 512), bool)], ids=["label", "empty mask"])
def test_select_thresholds_lowers_score_threshold_for_distant_fires(tmp_path, background_mask):
    flame = draw_square(100, 400, 255)
    fire = write_example(tmp_path / "fire.png", flame, fire_mask=flame > 0)
    background = write_example(tmp_path / "background.png", np.zeros_like(flame), background_mask)
    # Distant fires are generated only if there is a negative image to serve as their background.
    assert select_thresholds(LowConfidenceRunner(), [fire])["fire"].report == 0.8
    assert select_thresholds(LowConfidenceRunner(), [fire, background])["fire"].report == 0.7


@pytest.mark.parametrize(("uses_flight", "expected_region_count"), [(False, 1), (True, 0)])
def test_select_thresholds_suppresses_false_positive_in_flight(tmp_path, uses_flight, expected_region_count):
    photo_shape = (1500, 2000)
    flame = draw_square(200, 600, 255, photo_shape)
    fire = write_example(tmp_path / "fire.png", flame, fire_mask=flame > 0)
    roof = write_example(tmp_path / "roof.png", draw_square(700, 900, 210, photo_shape))
    runner = StubRunner()

    thresholds = select_thresholds(runner, [fire], flights=[roof] if uses_flight else [])

    runner.metadata = runner.metadata.model_copy(update={"thresholds": thresholds})
    roof_image, _ = roof.read()
    assert len(Detector(runner, check_quality=False).detect(roof_image)) == expected_region_count
