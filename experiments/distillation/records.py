"""The archive of labeled images that the training stage reads.

It is a ZIP file. `records.json` lists the records; `N.jpg` is record N's image, and `N.CLASS.png` is a mask.
"""

from typing import Any, NamedTuple

CLASSES = ("fire", "smoke")
IGNORE_VALUE = 128
"""The mask value of an ignored pixel, beside 0 and 255."""
RECORDS_FILE = "records.json"
ARCHIVE_FILE = "examples.zip"
FIRST_STAGE_FILE = "first_stage.npz"
SECOND_STAGE_FILE = "second_stage.npz"
OUTPUT_DIRECTORY = "trained"


class Record(NamedTuple):
    name: str
    group: str
    split: str
    is_extension: bool
    size: tuple[int, int]
    """Width and height."""
    annotations: dict[str, Any]
    """By class: "no", "yes", a list of boxes, or a mask's loss weight. A missing class is unknown."""

    def has_mask(self, label: str) -> bool:
        return isinstance(self.annotations.get(label), float)

    @property
    def is_negative(self) -> bool:
        return all(self.annotations.get(label) == "no" for label in CLASSES)
