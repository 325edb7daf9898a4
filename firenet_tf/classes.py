"""The class labels of regions."""

import re
from typing import Literal

Label = Literal["fire", "smoke", "hotspot"]
LABELS: tuple[Label, ...] = ("fire", "smoke")
"""The classes of the visible-light models, in the order of their output channels."""
LABELS_BY_SEVERITY: tuple[Label, ...] = ("fire", "hotspot", "smoke")
"""Every class that a region can have. Hot spots come from thermal images."""

_LABELS_BY_NAME: dict[str, Label] = {"fire": "fire", "flame": "fire", "flames": "fire", "smoke": "smoke"}


def parse_label(name: str) -> Label | None:
    """Return the label for a dataset's class `name`, or None. An instance number, as in `fire-2`, is ignored."""
    return _LABELS_BY_NAME.get(re.sub(r"[-_ ]\d+$", "", name.strip().lower()))
