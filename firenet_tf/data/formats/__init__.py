"""A reader for each annotation format. Each returns `Example`s whose masks are decoded lazily."""

from typing import Literal

DataFormat = Literal["masks", "coco", "yolo", "labelme", "voc", "class-directories", "csv"]
"""The values of `--data-format`."""
