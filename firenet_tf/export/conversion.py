"""Converts a Keras model to a floating-point LiteRT flatbuffer."""

import re

import keras
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from firenet_tf.errors import FireNetError
from firenet_tf.export.channel_removal import remove_unused_channels
from firenet_tf.utils.console import suppress_native_stderr

INPUT_NAME = "rgb"


class ConversionError(FireNetError):
    """A model cannot be represented in an export format."""


def convert_to_litert(model: keras.Model, input_px: int, float16: bool = False) -> bytes:
    """Return `model` as a flatbuffer of built-in ops, with the static input shape (1, `input_px`, `input_px`, 3).

    Weights are stored as float32, or as float16 if `float16`.

    Raises:
        ConversionError: The model has an op that is not built into LiteRT.
    """
    model = remove_unused_channels(model)
    predict = tf.function(lambda images: model(images, training=False), autograph=False)
    concrete_function = predict.get_concrete_function(tf.TensorSpec((1, input_px, input_px, 3), name=INPUT_NAME))
    with suppress_native_stderr():
        frozen_function = convert_variables_to_constants_v2(concrete_function)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen_function])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        if float16:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = [tf.float16]
        try:
            return bytes(converter.convert())
        except ConverterError as error:
            # The full message has a Python stack trace for each op.
            op_names = sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))
            reason = f"it lacks the ops {', '.join(op_names)}" if op_names else str(error).partition("\n")[0]
            raise ConversionError(f"LiteRT cannot convert the model: {reason}") from error
