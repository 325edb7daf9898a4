"""Converts a Keras model to ONNX, and runs the result on ONNX Runtime for validation. It needs the `onnx` extra."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from firenet_tf.export.channel_removal import remove_unused_channels
from firenet_tf.export.conversion import INPUT_NAME, ConversionError
from firenet_tf.inference.runtime import check_finite
from firenet_tf.metadata import METADATA_FILE, ModelMetadata
from firenet_tf.utils.console import suppress_native_stderr
from firenet_tf.utils.parallel import get_default_thread_count
from firenet_tf.utils.typing import FloatArray, ImageArray

OPSET_VERSION = 17
OUTPUT_NAME = "probabilities"

# ONNX Runtime sends usage data to Microsoft unless this is set first, which is why its import is deferred.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def convert_to_onnx(model: keras.Model, metadata: ModelMetadata) -> bytes:
    """Return `model` as a float32 ONNX file, with the input and output shapes of its LiteRT files.

    The metadata property `firenet.json` holds `metadata`. A cascade's second stage is not included.

    Raises:
        ConversionError: The model has an op that tf2onnx cannot convert.
    """
    model = remove_unused_channels(model)
    predict = tf.function(lambda images: {OUTPUT_NAME: model(images, training=False)}, autograph=False)
    signature = [tf.TensorSpec((1, metadata.input_px, metadata.input_px, 3), name=INPUT_NAME)]
    # tf2onnx logs a traceback for each optional optimization that it skips.
    with suppress_native_stderr(), _inline_nested_functions():
        onnx_model, _ = tf2onnx.convert.from_function(predict, signature, opset=OPSET_VERSION)
    # tf2onnx leaves an op that it cannot convert in the graph, under its TensorFlow name.
    if unsupported_ops := {node.op_type for node in onnx_model.graph.node if not onnx.defs.has(node.op_type)}:
        raise ConversionError(f"tf2onnx cannot convert the ops {', '.join(sorted(unsupported_ops))}")
    # The checksum is that of the file from which `metadata` was read.
    metadata_json = metadata.model_copy(update={"format_version": 2, "sha256": None}).model_dump_json(indent=1)
    onnx.helper.set_model_props(onnx_model, {METADATA_FILE: metadata_json, "model_license": metadata.licence})
    return onnx_model.SerializeToString()


@contextmanager
def _inline_nested_functions() -> Iterator[None]:
    """Trace nested `tf.function`s into their caller. Keras wraps a grouped convolution in one that tf2onnx rejects."""
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)


class OnnxRunner:
    """A `ModelRunner` for `content`, a result of `convert_to_onnx`. Raises `ConversionError` if it is invalid."""

    def __init__(self, content: bytes, metadata: ModelMetadata) -> None:
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph
        from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as MissingKernel

        self.metadata = metadata
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_default_thread_count()
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except (Fail, InvalidGraph, MissingKernel) as error:
            raise ConversionError(f"ONNX Runtime cannot load it: {error}") from error

    def __call__(self, image: ImageArray) -> FloatArray:
        """Return the model's output, without a batch axis, for a uint8 RGB `image` (input_px, input_px, 3)."""
        [outputs] = self._session.run([OUTPUT_NAME], {INPUT_NAME: image[None].astype(np.float32)})
        return check_finite(outputs[0])
