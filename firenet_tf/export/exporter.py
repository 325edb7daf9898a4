"""Exports a model to LiteRT and ONNX files, and validates each against the Keras model."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import keras

from firenet_tf.data.dataset import Example
from firenet_tf.data.splits import subsample
from firenet_tf.evaluation.keras_runner import KerasRunner
from firenet_tf.evaluation.threshold_selection import select_thresholds
from firenet_tf.export.conversion import ConversionError, convert_to_litert
from firenet_tf.export.gpu_compatibility import find_gpu_incompatibilities
from firenet_tf.export.parity import ParityCheck
from firenet_tf.export.quantization import quantize_model
from firenet_tf.export.tflite_metadata import write_litert
from firenet_tf.imaging.io import read_image
from firenet_tf.imaging.resize import resize_image
from firenet_tf.inference.runtime import LiteRTRunner
from firenet_tf.metadata import ModelMetadata
from firenet_tf.presets import FLOAT16_FILE, FLOAT32_FILE, INT8_FILE, KERAS_FILE
from firenet_tf.utils.files import write_atomically, write_durably
from firenet_tf.utils.typing import ImageArray

LITERT_FILES = (FLOAT32_FILE, FLOAT16_FILE, INT8_FILE)
ONNX_FILE = "model.onnx"
CALIBRATION_IMAGE_COUNT = 64
SECOND_STAGE_PX = 96
FLOAT_LAYERS = {
    "segmenter": (),
    "instances": ("instances",),
    "classifier": ("conv_stem", "blocks.0", "blocks.1", "cells", "extractor", "vae_gan"),
}
"""By model kind, the name prefixes of the layers that stay float32 in the int8 file.

Box coordinates, LSTM states and the early features of faint smoke need more than 8 bits.
"""


@dataclass(frozen=True)
class ExportResult:
    """The result of `export_model`."""

    metadata: ModelMetadata
    """The metadata embedded in the files."""
    validation_metrics: dict[str, dict[str, Any]]
    """The validation metrics by file name, including the Keras file and rejected files that could be run."""
    rejections: dict[str, str]
    """The rejection reason by file name, for each file that was not written."""


def export_model(
    model: keras.Model,
    metadata: ModelMetadata,
    train_examples: Sequence[Example],
    validation_examples: Sequence[Example],
    output_directory: Path,
    keep_thresholds: bool = False,
    flights: Sequence[Example] = (),
    include_onnx: bool = False,
) -> ExportResult:
    """Write each of `LITERT_FILES` that preserves the model's accuracy and is compatible with mobile GPUs.

    Args:
        model: The trained model.
        metadata: The metadata to embed.
        train_examples: The source of the int8 calibration images.
        validation_examples: The examples on which thresholds are selected and each file is evaluated.
        output_directory: An existing directory.
        keep_thresholds: If False, a segmenter's thresholds are selected for its int8 model, and the Keras file is
            written too. If True, `metadata` is final and the Keras file is not written.
        flights: Additional examples, from drone flights, for threshold selection.
        include_onnx: Whether to write `ONNX_FILE` too, if it preserves the accuracy. It needs the `onnx` extra.
    """
    metadata = metadata.model_copy(update={"version": metadata.version or version("firenet-tf")})
    failure_reasons = {}
    try:
        flatbuffers = _convert_to_all_precisions(model, metadata, train_examples)
    except ConversionError as error:
        flatbuffers = {}
        failure_reasons = dict.fromkeys(LITERT_FILES, str(error))
    if not keep_thresholds:
        if metadata.kind != "classifier":
            int8_flatbuffer = flatbuffers.get(INT8_FILE)
            runner = (
                load_runner_from_bytes(int8_flatbuffer, metadata) if int8_flatbuffer else KerasRunner(model, metadata)
            )
            thresholds = select_thresholds(runner, validation_examples, flights)
            metadata = metadata.model_copy(update={"thresholds": thresholds})
        with write_atomically(output_directory / KERAS_FILE) as temporary_path:
            model.save(temporary_path)
            metadata.append_to(temporary_path)

    parity_check = ParityCheck(KerasRunner(model, metadata), validation_examples)
    for file_name, flatbuffer in flatbuffers.items():
        try:
            parity_check.validate(file_name, load_runner_from_bytes(flatbuffer, metadata))
            # The instance head is exempt: its NMS needs TOPK_V2.
            if metadata.kind != "instances" and (incompatibilities := find_gpu_incompatibilities(flatbuffer)):
                raise ConversionError(f"a mobile GPU cannot run it. {incompatibilities[0]}")
        except ConversionError as error:
            failure_reasons[file_name] = str(error)
        else:
            write_litert(output_directory / file_name, flatbuffer, metadata)
    validation_metrics = parity_check.metrics
    if include_onnx:
        onnx_metadata = metadata.remove_second_stage()
        # The ONNX file is the first stage alone, so it needs its own reference if the second stage has any weight.
        if onnx_metadata.thresholds != metadata.thresholds:
            parity_check = ParityCheck(KerasRunner(model, onnx_metadata), validation_examples)
        try:
            _export_onnx(model, onnx_metadata, parity_check, output_directory / ONNX_FILE)
        except ConversionError as error:
            failure_reasons[ONNX_FILE] = str(error)
        validation_metrics = parity_check.metrics | validation_metrics
    rejections = {name: f"{name} was not written: {reason}" for name, reason in failure_reasons.items()}
    return ExportResult(metadata, validation_metrics, rejections)


def export_second_stage(model: keras.Model, train_examples: Sequence[Example]) -> bytes:
    """Return the int8 flatbuffer of a cascade's second stage, calibrated on center crops at four scales."""
    images = load_resized_images(4 * SECOND_STAGE_PX, subsample(train_examples, 8 * CALIBRATION_IMAGE_COUNT))
    crops = []
    for index, image in enumerate(images):
        margin = (index % 4) * SECOND_STAGE_PX // 2
        center = slice(margin, len(image) - margin)
        crops.append(resize_image(image[center, center], SECOND_STAGE_PX, SECOND_STAGE_PX))
    return quantize_model(convert_to_litert(model, SECOND_STAGE_PX), crops)


