"""Runs an exported model on LiteRT."""

import threading
from pathlib import Path
from typing import Protocol, runtime_checkable

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from firenet_tf.errors import InputError
from firenet_tf.metadata import ModelMetadata, read_model_file
from firenet_tf.utils.console import suppress_native_stderr
from firenet_tf.utils.parallel import get_default_thread_count
from firenet_tf.utils.typing import FloatArray, ImageArray

QUANTIZATION_SCALE = 256
"""A uint8 probability map holds probability × 256, saturated at 255: the resolution of an int8 sigmoid."""


@runtime_checkable
class ModelRunner(Protocol):
    """A model with its metadata."""

    metadata: ModelMetadata

    def __call__(self, image: ImageArray, /) -> FloatArray:
        """Return the model's output, without a batch axis, for a uint8 RGB `image` (input_px, input_px, 3)."""
        ...


def check_finite(output: FloatArray) -> FloatArray:
    """Return `output`, or raise `InputError` if it contains NaN or infinity."""
    is_finite = np.isfinite(output)
    if not is_finite.all():
        raise InputError(
            f"the model's output contains {np.count_nonzero(~is_finite)} NaN or infinite values; "
            "its weights may come from a diverged run"
        )
    return output


def quantize_probabilities(probabilities: FloatArray) -> ImageArray:
    """Convert `probabilities` in [0, 1] to a uint8 probability map of the same shape."""
    return cv2.convertScaleAbs(probabilities, alpha=QUANTIZATION_SCALE)


def quantize_threshold(threshold: float) -> int:
    """Return the largest value of a uint8 probability map that does not exceed the probability `threshold`."""
    return int(threshold * QUANTIZATION_SCALE)


class LiteRTSession:
    """Runs a float or int8 LiteRT `flatbuffer` on `threads` threads. Concurrent calls are serialized."""

    def __init__(self, flatbuffer: bytes, threads: int | None = None) -> None:
        self.flatbuffer = flatbuffer
        self._interpreter = Interpreter(model_content=flatbuffer, num_threads=threads or get_default_thread_count())
        with suppress_native_stderr():  # LiteRT logs the creation of its XNNPACK delegate.
            self._interpreter.allocate_tensors()
        input_details = self._interpreter.get_input_details()[0]
        self.input_px = int(input_details["shape"][1])
        self._get_input_tensor = self._interpreter.tensor(input_details["index"])
        self._output_index = self._interpreter.get_output_details()[0]["index"]
        self._lock = threading.Lock()

    def __call__(self, image: ImageArray) -> FloatArray:
        """Return the model's output, without a batch axis, for a uint8 RGB `image` (input_px, input_px, 3)."""
        with self._lock:
            self._get_input_tensor()[0] = image
            self._interpreter.invoke()
            output = self._interpreter.get_tensor(self._output_index)[0]
        return check_finite(output)


class LiteRTRunner(LiteRTSession):
    """The `ModelRunner` for the `.tflite` file at `path`. Raises `InputError` unless FireNet exported it."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        content = read_model_file(path)
        self.metadata = ModelMetadata.from_bytes(content, path)
        try:
            super().__init__(content, threads)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} is not a LiteRT model; give a .tflite file or a run directory") from error
