"""Model metadata: `firenet.json`, stored in a ZIP archive at the end of the model file."""

import hashlib
import io
import math
import zipfile
import zlib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from firenet_tf.classes import LABELS, Label
from firenet_tf.config.base import BaseConfig
from firenet_tf.errors import InputError

METADATA_FILE = "firenet.json"
SECOND_STAGE_FILE = "second_stage.tflite"
OUTPUT_STRIDE = 4
"""Input pixels per pixel of a segmenter's probability map, along each axis."""
VERSION_1_TILE_PENALTIES: dict[Label, float] = {"fire": 0.0, "smoke": 0.5}
INHERITED_LICENSE = "That of its training data, and of the weights it started from."
RESEARCH_ONLY_LICENSE = (
    "For research and evaluation: most of the data behind these weights has no licence for other use."
)
OpenUnitInterval = Annotated[float, Field(gt=0, lt=1)]


class Thresholds(BaseConfig):
    """Postprocessing parameters of one class. The field names are keys of `firenet.json`."""

    outline: OpenUnitInterval = 0.5
    """Mask threshold: a region is a connected component of probabilities above this."""
    report: OpenUnitInterval = 0.8
    """Detection threshold: a component is reported if its peak probability reaches this."""
    slope: float = Field(default=1.0, gt=0, le=20)
    """Platt scaling: the factor on the logit of the peak."""
    offset: float = Field(default=0.0, ge=-20, le=20)
    """Platt scaling: the bias."""
    second_stage_weight: float = Field(default=0.0, ge=0, le=1)
    """The second stage's weight in the logit that is compared with `report`. At 0 it does not run."""
    tile_penalty: float = Field(default=0.0, ge=0)
    """The odds of a component that only a tile detects are divided by the tile count to this power."""

    def calibrate_score(self, peak: float) -> float:
        """Return the calibrated probability σ(slope·logit(peak) + offset). This form is defined at 0 and 1 too."""
        positive_weight = peak**self.slope * math.exp(self.offset)
        negative_weight = max(1 - peak, 0) ** self.slope
        return positive_weight / (positive_weight + negative_weight)


DEFAULT_THRESHOLDS: dict[Label, Thresholds] = {"fire": Thresholds(), "smoke": Thresholds(tile_penalty=0.5)}


class ModelMetadata(BaseConfig):
    """The contents of `firenet.json`. Stored models and the ground app depend on the field names."""

    format_version: Literal[1, 2] = 2
    name: str
    input_px: PositiveInt
    """Height and width of the model's input."""
    kind: Literal["segmenter", "instances", "classifier"] = "segmenter"
    """The task."""
    thresholds: dict[Label, Thresholds] = DEFAULT_THRESHOLDS
    """Postprocessing parameters of a segmenter or an instance model, by class."""
    threshold: OpenUnitInterval | None = None
    """Decision threshold of a classifier: the minimum score of a positive."""
    labels: tuple[str, ...] = LABELS
    """Class names along the output's last axis."""
    input_range: tuple[int, int] = (0, 255)
    trained_on: str = ""
    """Description of the training data."""
    licence: str = RESEARCH_ONLY_LICENSE
    version: str = ""
    """Version of the FireNet that first exported the model."""
    sha256: str | None = None
    """Digest of the bytes before the ZIP archive, whose members have CRCs. Format version 1 has none."""
    second_stage: bytes | None = Field(default=None, exclude=True, repr=False)
    """The LiteRT flatbuffer of the cascade's second stage. It is stored as a separate member of the archive."""

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        if self.kind == "classifier":
            if self.threshold is None:
                raise ValueError("threshold is required for a classifier")
        elif len(self.thresholds) < len(LABELS):
            raise ValueError(f"thresholds needs an entry for each of {LABELS}")
        return self

    def remove_second_stage(self) -> Self:
        """Return a copy that describes the first stage alone."""
        thresholds = {
            label: values.model_copy(update={"second_stage_weight": 0.0}) for label, values in self.thresholds.items()
        }
        return self.model_copy(update={"second_stage": None, "thresholds": thresholds})

    def append_to(self, path: Path) -> None:
        """Append this metadata to a `.keras` archive, or to a `.tflite` file, whose readers ignore trailing bytes."""
        with zipfile.ZipFile(path, "a") as archive:
            sha256 = _hash_payload(path.read_bytes(), archive)
            if self.second_stage:
                archive.writestr(zipfile.ZipInfo(SECOND_STAGE_FILE), self.second_stage)
            metadata = self.model_copy(update={"format_version": 2, "sha256": sha256})
            archive.writestr(zipfile.ZipInfo(METADATA_FILE), metadata.model_dump_json(indent=1))

    @classmethod
    def read_from(cls, path: Path) -> Self:
        """Read the metadata of the model file at `path`. Raises `InputError` if it is unreadable or corrupt."""
        return cls.from_bytes(read_model_file(path), path)

    @classmethod
    def from_bytes(cls, content: bytes, path: Path) -> Self:
        """Parse the `content` of a model file and verify its checksums. `path` names the file in an `InputError`."""
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                metadata = cls.model_validate_json(archive.read(METADATA_FILE))
                has_digest = metadata.format_version > 1
                if archive.testzip() or (has_digest and metadata.sha256 != _hash_payload(content, archive)):
                    raise InputError(f"{path} is corrupt: its checksum does not match; copy or install it again")
                if SECOND_STAGE_FILE in archive.namelist():
                    metadata = metadata.model_copy(update={"second_stage": archive.read(SECOND_STAGE_FILE)})
        except (zipfile.BadZipFile, zlib.error, KeyError, NotImplementedError, OSError) as error:
            raise InputError(f"{path} is truncated or corrupt, or is not a model that FireNet exported") from error
        except ValidationError as error:
            raise InputError(f"{path} is corrupt, or was exported by a newer FireNet; upgrade FireNet") from error
        return metadata._migrate_version_1() if metadata.format_version == 1 else metadata

    def _migrate_version_1(self) -> Self:
        """Add the tile penalties, which format version 1 does not store."""
        thresholds = {
            label: stored.model_copy(update={"tile_penalty": VERSION_1_TILE_PENALTIES[label]})
            for label, stored in self.thresholds.items()
        }
        return self.model_copy(update={"thresholds": thresholds})


def read_model_file(path: Path) -> bytes:
    """Return the bytes of the model file at `path`, or raise `InputError`."""
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is for ONNX Runtime; give the .tflite or .keras file of the same model")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error


def _hash_payload(content: bytes, archive: zipfile.ZipFile) -> str:
    """Return the SHA-256 of the part of `content` that precedes the first member of `archive`."""
    payload_size = min((member.header_offset for member in archive.infolist()), default=len(content))
    return hashlib.sha256(memoryview(content)[:payload_size]).hexdigest()
