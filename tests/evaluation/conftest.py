import numpy as np
import pytest
from PIL import Image

from firenet_tf.data.dataset import Example, Masks


@pytest.fixture
def two_flame_example(tmp_path):
    """A fire mask of two squares, of which `StubRunner` detects only the large, red one.

    It also detects a blue square as smoke, a class that the example has no annotation for.
    """
    mask = np.zeros((512, 512), bool)
    mask[40:240, 40:240] = True
    mask[400:420, 400:420] = True
    image = np.zeros((512, 512, 3), np.uint8)
    image[40:240, 40:240, 0] = 255
    image[300:380, 40:120, 2] = 255
    path = tmp_path / "flames.png"
    Image.fromarray(image).save(path)
    return Example(path, "all", None, {"fire": "mask"}, lambda: Masks(fire=mask))
