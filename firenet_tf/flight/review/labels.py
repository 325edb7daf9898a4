"""Exports the reviewed images as a COCO dataset, to fine-tune on. The masks are model-labelled."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from firenet_tf.classes import LABELS
from firenet_tf.detections import Detections, Region
from firenet_tf.errors import InputError
from firenet_tf.flight.results import DETECTIONS_FILE, load_results
from firenet_tf.flight.review.decisions import apply_decisions
from firenet_tf.flight.writers.coco import CocoDataset, CocoWriter
from firenet_tf.flight.writers.json_lines import read_json_lines
from firenet_tf.imaging.io import read_image
from firenet_tf.utils.typing import ImageArray
from firenet_tf.video.reader import open_video

MIN_FRAME_INTERVAL_S = 2.0

type Line = dict[str, Any]


@dataclass
class LabelCounts:
    positive_count: int = 0
    negative_count: int = 0
    undecided_count: int = 0
    """Images left out because only some of their regions have a decision."""
    unreadable_count: int = 0


def export_labels(directory: Path, output_directory: Path, warn: Callable[[str], None]) -> LabelCounts:
    """Write the images of the run in `directory` in which every region belongs to a confirmed or dismissed event.

    Confirmed regions become masks, and dismissed ones background. `warn` is called for each unreadable source.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty; give a new directory")
    verdicts = {event["id"]: event["review"] for event in apply_decisions(directory, load_results(directory)).events}
    counts = LabelCounts()
    lines_by_path = _select_lines(directory, verdicts, counts)
    if not lines_by_path:
        raise InputError(f"no visible-light image in {directory} has a decision on all its events; review them first")
    writer = CocoWriter(output_directory.parent, CocoDataset(output_directory.name))
    writer.prepare_directory()
    for path, lines in lines_by_path.items():
        try:
            for line, rgb in _read_images(path, lines):
                if rgb.shape[:2] != (line["height"], line["width"]):
                    raise InputError(f"{path} no longer has the size that was examined")
                regions = [region for region in line["regions"] if verdicts[region["event"]] == "confirmed"]
                detections = Detections(line["width"], line["height"], tuple(map(_decode_region, regions)))
                is_photo = line["frame"] is None
                stem = writer.reserve_stem(path.stem if is_photo else f"{path.stem}_{line['frame']:06}")
                writer.dataset.images.append(writer.write_image(stem, rgb, detections, path if is_photo else None))
                counts.positive_count += bool(regions)
                counts.negative_count += not regions
        except InputError as error:
            warn(f"error: {error}")
    writer.write_annotations()
    counts.unreadable_count = sum(map(len, lines_by_path.values())) - len(writer.dataset.images)
    return counts


def _select_lines(directory: Path, verdicts: Mapping[int, str | None], counts: LabelCounts) -> dict[Path, list[Line]]:
    """Return the fully decided lines of each source file, with video frames thinned. Updates `counts`."""
    lines_by_path: dict[Path, list[Line]] = defaultdict(list)
    for line in read_json_lines(directory / DETECTIONS_FILE):
        regions = line.get("regions", ())
        decided_count = sum(bool(verdicts.get(region["event"])) for region in regions)
        source_path = line.get("path", line["source"])  # Null for a stream, whose frames are not kept.
        if not decided_count or not source_path or any(region["label"] not in LABELS for region in regions):
            continue
        if decided_count < len(regions):
            counts.undecided_count += 1
            continue
        lines = lines_by_path[Path(source_path)]
        if not lines or (line["time_s"] or -math.inf) >= (lines[-1]["time_s"] or 0) + MIN_FRAME_INTERVAL_S:
            lines.append(line)
    return lines_by_path


def _read_images(path: Path, lines: Sequence[Line]) -> Iterator[tuple[Line, ImageArray]]:
    """A video is decoded from its start, so that frames have the indices that the run gave them."""
    if lines[0]["frame"] is None:
        yield lines[0], read_image(path)
        return
    pending = {line["frame"]: line for line in lines}
    with open_video(path) as video:
        for frame in video.read_frames():
            if line := pending.pop(frame.frame_index, None):
                yield line, frame.to_rgb()
            if not pending:
                return
    raise InputError(f"{path} no longer has frame {min(pending)}")


def _decode_region(fields: Mapping[str, Any]) -> Region:
    x, y, width, height = fields["box"]
    pixels = coco_mask.decode(fields["mask"])[y : y + height, x : x + width].astype(bool)
    return Region(fields["label"], fields["score"], (x, y, width, height), pixels)