def load_resized_images(size_px: int, examples: Sequence[Example]) -> list[ImageArray]:
    """Read the image of each of `examples`, stretched to (`size_px`, `size_px`, 3)."""
    return [resize_image(read_image(example.image), size_px, size_px) for example in examples]


def load_runner_from_bytes(flatbuffer: bytes, metadata: ModelMetadata) -> LiteRTRunner:
    """Load `flatbuffer` through a temporary file, so that it runs exactly as the exported file would."""
    with TemporaryDirectory() as temporary_directory:
        return LiteRTRunner(write_litert(Path(temporary_directory, "model.tflite"), flatbuffer, metadata))


def _convert_to_all_precisions(
    model: keras.Model, metadata: ModelMetadata, train_examples: Sequence[Example]
) -> dict[str, bytes]:
    """Return the flatbuffer of each of `LITERT_FILES`, by file name."""
    float32_flatbuffer = convert_to_litert(model, metadata.input_px)
    calibration_images = load_resized_images(metadata.input_px, subsample(train_examples, CALIBRATION_IMAGE_COUNT))
    return {
        FLOAT32_FILE: float32_flatbuffer,
        FLOAT16_FILE: convert_to_litert(model, metadata.input_px, float16=True),
        INT8_FILE: quantize_model(float32_flatbuffer, calibration_images, FLOAT_LAYERS[metadata.kind]),
    }


def _export_onnx(model: keras.Model, metadata: ModelMetadata, parity_check: ParityCheck, path: Path) -> None:
    """Write `model` to `path` as ONNX, or raise `ConversionError`."""
    from firenet_tf.export.onnx_model import OnnxRunner, convert_to_onnx

    content = convert_to_onnx(model, metadata)
    parity_check.validate(path.name, OnnxRunner(content, metadata))
    write_durably(path, content)
