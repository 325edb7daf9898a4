"""A teacher model's predictions for classes that have no mask. They are used in training, and never in evaluation.

A pseudo-label directory has a PNG for each image, named by the image's content hash so that the dataset can be moved.
Its red and green channels are the probabilities of fire and smoke over the full image, at any resolution. `hard.txt`
lists the hashes of the hard examples, which the teacher misclassified.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

from firenet_tf.errors import InputError

HARD_EXAMPLES_FILE = "hard.txt"


def hash_image(image_path: Path) -> str:
    """Return the name of an image in a pseudo-label directory."""
    return hashlib.sha256(image_path.read_bytes()).hexdigest()[:20]


class PseudoLabel(NamedTuple):
    """What a pseudo-label directory holds for one image. The defaults mean nothing."""

    path: Path | None = None
    is_hard_example: bool = False


class PseudoLabels:
    """An index of the pseudo-label `directory`."""

    def __init__(self, directory: Path) -> None:
        hard_examples_path = directory / HARD_EXAMPLES_FILE
        if not hard_examples_path.is_file():
            raise InputError(
                f"augment.model_labels: {directory} has no {HARD_EXAMPLES_FILE}, so it is not a complete "
                "pseudo-label directory; write one with experiments/label.py"
            )
        self._paths_by_hash = {path.stem: path for path in directory.glob("*.png")}
        self._hard_example_hashes = set(hard_examples_path.read_text("utf-8").split())

    def get_label(self, image_path: Path) -> PseudoLabel:
        """Return the entry for the content of `image_path`."""
        image_hash = hash_image(image_path)
        return PseudoLabel(self._paths_by_hash.get(image_hash), image_hash in self._hard_example_hashes)
