"""Per-image Dice as a function of the input resolution."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median, pstdev

from firenet_tf.data.dataset import Example
from firenet_tf.evaluation.segmentation import compute_dice, evaluate_image
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.detector import Detector

RESOLUTIONS_PX = (512, 256, 128, 64, 32, 28)


def compute_dice_by_resolution(detector: Detector, examples: Sequence[Example]) -> dict[int, dict[str, float]]:
    """Return the mean, median and standard deviation of per-image Dice for each of `RESOLUTIONS_PX`.

    Each image is downsampled to a square of that size and upsampled again before `detector` runs. `examples` whose
    masks are all empty are skipped.
    """
    dice_by_size: dict[int, list[float]] = defaultdict(list)
    for example in examples:
        image, masks = example.read()
        if not any(mask.any() for mask in masks.values()):
            continue
        height, width = image.shape[:2]
        for size_px in RESOLUTIONS_PX:
            degraded_image = resize_image(resize_image(image, size_px, size_px), width, height)
            result = evaluate_image(detector, example, degraded_image, masks)
            dice_by_size[size_px].append(compute_dice(result.pixel_counts.values()) or 0)
    return {
        size_px: {"mean": fmean(scores), "median": median(scores), "deviation": pstdev(scores)}
        for size_px, scores in dice_by_size.items()
    }
