"""Keras models. Importing this package registers every custom layer that `keras.saving.load_model` needs.

`.keras` files store these names, so renaming one breaks existing models:

- the class name and the constructor arguments of each registered class;
- each attribute that holds a sublayer, a metric or a seed generator, which is a key in `model.weights.h5`;
- layer names, by which training and export also select layers.
"""

import keras

from firenet_tf.config.models import SegmenterConfig
from firenet_tf.models.backbones.custom import PyramidOutputs
from firenet_tf.models.classifier.model import LstmExtractor
from firenet_tf.models.classifier.vae_gan import VaeGan
from firenet_tf.models.layers import Halve, SyncNorm
from firenet_tf.models.loading import load_preset
from firenet_tf.models.segmenter.model import build_segmenter
from firenet_tf.models.torch_compatibility import escape_variable_paths

if keras.backend.backend() == "torch":
    escape_variable_paths()

__all__ = [
    "Halve",
    "LstmExtractor",
    "PyramidOutputs",
    "SegmenterConfig",
    "SyncNorm",
    "VaeGan",
    "build_segmenter",
    "load_preset",
]
