"""The LSTM feature extractor, and the builders of the classifier."""

from typing import Any

import keras
from keras import KerasTensor, layers, ops

from firenet_tf.config.models import ClassifierConfig
from firenet_tf.models.backbones import apply_encoder
from firenet_tf.models.classifier.vae_gan import VaeGan
from firenet_tf.models.layers import Shape, SyncNorm


@keras.saving.register_keras_serializable("firenet")
class LstmExtractor(keras.Model):
    """Stacked LSTMs over the pixels of a feature map in row-major order, followed by attention pooling.

    Maps a feature map (N, H, W, C) to feature vectors (N, `units`) and fire logits (N,), which train the extractor.

    Args:
        depth: The number of LSTM layers.
        units: The size of each LSTM's hidden state.
        dropout: The dropout rate on the input of each LSTM and of the logit head.
    """

    def __init__(self, depth: int = 2, units: int = 50, dropout: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depth = depth
        self.units = units
        self.dropout = dropout
        # Unrolled, since mobile GPU delegates do not support loops.
        self.lstms = [
            layers.LSTM(units, return_sequences=True, unroll=True, name=f"lstm{index}") for index in range(depth)
        ]
        self.drop = layers.Dropout(dropout)
        self.attention = layers.Dense(1, use_bias=False, name="attention")
        self.head = layers.Dense(1, name="head")

    def build(self, input_shape: Shape) -> None:
        for index, lstm in enumerate(self.lstms):
            input_channels = input_shape[-1] if index == 0 else self.units
            lstm.build((None, 1, input_channels))
        self.attention.build((None, None, self.units))
        self.head.build((None, self.units))

    def call(self, feature_map: KerasTensor, training: bool = False) -> tuple[KerasTensor, KerasTensor]:
        _, height, width, channels = feature_map.shape
        sequence_length = height * width
        sequence = ops.reshape(feature_map, (-1, sequence_length, channels))
        for lstm in self.lstms:
            sequence = lstm(self.drop(sequence, training=training))
        attention_weights = ops.softmax(ops.reshape(self.attention(sequence), (-1, sequence_length)))
        vectors = ops.sum(sequence * ops.expand_dims(attention_weights, -1), axis=1)
        logits = self.head(self.drop(vectors, training=training))
        return vectors, ops.squeeze(logits, -1)

    def compute_output_shape(self, input_shape: Shape) -> tuple[Shape, Shape]:
        batch_size = input_shape[0]
        return (batch_size, self.units), (batch_size,)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depth": self.depth, "units": self.units, "dropout": self.dropout}


def build_feature_model(config: ClassifierConfig) -> keras.Model:
    """Build an untrained model from RGB images (N, H, W, 3) in [0, 255] to the outputs of `LstmExtractor`.

    The layer named "cells" outputs the extractor's input: the backbone's last two feature maps, max-pooled to stride
    64, concatenated and normalized.
    """
    images = keras.Input((None, None, 3), name="rgb")
    *_, stride_16_features, stride_32_features = apply_encoder(images, config.encoder)
    pooled_features = [
        layers.MaxPooling2D(4, padding="same")(stride_16_features),
        layers.MaxPooling2D(2, padding="same")(stride_32_features),
    ]
    feature_map = SyncNorm(name="cells")(layers.Concatenate()(pooled_features))
    extractor = LstmExtractor(config.lstm_layers, config.lstm_units, config.dropout, name="extractor")
    return keras.Model(images, extractor(feature_map), name="features")


def build_classifier(feature_model: keras.Model, vae_gan: VaeGan) -> keras.Model:
    """Chain `feature_model` and `vae_gan` into a model from images to probabilities (N, 2) of no fire and fire."""
    vectors, _ = feature_model.output
    return keras.Model(feature_model.input, vae_gan(vectors), name="classifier")
