"""Small Keras models with random weights."""

import keras


def build_random_model(apply_layers, input_size, rng):
    """Build a model with nonzero weights. Vectors are positive, since one may be a batch normalization variance."""
    inputs = keras.Input((input_size, input_size, 3))
    model = keras.Model(inputs, apply_layers(inputs))
    for weight in model.weights:
        signs = 1 if weight.ndim == 1 else rng.choice([-1, 1], weight.shape)
        weight.assign(signs * rng.uniform(0.1, 1, weight.shape))
    return model
