"""Small Keras models with known outputs."""

import keras
import numpy as np
from keras import layers


def build_red_channel_model(stride=4, activation="sigmoid"):
    """Return a model that takes red for fire."""
    images = keras.Input((64, 64, 3))
    convolution = layers.Conv2D(2, stride, strides=stride, activation=activation)
    model = keras.Model(images, convolution(images))
    kernel = np.zeros((stride, stride, 3, 2))
    kernel[:, :, 0, 0] = 0.1 / stride**2
    convolution.set_weights([kernel, np.array([-15, -15])])
    return model
